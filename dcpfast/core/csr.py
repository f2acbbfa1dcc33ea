"""Passes over links that stay on the host, as those of batches do."""

import numpy as np
import scipy.sparse as sp


def reweighted(links: sp.csr_array, weights: np.ndarray) -> sp.csr_array:
    """The same places, in the same memory."""
    return sp.csr_array((weights, links.indices, links.indptr), links.shape)


def by_entry(links: sp.csr_array, of_rows: np.ndarray) -> np.ndarray:
    """Repeat each row's value for each of its entries."""
    return np.repeat(of_rows, np.diff(links.indptr))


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
