"""The nearest-neighbor graph, for data that comes without links."""

from functools import partial

import numpy as np
import scipy.sparse as sp
import sklearn
import torch
from sklearn.utils.extmath import row_norms

from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import HOST
from dcpfast.core.graph import Attributes
from dcpfast.core.memory_estimate import COLUMNS, NEIGHBORS, NODES, Allocation, Footprint, Peak
from dcpfast.preprocessing.links import undirected
from dcpfast.preprocessing.neighbors import exact
from dcpfast.preprocessing.neighbors.duplicates import search_with_duplicates

# Up to here, comparing all pairs is as fast as the approximate search.
EXACT_ROWS, EXACT_SPARSE_ROWS = 20_000, 100_000
EXACT_ROWS_ON_GPU = 2_000_000  # where the approximate search would have only the host
_EXACT_POINTS = 10_000  # that new rows are compared with
_MOST_BY_DESCENT = 4000  # faiss tracks up to 4,096 neighbors, and some of those are spare
_LARGEST = 2.0**40  # float32 holds the squares of values this large, and of far smaller ones


def search_memory(fit: Footprint, n_values: float) -> Peak:
    """That of a search in which each rank has so many values, and searches those of all."""
    n, values = fit.all_nodes, n_values / fit.share
    return [
        Allocation((20 if fit.is_dense else 48) * values, COLUMNS),
        Allocation(40 * n * (fit.knn + 10 * (n > EXACT_ROWS)), NEIGHBORS),
        Allocation(512 * n, NODES),  # a block of scores
        fit.only_on_gpu((12 if fit.is_dense else 24) * values, COLUMNS),
        fit.only_on_gpu(9 * min(n**2, exact.GPU_SCORES), NODES),
    ]


def neighbors_of_rows(
    x: Attributes, k: int, metric: str, comm: Communicator, device: torch.device
) -> sp.csr_array:
    """For this rank's rows. All ranks search, so that none waits for longer than it may."""
    links = comm.broadcast(nearest_neighbors(comm.all_gather(x), k, metric, device))
    return links if comm.size == 1 else links[comm.local_slice(x.shape[0])]


def nearest_neighbors(
    x: Attributes, k: int, metric: str, device: torch.device = HOST
) -> sp.csr_array:
    """Link each node to the k others nearest to it, or to all others if they are fewer."""
    n_nodes = x.shape[0]
    if n_nodes == 1:
        return sp.csr_array((1, 1))
    k = min(k, n_nodes - 1)
    cosine = metric == "cosine" or (metric == "auto" and sp.issparse(x))
    x = x.astype(np.float64)
    x = _standardized(_directions(x) if cosine else x)
    chosen = search_with_duplicates(partial(_search, device=device), x, k).ravel()
    choosers = np.repeat(np.arange(n_nodes), k)
    listed = sp.coo_array((np.ones(len(chosen)), (choosers, chosen)), shape=(n_nodes, n_nodes))
    return undirected(listed, n_nodes, device)


def nearest_among(points: np.ndarray, queries: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the (M, k) distances and numbers of the points nearest to each query, in order.

    Among many points it is approximate, but still finds one that equals the query.
    """
    if len(points) <= _EXACT_POINTS or exact.suits_a_tree(points):
        search = sklearn.neighbors.NearestNeighbors(n_neighbors=k).fit(points)
        return search.kneighbors(queries.astype(np.float64))
    from dcpfast.preprocessing.neighbors.approximate import by_cells  # to spare faiss's import

    return by_cells(points, queries, k)


def _directions(x: Attributes) -> Attributes:
    """Return unit rows, whose distances rank as the cosines do. Zero rows get their own axis."""
    lengths = row_norms(x)[:, None]
    is_zero = lengths == 0
    x = x * (1 / (lengths + is_zero))
    if isinstance(x, np.ndarray):
        return np.hstack([x, is_zero])
    return sp.hstack([x, sp.coo_array(is_zero)], "csr")


def _standardized(x: Attributes) -> Attributes:
    """Move and scale the points in place, so that their distances survive in float32."""
    if isinstance(x, np.ndarray):
        x -= np.median(x[:: 1 + len(x) // 1000], axis=0)  # one outlier could drag a mean away
    else:
        used, columns = np.unique(x.indices, return_inverse=True)
        x = sp.csr_array((x.data, columns, x.indptr), shape=(x.shape[0], max(len(used), 1)))
    x *= _LARGEST / (max(x.max(), -x.min()) or 1)
    return x


def _search(x: Attributes, k: int, device: torch.device) -> np.ndarray:
    if exact.suits_a_tree(x):
        return exact.by_tree(x, k)
    device = HOST if exact.is_too_wide(x) else device
    on_cpu = EXACT_SPARSE_ROWS if sp.issparse(x) else EXACT_ROWS
    most_rows = on_cpu if device.type == "cpu" else EXACT_ROWS_ON_GPU
    if x.shape[0] > most_rows and k <= _MOST_BY_DESCENT:
        from dcpfast.preprocessing.neighbors.approximate import (
            by_descent,  # only now, to spare faiss's import
        )

        return by_descent(x, k)
    return exact.by_all_pairs(x, k, device)
