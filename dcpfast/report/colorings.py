"""The ways to color the map, other than by cluster. Each sorts the dots into a few groups."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from dcpfast.core.groups import largest, ranks_among
from dcpfast.explanation.attributes import EMPTY
from dcpfast.explanation.comparison import in_ranges
from dcpfast.explanation.profiles import PROFILE, Profiles
from dcpfast.preprocessing.columns.compared import Measured
from dcpfast.preprocessing.study import Groups
from dcpfast.report.drawing import REST_COLOR, color

MAX_MARKERS, _MAX_VALUES = 80, 12
_RAMP = ("#f0d878", "#7cc6a4", "#2f9fc0", "#2559ad", "#1d1a5c")  # darker is more
_CONFIDENCES, _TYPICALITIES = (0.5, 0.7, 0.9, 0.99), (0.4, 0.5, 0.6, 0.7)


class Coloring(NamedTuple):
    group: str  # of the choices
    name: str
    legend: list[tuple[str, str]]  # texts and colors
    codes: np.ndarray  # for each node, its place in the legend


def colorings(profiles: Profiles, nodes: np.ndarray, numbers: list[int]) -> Iterator[Coloring]:
    """`numbers` are those of the attributes to offer."""
    findings = profiles.findings
    for name, edges in {"confidence": _CONFIDENCES, "typicality": _TYPICALITIES}.items():
        values = getattr(findings, name)[nodes].astype(np.float64).round(3)
        yield _ramped("Fit", in_ranges(Measured(name, values, ""), edges))
    for groups, measured, *_ in profiles.comparisons:
        own = groups._replace(codes=groups.codes[nodes])
        yield _ramped("Compared columns", own) if measured else _by_value(own, groups.codes)
    for number, values in zip(numbers, profiles.catalog.values(numbers, nodes).T, strict=True):
        name, *_, unit = profiles.catalog[number]
        if profiles.finder and profiles.finder.are_flags[number]:
            codes = np.nan_to_num(values, nan=2).astype(int)
            yield _ramped(
                "Markers", Groups(name, codes, ["no", "yes", EMPTY][: max(2, codes.max() + 1)])
            )
        else:
            yield _ramped("Markers", in_ranges(Measured(name, values, unit)))


def offered_markers(profiles: Profiles) -> list[int]:
    """As many of each cluster's as there is room for, and first those of the chosen level."""
    chosen = profiles.chosen
    depths = (chosen.leading(depth) for depth in range(PROFILE, 0, -1))
    own = next((found for found in depths if len(found) <= MAX_MARKERS), None) or chosen.leading(1)
    others = (number for level in profiles.levels.values() for number in level.leading(1))
    return [*dict.fromkeys((*own, *others))][:MAX_MARKERS]


def _ramped(group: str, ranges: Groups) -> Coloring:
    count = len(ranges.names) - (EMPTY in ranges.names)
    steps = np.linspace(len(_RAMP) - 1, 0, count).round().astype(int)[::-1]
    colors = [*(_RAMP[step] for step in steps), REST_COLOR]
    return Coloring(group, ranges.column, [*zip(ranges.names, colors, strict=False)], ranges.codes)


def _by_value(groups: Groups, of_all: np.ndarray) -> Coloring:
    shown = sorted(largest(np.bincount(of_all), _MAX_VALUES))
    places = ranks_among(shown, len(groups.names))
    legend = [(groups.names[value], color(place)) for place, value in enumerate(shown)]
    if n_rest := len(groups.names) - len(shown):
        legend.append((f"{n_rest:,} more", REST_COLOR))
    return Coloring("Compared columns", groups.column, legend, places[groups.codes])
