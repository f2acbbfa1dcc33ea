"""Passes over undirected links, or over one rank's rows of them."""

import numpy as np
import scipy.sparse as sp

from dcpfast.mapped import row_blocks, row_run
from dcpfast.team import ALONE, Team


def reweighted(links: sp.csr_array, weights: np.ndarray) -> sp.csr_array:
    """The same places, in the same memory."""
    return sp.csr_array((weights, links.indices, links.indptr), links.shape)


def by_entry(links: sp.csr_array, of_rows: np.ndarray) -> np.ndarray:
    """Repeat each row's value for each of its entries."""
    return np.repeat(of_rows, np.diff(links.indptr))


def filtered(links: sp.csr_array, kept: np.ndarray) -> sp.csr_array:
    """Keep the entries that a mask marks."""
    at = np.flatnonzero(kept)
    parts = links.data[at], links.indices[at], at.searchsorted(links.indptr)
    return sp.csr_array(parts, links.shape)


class Subgraphs:
    """Picks the links among some nodes, in time that does not depend on the other nodes."""

    def __init__(self, n_nodes: int) -> None:
        self._places = np.full(n_nodes, -1, np.int32)

    def columns(self, rows: sp.csr_array, nodes: np.ndarray) -> sp.csr_array:
        """`rows[:, nodes]`."""
        self._places[nodes] = np.arange(len(nodes))
        places = self._places[rows.indices]
        self._places[nodes] = -1
        at = np.flatnonzero(places >= 0)
        parts = rows.data[at], places[at], at.searchsorted(rows.indptr)
        return sp.csr_array(parts, (rows.shape[0], len(nodes)))


def cluster_weights(links: sp.csr_array, clusters: np.ndarray, team: Team = ALONE) -> np.ndarray:
    """Return the (2, K) shares of the weight that start in each cluster, and that stay in it.

    `clusters` are those of all nodes. Without links, the shares are zero.
    """
    own, k = clusters[team.span(links.shape[0])], int(clusters.max()) + 1
    clusters = clusters.astype(np.min_scalar_type(k))  # so that more of them are in the cache
    heaviest, sums = team.max(float(links.data.max(initial=0))), np.zeros((2, k))
    for rows in row_blocks(links):
        block = row_run(links, rows)
        block.data = block.data / heaviest
        sums[0] += np.bincount(own[rows], block.sum(axis=1), k)
        block.data *= by_entry(block, own[rows].astype(clusters.dtype)) == clusters.take(
            block.indices
        )
        sums[1] += np.bincount(own[rows], block.sum(axis=1), k)
    sums = team.sum(sums)
    return sums / (sums[0].sum() or 1)
