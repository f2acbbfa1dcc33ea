"""Exact searches. Each returns the (N, k) nearest others of N > k float64 points."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from scipy.spatial import KDTree
from sklearn.utils.extmath import row_norms
from torch import Tensor

from dcpfast import ops
from dcpfast.graph import Attributes
from dcpfast.sparse import from_checked

_TREE_WIDTH = 7  # with more columns, a k-d tree visits too many of its leaves
_BLOCK = 128  # rows that are compared with all others at a time
_DENSE_WIDTH = 2**16  # a block of sparse rows is made dense up to this many columns
_GROUP = 32  # scores that share a maximum in `_highest`
_ROUNDING = 1e-6  # the error of a float32 score, as a share of the row's squared length
_TIE = 1e-4  # squared distances that differ by less than this share may swap places


def suits_a_tree(x: Attributes) -> bool:
    return isinstance(x, np.ndarray) and x.shape[1] <= _TREE_WIDTH


def by_tree(x: np.ndarray, k: int) -> np.ndarray:
    _, found = KDTree(x).query(x, k + 1, workers=torch.get_num_threads())
    is_self = found == np.arange(len(x))[:, None]  # among twins, in any place or in none
    return np.take_along_axis(found, np.argsort(is_self, axis=1, kind="stable")[:, :k], axis=1)


def by_all_pairs(x: Attributes, k: int) -> np.ndarray:
    """Search in float32, and again in float64 for the rows where that is too coarse."""
    scores, found = _best_scores(x.astype(np.float32), np.arange(x.shape[0]), k + 1)
    squares = row_norms(x, squared=True)
    errors = _ROUNDING * squares + np.finfo(np.float32).tiny
    last_in, first_out = scores[:, k - 1], scores[:, k]
    unsure = (last_in - first_out <= errors) & (errors > _TIE * (squares - 2 * last_in))
    if unsure.any():
        found[unsure] = _best_scores(x, np.flatnonzero(unsure), k + 1)[1]
    return found[:, :k]


def _best_scores(x: Attributes, rows: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """For each of the rows i, return the k highest x_i . x_j - |x_j|^2 / 2 with j != i, and the j.

    That score is (|x_i|^2 - |x_i - x_j|^2) / 2, so the highest is the nearest.
    """
    scores_of = _scorer(x)
    best, found = np.empty((len(rows), k), x.dtype), np.empty((len(rows), k), np.int64)
    for start in range(0, len(rows), _BLOCK):
        part = slice(start, start + _BLOCK)
        scores = scores_of(x[rows[part]])
        scores[rows[part], np.arange(scores.shape[1])] = -torch.inf
        best[part], found[part] = (tensor.numpy() for tensor in _highest(scores, k))
    return best, found


def _scorer(x: Attributes) -> Callable[[Attributes], Tensor]:
    """Return a function that gives a column of N scores for each row of a block."""
    halves = -row_norms(x, squared=True)[:, None] / 2
    if isinstance(x, np.ndarray):
        dense = torch.from_numpy(np.hstack([x, halves]))
        out = dense.new_empty(0)
        return lambda block: torch.mm(dense, _queries(block), out=out.resize_(len(x), len(block)))
    if x.shape[1] <= _DENSE_WIDTH:
        sparse = from_checked(sp.hstack([x, sp.csr_array(halves)], "csr"))
        return lambda block: ops.spmm(sparse, _queries(sp.csr_array(block).toarray()))
    x_t = x.T.tocsr()
    return lambda block: torch.from_numpy(sp.csr_array(block @ x_t).T.toarray("C") + halves)


def _queries(block: np.ndarray) -> Tensor:
    """The rows as columns, each with a 1 that picks up -|x_j|^2 / 2."""
    queries = np.ones((block.shape[1] + 1, len(block)), block.dtype)
    queries[:-1] = block.T
    return torch.from_numpy(queries)


def _highest(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`scores.T.topk(k)`, but faster: the k highest lie in the k groups with the highest maxima."""
    n, width = scores.shape
    n_groups = n // _GROUP
    if n_groups <= k:
        return scores.T.topk(k)
    grouped = n_groups * _GROUP
    _, groups = _highest(scores[:grouped].view(n_groups, _GROUP, width).amax(dim=1), k)
    members = (groups[:, :, None] * _GROUP + torch.arange(_GROUP)).flatten(1)
    candidates = torch.cat([members, torch.arange(grouped, n).expand(width, -1)], dim=1)
    best, places = scores.T.gather(1, candidates).topk(k)
    return best, candidates.gather(1, places)
