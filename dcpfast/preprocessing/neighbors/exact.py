"""Exact searches. Each returns the (N, k) nearest others of N > k float64 points."""

from collections.abc import Callable

import numpy as np
import scipy.sparse as sp
import torch
from scipy.spatial import KDTree
from sklearn.utils.extmath import row_norms
from torch import Tensor

from dcpfast import ops
from dcpfast.core.devices import to_device, to_host
from dcpfast.core.graph import Attributes
from dcpfast.core.mapped import slices
from dcpfast.core.sparse import from_checked

_TREE_WIDTH = 7  # with more columns, a k-d tree visits too many of its leaves
_BLOCK = 128  # rows that are compared with all others at a time
GPU_SCORES = 2**27  # a GPU takes more rows, up to this many scores
_DENSE_WIDTH = 2**16  # a block of sparse rows is made dense up to this many columns
_GROUP = 32  # scores that share a maximum in `_highest`
_ROUNDING = 1e-6  # the error of a float32 score, as a share of the row's squared length
_TIE = 1e-4  # squared distances that differ by less than this share may swap places


def suits_a_tree(x: Attributes) -> bool:
    return isinstance(x, np.ndarray) and x.shape[1] <= _TREE_WIDTH


def is_too_wide(x: Attributes) -> bool:
    """Whether the scores must be products of sparse rows, which only scipy forms."""
    return not isinstance(x, np.ndarray) and x.shape[1] > _DENSE_WIDTH


def by_tree(x: np.ndarray, k: int) -> np.ndarray:
    _, found = KDTree(x).query(x, k + 1, workers=torch.get_num_threads())
    is_self = found == np.arange(len(x))[:, None]  # among duplicates, in any place or in none
    return np.take_along_axis(found, np.argsort(is_self, axis=1, kind="stable")[:, :k], axis=1)


def by_all_pairs(x: Attributes, k: int, device: torch.device) -> np.ndarray:
    """Search in float32, and again in float64 for the rows where that is too coarse."""
    scores, found = _best_scores(x.astype(np.float32), np.arange(x.shape[0]), k + 1, device)
    squares = row_norms(x, squared=True)
    errors = _ROUNDING * squares + np.finfo(np.float32).tiny
    last_in, first_out = scores[:, k - 1], scores[:, k]
    unsure = (last_in - first_out <= errors) & (errors > _TIE * (squares - 2 * last_in))
    if unsure.any():
        found[unsure] = _best_scores(x, np.flatnonzero(unsure), k + 1, device)[1]
    return found[:, :k]


def _best_scores(
    x: Attributes, rows: np.ndarray, k: int, device: torch.device
) -> tuple[np.ndarray, np.ndarray]:
    """For each of the rows i, return the k highest x_i . x_j - |x_j|^2 / 2 with j != i, and the j.

    That score is (|x_i|^2 - |x_i - x_j|^2) / 2, so the highest is the nearest.
    """
    size = _BLOCK
    if device.type != "cpu":
        size *= max(1, GPU_SCORES // (_BLOCK * max(x.shape)))
    scores_of, places = _scorer(x, rows, device), to_device(rows, device)
    best = to_device(np.empty((len(rows), k), x.dtype), device)
    found = places.new_empty(len(rows), k)
    for part in slices(len(rows), size):
        scores = scores_of(part).scatter_(0, places[None, part], -torch.inf)
        best[part], found[part] = _highest(scores, k)
    return to_host(best), to_host(found)


def _scorer(x: Attributes, rows: np.ndarray, device: torch.device) -> Callable[[slice], Tensor]:
    """Return a function that gives a column of N scores for each of a run of the rows."""
    halves = -row_norms(x, squared=True)[:, None] / 2
    if isinstance(x, np.ndarray):
        dense, places = to_device(np.hstack([x, halves]), device), to_device(rows, device)
        out = dense.new_empty(len(x) * _BLOCK) if dense.is_cpu else None  # a GPU reuses its memory

        def by_product(part: slice) -> Tensor:
            block = dense[places[part]]
            room = None if out is None else out[: len(x) * len(block)].view(len(x), -1)
            return torch.mm(dense, _queries(block[:, :-1]), out=room)

        return by_product
    if not is_too_wide(x):
        sparse = from_checked(sp.hstack([x, sp.csr_array(halves)], "csr")).to(device)
        return lambda part: ops.spmm(sparse, _queries(to_device(x[rows[part]].toarray(), device)))
    x_t = x.T.tocsr()
    return lambda part: to_device(sp.csr_array(x[rows[part]] @ x_t).T.toarray() + halves, device)


def _queries(block: Tensor) -> Tensor:
    """The rows as columns, each with a 1 that picks up -|x_j|^2 / 2."""
    return torch.cat([block.T, block.new_ones(1, len(block))])


def _highest(scores: Tensor, k: int) -> tuple[Tensor, Tensor]:
    """`scores.T.topk(k)`, but faster: the k highest lie in the k groups with the highest maxima."""
    n, width = scores.shape
    n_groups = n // _GROUP
    if n_groups <= k:
        return scores.T.topk(k)
    grouped = n_groups * _GROUP
    _, groups = _highest(scores[:grouped].view(n_groups, _GROUP, width).amax(dim=1), k)
    members = (groups[:, :, None] * _GROUP + torch.arange(_GROUP, device=scores.device)).flatten(1)
    rest = torch.arange(grouped, n, device=scores.device)
    candidates = torch.cat([members, rest.expand(width, -1)], dim=1)
    best, places = scores.T.gather(1, candidates).topk(k)
    return best, candidates.gather(1, places)
