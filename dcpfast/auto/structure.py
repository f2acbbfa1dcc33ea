"""Measures, without labels, whether attributes or links hold clusters, and whether they agree."""

import math
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.auto.reduction import Reduction, is_sparse
from dcpfast.auto.rows import PCA, mean, nearest, own_sample, seed, unit
from dcpfast.auto.spectral import spectral_coordinates
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import blocks, to_device, to_host
from dcpfast.core.graph import Attributes
from dcpfast.core.sparse import symmetric
from dcpfast.ops._sharded import ops_for
from dcpfast.training.kmeans import kmeans_runs

_PROBES = (2, 4, 8, 16)  # the numbers of clusters that each measure tries
_ROWS, _RUNS, _STEPS = 3000, 3, 30
_ERRORS = 2.5  # a measure counts only beyond this many standard errors
_HELD_OUT = 0.1
_ROUNDING = 1e-4  # in a share of the variance
_SHUFFLES, _COLUMNS = 3, 4
_TIGHTER = 0.96  # than a null, in k-means inertia


def quick_centers(
    rows: Tensor, k: int, rng: np.random.Generator, comm: Communicator = SINGLE_PROCESS
) -> tuple[Tensor, float]:
    """Return the centers of a short k-means on a sample of rows, and their inertia per row."""
    some = _sample(rows, rng, comm)
    runs = kmeans_runs(some, k, _RUNS, _STEPS, seed(rng))
    scores = torch.matmul(some, runs.mT).sub_(runs.square().sum(dim=2)[:, None] / 2)
    gaps = runs.take_along_dim(scores.argmax(dim=2, keepdim=True), dim=1).sub_(some)
    inertias = to_host(gaps.square_().sum(dim=(1, 2)))
    return comm.broadcast((runs[int(inertias.argmin())], float(inertias.min()) / len(some)))


def _sample(x: Any, rng: np.random.Generator, comm: Communicator) -> Any:
    return comm.all_gather(own_sample(x, _ROWS, rng, comm))


def _quick_clusters(
    rows: Tensor, k: int, rng: np.random.Generator, comm: Communicator = SINGLE_PROCESS
) -> np.ndarray:
    centers, _ = quick_centers(rows, min(k, comm.all_reduce(len(rows))), rng, comm)
    return comm.all_gather(nearest(rows, centers))


def columns_form_clusters(
    x: Attributes, rng: np.random.Generator, device: torch.device, comm: Communicator
) -> bool:
    """Whether k-means packs the leading components tighter than it packs data without clusters.

    Such data has each column shuffled alone. For dense attributes, a Gaussian and a box with the
    same variances must be beaten too, since columns can be related without having clusters.
    """
    x = _sample(x, rng, comm)
    n, points = x.shape[0], _leading(x, rng, device)
    if is_sparse(x):
        nulls = [_leading(_shuffled(x, rng), rng, device) for _ in range(_SHUFFLES)]
    else:
        draws = rng.standard_normal(points.shape), rng.uniform(0, 12**0.5, points.shape)
        nulls = [
            (to_device(draw, device) * points.std(dim=0, correction=0)).float() for draw in draws
        ]
        nulls += [_leading(rng.permuted(x, axis=0), rng, device) for _ in range(_SHUFFLES)]

    def is_tighter(k: int) -> bool:
        least = _looseness(points[:, :k], k, rng) / (_TIGHTER - 0.5 / math.sqrt(n))
        return all(least + _ROUNDING < _looseness(null[:, :k], k, rng) for null in nulls)

    return any(is_tighter(k) for k in (2, 4, 6, 8, 16) if 5 * k <= n)


def a_column_has_gaps(
    x: Attributes, rng: np.random.Generator, device: torch.device, comm: Communicator
) -> bool:
    """Whether a dense column that varies much is packed tighter than an even spread can be.

    Shuffling keeps such clusters, so `columns_form_clusters` misses them.
    """
    x = _sample(x, rng, comm)
    if is_sparse(x):
        return False
    spreads = x.std(axis=0, dtype=np.float64)
    for column in np.argsort(-spreads)[:_COLUMNS]:
        if spreads[column] > spreads.max() / 2:
            values = to_device(x[:, [column]] / spreads[column], device).float()
            most = max(2, min(len(x) // 50, len(values.unique()) // 3))
            if any(_looseness(values, k, rng) < 0.7 / k**2 for k in range(2, min(most, 12) + 1)):
                return True
    return False


def _looseness(rows: Tensor, k: int, rng: np.random.Generator) -> float:
    """The share of the variance that k-means leaves; NaN if there is none."""
    rows = rows.contiguous()
    return quick_centers(rows, k, rng)[1] / (float(rows.var(dim=0, correction=0).sum()) or math.nan)


def _leading(x: Attributes, rng: np.random.Generator, device: torch.device) -> Tensor:
    rows = Reduction.of(x, rng, device, 2 * max(_PROBES)).apply(x, device)
    return PCA.of(rows, max(_PROBES)).apply(rows)


def _shuffled(x: Attributes, rng: np.random.Generator) -> sp.csr_array:
    n, by_column = x.shape[0], sp.csc_array(x, copy=True)
    for column in np.flatnonzero(counts := np.diff(by_column.indptr)):
        start, end = by_column.indptr[column : column + 2]
        by_column.indices[start:end] = rng.choice(n, counts[column], replace=False)
    return by_column.tocsr()


def agreement(h: Tensor, links: Adjacency, comm: Communicator) -> float:
    """The mean cosine between the centered rows at the ends of a link."""
    return _mean_product(_centered(h, comm), links, comm)


def _centered(h: Tensor, comm: Communicator) -> Tensor:
    centered = h - mean(h, comm)
    return unit(centered, out=centered)


def _mean_product(rows: Tensor, links: Adjacency, comm: Communicator) -> float:
    products = ops_for(comm).spmm(symmetric(links), rows).mul_(rows).sum(dim=1)
    total = comm.all_reduce(float(products.sum(dtype=torch.float64)))
    return total / (comm.all_reduce(float(links.weights.sum())) or 1)


def link_strength(
    h: Tensor, links: Adjacency, rng: np.random.Generator, comm: Communicator
) -> float:
    """How much a node's links say about the cluster that its attributes alone would give it."""
    degree = comm.all_reduce(links.nnz) / links.n_nodes
    return max(_strength(links, _quick_clusters(h, k, rng, comm), degree, comm) for k in _PROBES)


def _strength(links: Adjacency, clusters: np.ndarray, degree: float, comm: Communicator) -> float:
    """Newman's assortativity, less its error, times the root of the mean degree.

    Many weak links say as much as a few strong ones. In a block model, links alone begin to reveal
    the blocks where this product passes 1 (the Kesten-Stigum threshold).
    """
    if not comm.all_reduce(links.nnz):
        return 0.0
    volumes, inside = links.cluster_weights(clusters, comm)
    chance = np.square(volumes).sum()
    error = _spread(links, comm) * math.sqrt(max(chance * (1 - chance), 0))
    excess = inside.sum() - chance - _ERRORS * error
    return max(0.0, float(excess / max(1 - chance, 1e-6))) * math.sqrt(degree)


def _spread(links: Adjacency, comm: Communicator) -> float:
    """The standard error of a weighted mean over the links, of values whose deviation is 1."""
    weights = links.weights
    return math.sqrt(2 * comm.all_reduce(float(weights @ weights))) / comm.all_reduce(
        float(weights.sum())
    )


class Communities(NamedTuple):
    strength: float  # on links that were held out
    clusters: np.ndarray

    @staticmethod
    def of(
        links: Adjacency, n_clusters: int, rng: np.random.Generator, comm: Communicator
    ) -> "Communities":
        """Cluster by most of the links alone, and see how well the rest keep to those clusters."""
        # The product of its ends' odd keys decides for a link, alike in both of their rows.
        keys = rng.integers(2**32, size=links.n_nodes, dtype=np.uint32) | np.uint32(1)
        every = to_device(keys.view(np.int32), links.device)
        draws = links.by_entry(every[comm.local_slice(links.n_rows)]).mul_(links.by_column(every))
        is_held = (draws >= 0) & (draws < math.ceil(_HELD_OUT * 2**32))  # the products wrap around
        probes = sorted({*_PROBES, min(n_clusters, 2 * max(_PROBES))})
        coordinates = spectral_coordinates(links.filtered(~is_held), max(probes), rng, comm)
        found = comm.broadcast(
            {k: _quick_clusters(unit(coordinates[:, :k]), k, rng) for k in probes}
        )
        held, degree = links.filtered(is_held), comm.all_reduce(links.nnz) / links.n_nodes
        strength = max(_strength(held, clusters, degree, comm) for clusters in found.values())
        return Communities(strength, found[min(n_clusters, max(probes))])

    def explain(self, h: Tensor, links: Adjacency, comm: Communicator) -> bool:
        """Whether they account for half of the agreement, so that the attributes add little."""
        u, sizes = _centered(h, comm), to_device(np.bincount(self.clusters), h.device)
        own = to_device(self.clusters[comm.local_slice(len(h))], h.device)
        numbers, sums = (
            torch.arange(len(sizes), device=h.device),
            u.new_zeros(len(sizes), u.shape[1]),
        )
        for run in blocks(u):
            sums.addmm_((own[run] == numbers[:, None]).float(), u[run])
        means = comm.all_reduce(sums) / sizes.clamp(min=1)[:, None]
        error = float(comm.all_reduce(u.T @ u).norm()) / len(self.clusters) * _spread(links, comm)
        found = _mean_product(u, links, comm) - _ERRORS * error
        return 2 * _mean_product(means[own], links, comm) >= found
