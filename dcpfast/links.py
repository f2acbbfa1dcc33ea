"""Passes over undirected links, or over one rank's rows of them."""

import numpy as np
import scipy.sparse as sp

from dcpfast.mapped import row_blocks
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
    own, k = clusters[team.span(links.shape[0])], clusters.max() + 1
    heaviest, sums = team.max(float(links.data.max(initial=0))), np.zeros((2, k))
    for rows in row_blocks(links):
        block = links[rows]
        sources, weights = by_entry(block, own[rows]), block.data / heaviest
        sums[0] += np.bincount(sources, weights, k)
        sums[1] += np.bincount(sources, weights * (sources == clusters[block.indices]), k)
    sums = team.sum(sums)
    return sums / (sums[0].sum() or 1)
