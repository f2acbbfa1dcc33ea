"""Brings attributes and links into the one form that training takes, whatever form they came in."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.arrays import check_finite, checked_coo
from dcpfast.graph import Attributes
from dcpfast.sparse import SparseMatrix

SPARSE_BELOW = 0.25  # the share of non-zeros under which attributes are kept sparse


def attributes(x: Any) -> Attributes:
    """Convert a matrix to float32. Its values, not its container, decide if it is sparse."""
    with np.errstate(over="ignore"):  # check_finite reports it
        if sp.issparse(x):
            x = sp.csr_array(x).astype(np.float32)
            x.sum_duplicates()
            x.eliminate_zeros()
        else:
            x = np.ascontiguousarray(x, dtype=np.float32)
    check_finite(x, "X")
    nonzeros = x.nnz if sp.issparse(x) else np.count_nonzero(x)
    if nonzeros < SPARSE_BELOW * x.shape[0] * x.shape[1]:
        return sp.csr_array(x)
    return x.toarray() if sp.issparse(x) else x


def drop_unknown(
    ends: np.ndarray, source: str, example: Callable[[int, int], str] | None = None
) -> np.ndarray:
    """Return a mask of the links whose two ends are known. It is an error if most are not.

    Args:
        ends: (2, E) row numbers, with -1 for a node that is not known.
        source: Where the links are from, for the messages.
        example: `example(side, link)` is the name that stood at `ends[side, link]`.
    """
    kept = (ends[0] >= 0) & (ends[1] >= 0)
    dropped = len(kept) - np.count_nonzero(kept)
    if not dropped:
        return kept
    first = int(kept.argmin())
    which = "unknown nodes"
    if example is not None:
        which += f", such as {example(int(ends[0, first] >= 0), first)!r}"
    counted = f"{dropped:,} of the {len(kept):,} links in {source}"
    if 2 * dropped > len(kept):
        raise ValueError(
            f"{counted} name {which}. That is more than half: check that the links and the nodes "
            "use the same ids."
        )
    warnings.warn(f"Dropped {counted}: they name {which}.", stacklevel=2)
    return kept


def _listed(adjacency: Any) -> sp.coo_array:
    is_ours = isinstance(adjacency, SparseMatrix)
    listed = checked_coo(adjacency.to_scipy() if is_ours else adjacency, "adjacency")
    for at in np.flatnonzero(listed.data < 0)[:1]:
        raise ValueError(
            f"adjacency holds the negative weight {listed.data[at]} at row {listed.row[at]}, "
            f"column {listed.col[at]}"
        )
    return listed


def undirected(adjacency: Any, n_nodes: int | None) -> sp.csr_array:
    """Drop self-loops, and give each linked pair the largest weight listed in either direction."""
    listed = _listed(adjacency)
    n_nodes = n_nodes or listed.shape[0]
    if listed.shape != (n_nodes, n_nodes):
        raise ValueError(
            f"adjacency must have shape ({n_nodes}, {n_nodes}), a row and a column for each node, "
            f"got {listed.shape}"
        )
    kept = (listed.row != listed.col) & (listed.data > 0)
    rows, columns = listed.row[kept].astype(np.int64), listed.col[kept].astype(np.int64)
    pairs, pair_of_entry = np.unique(
        np.minimum(rows, columns) * n_nodes + np.maximum(rows, columns), return_inverse=True
    )
    weights = np.zeros(len(pairs))
    np.maximum.at(weights, pair_of_entry, listed.data[kept].astype(np.float64))
    upper = sp.csr_array((weights, np.divmod(pairs, n_nodes)), shape=listed.shape)
    return upper + upper.T


def new_links(adjacency: Any, n_new: int | None, fitted: sp.csr_array) -> tuple[sp.csr_array, bool]:
    """Return the graph of new nodes, and whether the fitted nodes come before them in it."""
    listed, n = _listed(adjacency), fitted.shape[0]
    n_new = n_new or listed.shape[0]
    if listed.shape == (n_new, n_new):
        return undirected(listed, n_new), False
    if listed.shape != (n_new, n + n_new):
        raise ValueError(
            f"adjacency must have shape ({n_new}, {n_new}), for links among the new nodes, or "
            f"({n_new}, {n + n_new}), with the {n} fitted nodes' columns first; got {listed.shape}"
        )
    above = sp.hstack([fitted, sp.coo_array((n, n_new))])
    return undirected(sp.vstack([above, listed]), n + n_new), True
