"""The approximate searches: faiss's NN-descent and inverted file, with fixed seeds."""

import numpy as np
import scipy.sparse as sp
import torch
from faiss import (
    DeterministicNNDescent,
    IndexFlatL2,
    IndexIVFFlat,
    omp_set_num_threads,
    vector_to_array,
)
from sklearn.utils.extmath import randomized_svd, row_norms

from dcpfast.core.graph import Attributes

_SPARE, _SPARE_IN_SKETCH = 10, 30  # neighbors that are tracked beyond the k asked for
_SKETCH_WIDTH = 128
_FAN = 10  # a sparse row also tries this many neighbors of as many of its neighbors
_ROUNDS = 2
_CELL, _PROBED, _CELL_STEPS, _FITTED = 300, 10, 5, 40  # points in a cell, and cells for a query
_BLOCK = 2**21  # non-zeros that are gathered at a time


def by_descent(x: Attributes, k: int) -> np.ndarray:
    """Return (N, k) near others of N > k points.

    faiss takes dense rows only. For sparse ones it searches a sketch, and the true distances then
    choose among what it finds, and among the neighbors of those.
    """
    if isinstance(x, np.ndarray):
        return _descend(x, k + _SPARE)[:, :k]
    found = _descend(_sketch(x), k + _SPARE_IN_SKETCH)
    found = _nearest_among(x, found, max(k, _FAN))
    for _ in range(_ROUNDS):
        further = found[found[:, :_FAN], :_FAN].reshape(len(found), -1)
        found = _nearest_among(x, np.hstack([found, further]), max(k, _FAN))
    return found[:, :k]


def by_cells(points: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Search the few cells of a k-means that lie nearest to each query. See `nearest_among`."""
    omp_set_num_threads(torch.get_num_threads())
    width, n_cells = points.shape[1], 1 + len(points) // max(_CELL, k)
    index = IndexIVFFlat(IndexFlatL2(width), width, n_cells)
    index.cp.niter, index.cp.min_points_per_centroid = _CELL_STEPS, 1
    index.cp.max_points_per_centroid, index.nprobe = _FITTED, _PROBED
    index.train(points)
    index.add(points)
    order = index.quantizer.assign(queries, 1)[:, 0].argsort()  # so that a cell stays in the cache
    squares, found = (part[order.argsort()] for part in index.search(queries[order], k))
    if (short := found[:, -1] < 0).any():  # their cells hold too few
        index.nprobe = n_cells
        squares[short], found[short] = index.search(queries[short], k)
    return np.sqrt(squares, dtype=np.float64), found


def _descend(x: np.ndarray, k: int) -> np.ndarray:
    omp_set_num_threads(torch.get_num_threads())
    points = IndexFlatL2(x.shape[1])
    points.add(x.astype(np.float32))
    graph = DeterministicNNDescent()
    graph.K = min(k, len(x) - 1)
    graph.build(points)
    return vector_to_array(graph.ids).reshape(len(x), -1)


def _sketch(x: sp.csr_array) -> np.ndarray:
    """Project the rows on the leading singular vectors, and give them back their lengths.

    A rough SVD will do: with `pca.leading_axes`, the search finds slightly fewer true neighbors.
    """
    small = x.astype(np.float32) / float(abs(x).max() or 1)  # or the SVD's products overflow
    u, s, _ = randomized_svd(small, _SKETCH_WIDTH, n_iter=2, random_state=0)
    u *= s
    lengths = row_norms(u)
    u *= (row_norms(x) / np.where(lengths > 0, lengths, 1))[:, None]
    return u


def _nearest_among(x: sp.csr_array, candidates: np.ndarray, k: int) -> np.ndarray:
    """Keep each row's k nearest candidates, passing over itself and over repeats."""
    n, width = candidates.shape
    size = 1 + _BLOCK * n // (width * (x.nnz + n))
    kept = []
    for start in range(0, n, size):
        others = np.sort(candidates[start : start + size], axis=1)
        own = np.arange(start, start + len(others))[:, None]
        rows, places = np.nonzero((np.diff(others, prepend=-1) > 0) & (others != own))
        distances = np.full(others.shape, np.inf)
        distances[rows, places] = row_norms(x[start + rows] - x[others[rows, places]], squared=True)
        kept.append(np.take_along_axis(others, distances.argsort(kind="stable")[:, :k], axis=1))
    return np.vstack(kept)
