"""Coordinates and colors for the page's SVG."""

from colorsys import hls_to_rgb
from math import dist
from typing import NamedTuple

import numpy as np

from dcpfast.report.findings import Findings, largest
from dcpfast.report.layout import principal_plane
from dcpfast.report.projection import Projection

MAP_WIDTH, MAP_HEIGHT, _MARGIN = 1000, 700, 45
_TAGS, _TAG_SIZE, _TAG_CANDIDATES = 40, 28, 300
_CURVE_SPANS = 150
# fmt: off
_COLORS = (
    "#2f6fd0", "#f08a24", "#1fa371", "#d8434e", "#8a5fd3", "#23b0cf",
    "#e06bb4", "#94b02b", "#98643c", "#e2b714", "#27476e", "#7d8794",
)
# fmt: on


class Cloud(NamedTuple):
    cluster: int
    dots: list[tuple[int, int, int]]  # node, x, y
    tag: tuple[int, int] | None  # where its number goes


class Curve(NamedTuple):
    name: str
    path: str  # in a square of side 100
    values: list[float]


def color(cluster: int) -> str:
    if cluster < len(_COLORS):
        return _COLORS[cluster]
    hue = cluster * 0.618034 % 1  # the golden ratio keeps the hues of near numbers apart
    channels = hls_to_rgb(hue, (0.36, 0.5, 0.66)[cluster % 3], 0.62)
    return "#" + bytes(round(255 * channel) for channel in channels).hex()


def clouds(findings: Findings, projection: Projection) -> list[Cloud]:
    """Group the dots by cluster, the largest first so that it hides no small one."""
    places, clusters = _framed(projection.places), findings.clusters[projection.nodes]
    found: list[Cloud] = []
    for rank, cluster in enumerate(largest(findings.sizes, len(findings.sizes)).tolist()):
        if not (own := clusters == cluster).any():
            continue
        dots = list(zip(projection.nodes[own].tolist(), *places[own].T.tolist(), strict=True))
        tag = _tag_place(places[own]) if rank < _TAGS else None
        if tag and any(dist(tag, other.tag) < _TAG_SIZE for other in found if other.tag):
            tag = None
        found.append(Cloud(cluster, dots, tag))
    return found


def _framed(places: np.ndarray) -> np.ndarray:
    places = principal_plane(places)  # a rotation: the long side lies along the frame's
    frame = np.array([MAP_WIDTH, MAP_HEIGHT])
    centered = places - (places.min(axis=0) + places.max(axis=0)) / 2
    scale = (np.ptp(places, axis=0) / (frame - 2 * _MARGIN)).max() or 1
    return np.rint(centered / scale + frame / 2).astype(int)


def _tag_place(places: np.ndarray) -> tuple[int, int]:
    """Take the medoid, which lies on a cluster even in two pieces; or above, not to hide it."""
    some = places[:: 1 + len(places) // _TAG_CANDIDATES]
    x, y = some[np.linalg.norm(some[:, None] - some, axis=2).sum(axis=1).argmin()].tolist()
    is_small = np.median(np.linalg.norm(some - (x, y), axis=1)) < _TAG_SIZE / 2
    return x, y - _TAG_SIZE * int(is_small)


def curves(history: dict[str, list[float]]) -> list[Curve]:
    terms = {name: values for name, values in history.items() if values}
    return [Curve(name, _path(np.array(values)), values) for name, values in terms.items()]


def _path(values: np.ndarray) -> str:
    if not np.ptp(values):
        return "M0 50H100"
    spans = np.array_split(np.arange(len(values)), min(len(values), _CURVE_SPANS))
    extremes = (span[[values[span].argmin(), values[span].argmax()]] for span in spans)
    epochs = np.unique(np.concatenate([[0, len(values) - 1], *extremes]))  # spikes survive
    xs, ys = 100 * epochs / epochs[-1], 100 * (values.max() - values[epochs]) / np.ptp(values)
    return "M" + " ".join(f"{x:.1f},{y:.1f}" for x, y in zip(xs, ys, strict=True))
