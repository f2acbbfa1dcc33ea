"""Tells a matrix of distances from one of strengths, and links each node to its nearest."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core.mapped import row_blocks

_FEWEST, _SAMPLE = 8, 150  # nodes
_CLEAR = 0.15  # a correlation


def could_link(matrix: Any) -> bool:
    if matrix.shape[0] != matrix.shape[1] or sp.issparse(matrix):
        return bool(matrix.shape[0] == matrix.shape[1])
    return bool(matrix.min(initial=0) >= 0 and (not matrix.trace() or (matrix == matrix.T).all()))


def holds_distances(matrix: Any) -> bool | None:
    """Nodes with like rows have a small distance, or a strong link. None means it is unclear."""
    n = matrix.shape[0]
    if n < _FEWEST or (sp.issparse(matrix) and matrix.nnz < 0.4 * n * n):
        return False
    some = np.sort(np.random.default_rng(0).permutation(n)[:_SAMPLE])
    values = (sp.csr_array(matrix) if sp.issparse(matrix) else matrix)[np.ix_(some, some)]
    values = np.asarray(values.toarray() if sp.issparse(values) else values, np.float64)
    values = np.maximum(values, values.T)
    pairs = np.triu_indices(len(values), 1)
    between = values[pairs]
    is_full = np.isfinite(between).all() and np.mean(between > 0) > 0.8
    if (
        not is_full
        or len(np.unique(between)) < 3
        or np.abs(values.diagonal()).max() > 1e-3 * between.mean()
    ):
        return False
    ranks = np.searchsorted(np.sort(between), values).astype(np.float64)
    np.fill_diagonal(ranks, ranks.sum(axis=1) / (len(ranks) - 1))
    ranks += ranks.mean() - ranks.mean(axis=0) - ranks.mean(axis=1)[:, None]  # less hubs' own share
    agreement = np.corrcoef(ranks[pairs], (ranks @ ranks.T)[pairs])[0, 1]
    roots = np.sqrt(values.clip(0))  # so that squared distances pass too
    n_detours = np.mean([(roots > 1.001 * (via[:, None] + via)).mean() for via in roots])
    if agreement > _CLEAR or (n_detours > 0.01 and not agreement < -_CLEAR):
        return False
    return True if agreement < -_CLEAR and n_detours <= 0.01 else None


def nearest_links(matrix: Any, k: int) -> sp.coo_array:
    """A pair may be given one way round. Where most are missing, those count as far apart."""
    n = matrix.shape[0]
    if sp.issparse(matrix) or np.count_nonzero(matrix) < 0.4 * n * (n - 1):
        given = sp.coo_array(matrix)
        rows, columns = np.r_[given.row, given.col], np.r_[given.col, given.row]
        far = np.r_[given.data, given.data]
    else:
        parts = []
        for block in row_blocks(matrix):
            both = np.fmax(matrix[block], matrix[:, block].T)
            near = np.argpartition(both, min(k, n - 1), axis=1)[:, : k + 1]
            own = np.arange(n)[block].repeat(near.shape[1])
            parts.append((own, near.ravel(), np.take_along_axis(both, near, 1).ravel()))
        rows, columns, far = map(np.concatenate, zip(*parts, strict=True))
    order = np.lexsort((far, rows))
    order = order[(rows != columns)[order] & np.isfinite(far[order])]
    order = order[np.sort(np.unique(rows[order] * np.int64(n) + columns[order], True)[1])]
    rows, columns = rows[order], columns[order]
    kept = np.arange(len(rows)) - np.searchsorted(rows, rows) < k
    return sp.coo_array((np.ones(kept.sum(), np.float32), (rows[kept], columns[kept])), (n, n))
