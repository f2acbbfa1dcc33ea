"""The two heat maps: links between clusters, and classes against clusters."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.core.metrics import UNLABELLED, best_matching
from dcpfast.report.findings import Findings, largest

SIDE = 20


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


def weights_between_clusters(findings: Findings) -> sp.csr_array:
    """Return the (K, K) link weights between clusters, in units of the heaviest link."""
    links, clusters, k = findings.links, findings.clusters, len(findings.sizes)
    weights = np.divide(links.data, links.data.max(initial=0) or 1, dtype=np.float64)
    to_clusters = sp.csr_array((weights, clusters[links.indices], links.indptr), (len(clusters), k))
    return _indicator(clusters, k) @ to_clusters


def link_grid(findings: Findings, weights: sp.csr_array) -> Grid | None:
    if not weights.count_nonzero():
        return None
    shown = sorted(largest(findings.sizes, SIDE))
    pooling = _pooling(shown, findings.sizes)
    return Grid(shown, shown, (pooling @ weights @ pooling.T).toarray(), set())


def confusion_grid(findings: Findings) -> Grid | None:
    """The largest classes, each over the cluster that ACC matches it with."""
    if findings.labels is None or not (known := findings.labels != UNLABELLED).any():
        return None
    labels, clusters = findings.labels[known], findings.clusters[known]
    class_sizes, cluster_sizes = np.bincount(labels), np.bincount(clusters)
    counts = _indicator(labels, len(class_sizes)) @ _indicator(clusters, len(cluster_sizes)).T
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
    places = np.full(len(sizes), len(shown))
    places[shown] = np.arange(len(shown))
    has_rest = np.count_nonzero(sizes) > len(shown)
    return _indicator(places, len(shown) + 1)[: len(shown) + has_rest]


def _indicator(groups: np.ndarray, n_groups: int) -> sp.csr_array:
    """(n_groups, n), with a 1 where an item is in a group."""
    n = len(groups)
    return sp.csc_array((np.ones(n), groups, np.arange(n + 1)), shape=(n_groups, n)).tocsr()
