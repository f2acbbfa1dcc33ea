"""The two matrices: links between clusters, and classes against clusters."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.cluster import contingency_matrix

from dcpfast.core.metrics import UNLABELLED, best_matching
from dcpfast.report.findings import Findings, largest

SIDE = 20


class Grid(NamedTuple):
    """Where rows or columns are left out, one more row or column holds their sum."""

    rows: list[int]
    columns: list[int]
    amounts: np.ndarray
    shares: np.ndarray  # of each row
    marked: set[tuple[int, int]]  # (row, column)


def cluster_flows(findings: Findings) -> sp.csr_array:
    """Return the (K, K) link weights between clusters, in units of the heaviest link."""
    links, clusters, k = findings.links, findings.clusters, len(findings.sizes)
    weights = np.divide(links.data, links.data.max(initial=0) or 1, dtype=np.float64)
    to_clusters = sp.csr_array((weights, clusters[links.indices], links.indptr), (len(clusters), k))
    return _indicator(clusters, k) @ to_clusters


def link_grid(findings: Findings, flows: sp.csr_array) -> Grid | None:
    if not flows.count_nonzero():
        return None
    shown = np.sort(largest(findings.sizes, SIDE))
    return _grid(flows, shown, shown, findings.sizes > 0, findings.sizes > 0, set())


def confusion_grid(findings: Findings) -> Grid | None:
    """The largest classes, each over the cluster that ACC matches it with."""
    if findings.labels is None or not (known := findings.labels != UNLABELLED).any():
        return None
    labels, clusters = findings.labels[known], findings.clusters[known]
    class_sizes, cluster_sizes = np.bincount(labels), np.bincount(clusters)
    at_rows, at_columns = best_matching(contingency_matrix(labels, clusters))
    classes, partners = np.flatnonzero(class_sizes), np.flatnonzero(cluster_sizes)
    partner = dict(zip(classes[at_rows].tolist(), partners[at_columns].tolist(), strict=True))

    rows = sorted(largest(class_sizes, SIDE).tolist(), key=lambda row: (row not in partner, row))
    matched = [partner[row] for row in rows if row in partner]
    columns = list(dict.fromkeys(matched + largest(cluster_sizes, SIDE).tolist()))[:SIDE]
    counts = _indicator(labels, len(class_sizes)) @ _indicator(clusters, len(cluster_sizes)).T
    marked = {(i, i) for i in range(len(matched))}
    return _grid(
        counts, np.array(rows), np.array(columns), class_sizes > 0, cluster_sizes > 0, marked
    )


def _grid(
    matrix: sp.csr_array,
    rows: np.ndarray,
    columns: np.ndarray,
    is_row: np.ndarray,
    is_column: np.ndarray,
    marked: set[tuple[int, int]],
) -> Grid:
    amounts = (_folding(rows, is_row) @ matrix @ _folding(columns, is_column).T).toarray()
    totals = amounts.sum(axis=1, keepdims=True)
    shares = amounts / np.where(totals > 0, totals, 1)
    return Grid(rows.tolist(), columns.tolist(), amounts, shares, marked)


def _folding(shown: np.ndarray, exists: np.ndarray) -> sp.csr_array:
    places = np.full(len(exists), len(shown))
    places[shown] = np.arange(len(shown))
    return _indicator(places, len(shown) + 1)[: len(shown) + int(exists.sum() > len(shown))]


def _indicator(groups: np.ndarray, n_groups: int) -> sp.csr_array:
    n = len(groups)
    return sp.csc_array((np.ones(n), groups, np.arange(n + 1)), shape=(n_groups, n)).tocsr()
