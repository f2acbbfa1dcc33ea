"""Tells distances from the strengths of links, and turns distances into links.

Taken for weights, distances would give far pairs the strongest links. `holds_distances` judges a
matrix with nearly all pairs. A sparse graph is judged by its points or its triangles.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core.csr import by_entry
from dcpfast.core.mapped import row_blocks

_FEWEST_NODES, _SAMPLED_NODES = 8, 150
_CLEAR = 0.15  # a correlation
_FEWEST_LINKS, _SAMPLED_LINKS = 3, 256  # any two lie on a line
_TOO_MANY_FOR_CHANCE = 30  # triangles
_STANDARD_ERRORS = 4
_ROUNDING = 1e-3


def could_link(matrix: Any) -> bool:
    """Whether a matrix of unknown meaning looks like one of links or distances."""
    if matrix.shape[0] != matrix.shape[1] or sp.issparse(matrix):
        return bool(matrix.shape[0] == matrix.shape[1])
    return bool(matrix.min(initial=0) >= 0 and (not matrix.trace() or (matrix == matrix.T).all()))


def holds_distances(matrix: Any) -> bool | None:
    """Nodes with like rows have a small distance, or a strong link. None means it is unclear."""
    n = matrix.shape[0]
    if n < _FEWEST_NODES or (sp.issparse(matrix) and matrix.nnz < 0.4 * n * n):
        return False
    some = np.sort(np.random.default_rng(0).permutation(n)[:_SAMPLED_NODES])
    values = (sp.csr_array(matrix) if sp.issparse(matrix) else matrix)[np.ix_(some, some)]
    values = np.asarray(values.toarray() if sp.issparse(values) else values, np.float64)
    values = np.maximum(values, values.T)
    pairs = np.triu_indices(len(values), 1)
    between = values[pairs]
    is_full = np.isfinite(between).all() and np.mean(between > 0) > 0.8
    if not is_full or len(np.unique(between)) < 3:
        return False
    if np.abs(values.diagonal()).max() > 1e-3 * between.mean():  # no distance from itself
        return False
    ranks = np.searchsorted(np.sort(between), values).astype(np.float64)
    np.fill_diagonal(ranks, ranks.sum(axis=1) / (len(ranks) - 1))
    ranks += ranks.mean() - ranks.mean(axis=0) - ranks.mean(axis=1)[:, None]  # double centering
    # The correlation of the value for two nodes with the similarity of their rows.
    agreement = np.corrcoef(ranks[pairs], (ranks @ ranks.T)[pairs])[0, 1]
    roots = np.sqrt(values.clip(0))  # so that squared distances pass too
    # The share of the triangles that break the triangle inequality.
    share_broken = np.mean([(roots > 1.001 * (via[:, None] + via)).mean() for via in roots])
    if agreement > _CLEAR or (share_broken > 0.01 and not agreement < -_CLEAR):
        return False
    return True if agreement < -_CLEAR and share_broken <= 0.01 else None


def nearest_links(matrix: Any, k: int) -> sp.coo_array:
    """Link each node to its k nearest.

    A distance may be given in one direction only. If most are missing, those count as infinite.
    """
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


def correlation_with_length(links: sp.csr_array, points: Any) -> float:
    """The correlation of the weights with the distances between the linked points.

    It is 0 if chance could explain it.
    """
    if points is None or sp.issparse(points) or len(points) != links.shape[0]:
        return 0
    sources, targets, weights = _sample(links)
    if (count := min(len(weights), links.nnz // 2)) < _FEWEST_LINKS:
        return 0
    gaps = points[sources].astype(float) - points[targets]
    lengths = np.linalg.norm(gaps.reshape(len(weights), -1), axis=1)
    if not (np.ptp(weights) and np.ptp(lengths)):
        return 0
    found = float(np.corrcoef(weights, lengths)[0, 1])
    return found if found > min(_STANDARD_ERRORS / count**0.5, 1 - _ROUNDING**2) else 0


def obey_the_triangle_inequality(links: sp.csr_array) -> bool:
    """Whether many triangles are uneven enough to break it, and none does.

    Strengths break it wherever two close nodes have a far neighbor in common.
    """
    sources, targets, weights = _sample(links)
    one, other = links[sources], links[targets]
    one, other = (a.multiply(b.sign()).sorted_indices() for a, b in [(one, other), (other, one)])
    short, middle, long = np.sort([one.data, other.data, by_entry(one, weights)], axis=0)
    is_broken = long > (short + middle) * (1 + _ROUNDING)
    return (long > 2 * short).sum() >= _TOO_MANY_FOR_CHANCE and not is_broken.any()


def nearness(links: sp.csr_array) -> np.ndarray:
    """A Gaussian of each distance, in units of the mean distance at the link's two ends."""
    usual = links.sum(axis=1) / np.diff(links.indptr).clip(1)
    return np.exp(-links.data / by_entry(links, usual) * links.data / usual[links.indices])


def _sample(links: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = min(links.nnz, _SAMPLED_LINKS)
    at = np.random.default_rng(0).choice(links.nnz, count, replace=False)
    return links.indptr.searchsorted(at, "right") - 1, links.indices[at], links.data[at]
