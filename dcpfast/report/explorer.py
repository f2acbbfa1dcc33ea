"""The data of the page's script: the nodes that can be found, and the colorings of the dots."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from dcpfast.explanation.findings import Findings
from dcpfast.explanation.formats import clip
from dcpfast.explanation.profiles import Profiles
from dcpfast.report.colorings import colorings, offered_markers
from dcpfast.report.drawing import color
from dcpfast.report.map import Map

MAX_FINDABLE, _MOST_BYTES, _NODE_BYTES = 100_000, 2_500_000, 25
_NAME, _TEXT = 60, 60  # characters
_DIGITS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuvwxyz", np.uint8)


def explorer(profiles: Profiles, map: Map, named: Iterable[int]) -> dict[str, Any]:
    """The dots come first. Of a large run, it holds only those and the nodes that cards name."""
    findings = profiles.findings
    dots = np.array([node for _, own in map.clouds for node, _, _ in own])
    others = np.arange(len(findings.ids)) if _has_room(findings) else np.fromiter(named, np.intp)
    nodes = np.r_[dots, np.setdiff1d(others, dots)]
    x, y = map.places_of(nodes).T.tolist()
    return {
        **_texts(findings, nodes.tolist()),
        "x": x,
        "y": y,
        "levels": {
            k: {
                "clusters": level.clusters[nodes].tolist(),
                "described": {
                    cluster: (level.names[cluster], color(cluster))
                    for cluster in np.unique(level.clusters[nodes]).tolist()
                },
            }
            for k, level in profiles.levels.items()
        },
        "colorings": [
            {
                "group": group,
                "name": clip(name, _NAME),
                "legend": [(clip(text, _NAME), ink) for text, ink in legend],
                "codes": _DIGITS[codes].tobytes().decode(),
            }
            for group, name, legend, codes in colorings(profiles, dots, offered_markers(profiles))
        ],
    }


def _texts(findings: Findings, nodes: list[int]) -> dict[str, list[str]]:
    titled = nodes if findings.titles is not None else []
    return {
        "ids": [clip(node, _NAME) for node in findings.ids[nodes].tolist()],
        "titles": [clip(findings.title(node), _NAME) for node in titled],
        "texts": [findings.snippet(node, _TEXT) for node in nodes if findings.has_texts],
    }


def _has_room(findings: Findings) -> bool:
    if (n := len(findings.ids)) > MAX_FINDABLE:
        return False
    some = [*range(0, n, 1 + n // 500)]
    size = len(str([*_texts(findings, some).values()]).encode(errors="replace")) / len(some)
    return n * (size + _NODE_BYTES) <= _MOST_BYTES
