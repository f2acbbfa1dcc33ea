"""The heat maps: links between clusters, and classes or a column against clusters."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.core.groups import indicator, largest, ranks_among
from dcpfast.core.metrics import UNLABELLED, best_matching
from dcpfast.explanation.comparison import Comparison
from dcpfast.explanation.findings import Findings
from dcpfast.explanation.profiles import Profiles
from dcpfast.report.drawing import MAX_CARDS

SIDE, _VALUES = 20, 12


class Grid(NamedTuple):
    """Where rows or columns are left out, one more row or column holds their sum."""

    rows: list[int]
    columns: list[int]
    amounts: np.ndarray
    marked: set[tuple[int, int]]  # (row, column)

    @property
    def shares(self) -> np.ndarray:
        """Each amount as a share of its row."""
        totals = self.amounts.sum(axis=1, keepdims=True)
        return self.amounts / np.where(totals > 0, totals, 1)


def link_grid(profiles: Profiles) -> Grid | None:
    weights, sizes = profiles.flows.between, profiles.chosen.sizes
    if not weights.count_nonzero():
        return None
    shown = sorted(largest(sizes, SIDE))
    pooling = _pooling(shown, sizes)
    return Grid(shown, shown, (pooling @ weights @ pooling.T).toarray(), set())


def comparison_grid(comparison: Comparison, sizes: np.ndarray) -> Grid:
    """A row for each of the largest clusters, and a column for each of the commonest values."""
    totals = comparison.counts.sum(axis=0)
    rows, columns = sorted(largest(sizes, MAX_CARDS)), sorted(largest(totals, _VALUES))
    amounts = _pooling(rows, sizes) @ comparison.counts @ _pooling(columns, totals).T
    return Grid(rows, columns, amounts.toarray(), set())


def confusion_grid(findings: Findings) -> Grid | None:
    """The largest classes, each over the cluster that ACC matches it with."""
    if findings.labels is None or not (known := findings.labels != UNLABELLED).any():
        return None
    labels, clusters = findings.labels[known], findings.clusters[known]
    class_sizes, cluster_sizes = np.bincount(labels), np.bincount(clusters)
    counts = indicator(labels, len(class_sizes)) @ indicator(clusters, len(cluster_sizes)).T
    classes, found = np.flatnonzero(class_sizes), np.flatnonzero(cluster_sizes)
    at_rows, at_columns = best_matching(counts[classes][:, found].toarray())
    partner = dict(zip(classes[at_rows].tolist(), found[at_columns].tolist(), strict=True))

    rows = sorted(largest(class_sizes, SIDE), key=lambda row: (row not in partner, row))
    matched = [partner[row] for row in rows if row in partner]
    columns = list(dict.fromkeys(matched + largest(cluster_sizes, SIDE)))[:SIDE]
    amounts = _pooling(rows, class_sizes) @ counts @ _pooling(columns, cluster_sizes).T
    return Grid(rows, columns, amounts.toarray(), {(i, i) for i in range(len(matched))})


def _pooling(shown: list[int], sizes: np.ndarray) -> sp.csr_array:
    """A row that picks each shown group and, if other groups have members, one that sums those."""
    places = ranks_among(shown, len(sizes))
    has_rest = np.count_nonzero(sizes) > len(shown)
    return indicator(places, len(shown) + 1).tocsr()[: len(shown) + has_rest]
