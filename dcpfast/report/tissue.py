"""Pictures of the tissue. They are bitmaps, so that they can show any number of cells."""

from base64 import b64encode
from io import BytesIO
from math import isqrt
from typing import NamedTuple

import numpy as np
import scipy

from dcpfast.core.groups import largest, pooled
from dcpfast.explanation.findings import Findings
from dcpfast.report.drawing import MAX_CARDS, REST_COLOR, color

MAX_SECTIONS = 24
_PIXELS, _LONGEST = 4_000_000, 1200  # in all pictures, and along one
_MOST_BYTES = 1_200_000  # of all pictures
_MARGIN = 0.025  # as a share of the long side. It is also the largest radius of a dot
_SPACING_RANK = 4  # this neighbor is a step away on a grid, and about as far among scattered cells
_PROBES = 500  # cells whose spacing is measured


class Section(NamedTuple):
    name: str | None  # None if the tissue is in one piece
    size: int
    width: int
    height: int
    png: str  # in base 64


class Tissue(NamedTuple):
    sections: list[Section]  # the largest, in the data's order
    n_sections: int


def tissue(findings: Findings) -> Tissue | None:
    study, clusters = findings.study, findings.clusters
    if study.positions is None:
        return None
    plane = np.pad(study.positions[:, :2], ((0, 0), (0, 1)))[:, :2]  # a line lies along x
    groups = study.sections or study.batches  # batches seldom share a frame of coordinates
    members = groups.members() if groups else [np.arange(len(clusters))]
    shown = sorted(largest(np.array([*map(len, members)]), MAX_SECTIONS))
    colored, inks = pooled(clusters, MAX_CARDS)
    palette = bytes.fromhex("".join(["#ffffff", *map(color, colored), REST_COLOR]).replace("#", ""))

    from PIL import Image  # only a tissue needs it

    def section(at: int, side: int) -> Section:
        cells = np.random.default_rng(0).permutation(members[at])  # any may end up on top
        image = Image.fromarray(_painted(plane[cells], 1 + inks[cells], side))
        image.putpalette(palette)
        image.save(file := BytesIO(), "png")
        name = groups.names[at] if groups else None
        return Section(name, len(cells), *image.size, b64encode(file.getvalue()).decode())

    side = min(_LONGEST, isqrt(_PIXELS // len(shown)))
    while True:  # finely mixed clusters hardly compress
        sections = [section(at, side) for at in shown]
        if (size := sum(len(one.png) for one in sections)) <= _MOST_BYTES:
            return Tissue(sections, len(members))
        side = int(0.9 * side * (_MOST_BYTES / size) ** 0.5)


def _painted(positions: np.ndarray, inks: np.ndarray, side: int) -> np.ndarray:
    """Give each pixel the ink of the nearest cell, or 0 if that is over half their spacing away."""
    offsets = positions / 2 - positions.min(axis=0) / 2  # halves cannot overflow
    margin = int(_MARGIN * side)
    pixels = np.rint(offsets / (offsets.max() or 1) * (side - 1 - 2 * margin)).astype(int) + margin
    canvas = np.zeros(pixels.max(axis=0)[::-1] + margin + 1, np.uint8)
    canvas[pixels[:, 1], pixels[:, 0]] = inks
    taken = np.argwhere(canvas)
    spacings, _ = scipy.spatial.KDTree(taken).query(
        taken[:: 1 + len(taken) // _PROBES], [1 + _SPACING_RANK]
    )
    distances, nearest = scipy.ndimage.distance_transform_edt(canvas == 0, return_indices=True)
    return canvas[tuple(nearest)] * (distances <= np.clip(np.median(spacings) / 2, 1, margin))
