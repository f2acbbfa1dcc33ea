"""Each cluster's make-up by batch."""

from typing import NamedTuple

import numpy as np
import sklearn

from dcpfast.core.groups import pooled
from dcpfast.explanation.profiles import Profiles
from dcpfast.preprocessing.study import Groups
from dcpfast.report.drawing import REST_COLOR

# Paler and darker than the clusters' colors, so that neither is taken for the other.
# fmt: off
_COLORS = (
    "#3f5566", "#e9c98b", "#8fc1b5", "#a85c68", "#b9b0de", "#6b7a3f",
    "#f0ad9b", "#5d4a78", "#a3c8ec", "#7a5a3a", "#c9dc9a", "#3c7f80",
)
# fmt: on
MAX_BATCHES = len(_COLORS)


class Bar(NamedTuple):
    cluster: int | None  # None for all nodes
    shares: list[float]  # in the order of the legend
    main: str  # the batch with the most nodes here, whether or not it has a color
    main_share: float


class MakeUp(NamedTuple):
    batches: Groups
    legend: list[tuple[str, str]]  # names and colors. The smaller batches share the last
    bars: list[Bar]


def make_up(profiles: Profiles, clusters: list[int]) -> MakeUp | None:
    """By the corrected batches, or else by the suspect column that the clusters follow most."""
    findings = profiles.findings

    def agreement(groups: Groups) -> float:
        score = sklearn.metrics.normalized_mutual_info_score
        return score(groups.codes, findings.clusters, average_method="min")

    batches = findings.study.batches or max(findings.study.suspects, key=agreement, default=None)
    if batches is None or len(batches.names) < 2:
        return None
    names, codes = batches.names, batches.codes
    shown, parts = pooled(codes, MAX_BATCHES)
    legend = [(names[batch], color) for batch, color in zip(shown, _COLORS, strict=False)]
    if n_rest := len(names) - len(shown):
        legend.append((f"{n_rest:,} more", REST_COLOR))

    def bar(cluster: int | None) -> Bar:
        nodes = np.arange(len(codes)) if cluster is None else profiles.chosen.members[cluster]
        shares = np.bincount(parts[nodes], minlength=len(legend)) / len(nodes)
        counts = np.bincount(codes[nodes])
        return Bar(cluster, shares.tolist(), names[counts.argmax()], counts.max() / len(nodes))

    return MakeUp(batches, legend, [*map(bar, [None, *clusters])])
