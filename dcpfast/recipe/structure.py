"""Measures, without labels, whether attributes or links hold clusters, and whether they agree."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.preprocessing import normalize

from dcpfast.distributed import ops_for
from dcpfast.graph import Attributes
from dcpfast.kmeans import kmeans_runs
from dcpfast.links import by_entry, cluster_weights, filtered
from dcpfast.recipe.reduction import Reduction, is_sparse
from dcpfast.recipe.rows import Principal, mean, nearest, own_sample, seed, unit
from dcpfast.recipe.spectral import spectral_coordinates
from dcpfast.sparse import symmetric
from dcpfast.team import ALONE, Team

_PROBES = (2, 4, 8, 16)  # the numbers of clusters that each measure tries
_ROWS, _RUNS, _STEPS = 3000, 3, 30
_ERRORS = 2.5  # a measure counts only beyond this many standard errors
_HELD_OUT = 0.1
_ROUNDING = 1e-4  # in a share of the variance
_SHUFFLES, _COLUMNS = 3, 4
_TIGHTER = 0.96  # than a null, in k-means inertia


def quick_centers(
    rows: np.ndarray, k: int, rng: np.random.Generator, team: Team = ALONE
) -> tuple[np.ndarray, float]:
    """Return the centers of a short k-means on a sample of rows, and their inertia per row."""
    some = _sample(rows, rng, team)
    runs = kmeans_runs(torch.from_numpy(some), k, _RUNS, _STEPS, seed(rng)).numpy()
    inertias = [np.square(some - centers[nearest(some, centers)]).sum() for centers in runs]
    return team.agreed((runs[np.argmin(inertias)], float(min(inertias)) / len(some)))


def _sample(x: Attributes, rng: np.random.Generator, team: Team) -> Attributes:
    return team.gathered(own_sample(x, _ROWS, rng, team))


def _quick_clusters(
    rows: np.ndarray, k: int, rng: np.random.Generator, team: Team = ALONE
) -> np.ndarray:
    centers, _ = quick_centers(rows, min(k, team.sum(len(rows))), rng, team)
    return team.gathered(nearest(rows, centers))


def columns_form_clusters(x: Attributes, rng: np.random.Generator, team: Team) -> bool:
    """Whether k-means packs the leading components tighter than it packs data without clusters.

    Such data has each column shuffled alone. For dense attributes, a Gaussian and a box with the
    same variances must be beaten too, since columns can be related without having clusters.
    """
    x = _sample(x, rng, team)
    n, points = x.shape[0], _leading(x, rng)
    if is_sparse(x):
        nulls = [_leading(_shuffled(x, rng), rng) for _ in range(_SHUFFLES)]
    else:
        draws = rng.standard_normal(points.shape), rng.uniform(0, 12**0.5, points.shape)
        nulls = [(draw * points.std(axis=0)).astype(np.float32) for draw in draws]
        nulls += [_leading(rng.permuted(x, axis=0), rng) for _ in range(_SHUFFLES)]

    def is_tighter(k: int) -> bool:
        least = _looseness(points[:, :k], k, rng) / (_TIGHTER - 0.5 / math.sqrt(n))
        return all(least + _ROUNDING < _looseness(null[:, :k], k, rng) for null in nulls)

    return any(is_tighter(k) for k in (2, 4, 6, 8, 16) if 5 * k <= n)


def a_column_has_gaps(x: Attributes, rng: np.random.Generator, team: Team) -> bool:
    """Whether a dense column that varies much is packed tighter than an even spread can be.

    Shuffling keeps such clusters, so `columns_form_clusters` misses them.
    """
    x = _sample(x, rng, team)
    if is_sparse(x):
        return False
    spreads = x.std(axis=0, dtype=np.float64)
    for column in np.argsort(-spreads)[:_COLUMNS]:
        if spreads[column] > spreads.max() / 2:
            values = (x[:, [column]] / spreads[column]).astype(np.float32)
            most = max(2, min(len(x) // 50, len(np.unique(values)) // 3))
            if any(_looseness(values, k, rng) < 0.7 / k**2 for k in range(2, min(most, 12) + 1)):
                return True
    return False


def _looseness(rows: np.ndarray, k: int, rng: np.random.Generator) -> float:
    """The share of the variance that k-means leaves; NaN if there is none."""
    rows = np.ascontiguousarray(rows)
    return quick_centers(rows, k, rng)[1] / (rows.var(axis=0).sum() or math.nan)


def _leading(x: Attributes, rng: np.random.Generator) -> np.ndarray:
    rows = Reduction.of(x, rng, 2 * max(_PROBES)).apply(x)
    return Principal.of(rows, max(_PROBES)).apply(rows)


def _shuffled(x: Attributes, rng: np.random.Generator) -> sp.csr_array:
    n, by_column = x.shape[0], sp.csc_array(x, copy=True)
    for column in np.flatnonzero(counts := np.diff(by_column.indptr)):
        start, end = by_column.indptr[column : column + 2]
        by_column.indices[start:end] = rng.choice(n, counts[column], replace=False)
    return by_column.tocsr()


def agreement(h: np.ndarray, links: sp.csr_array, team: Team) -> float:
    """The mean cosine between the centered rows at the ends of a link."""
    return _mean_product(_centered(h, team), links, team)


def _centered(h: np.ndarray, team: Team) -> np.ndarray:
    return normalize(h - mean(h, team), copy=False)


def _mean_product(rows: np.ndarray, links: sp.csr_array, team: Team) -> float:
    sums = ops_for(team).spmm(symmetric(links), torch.from_numpy(rows)).numpy()
    products = np.einsum("ij,ij->i", rows, sums).sum(dtype=np.float64)
    return team.sum(float(products)) / (team.sum(float(links.data.sum())) or 1)


def link_strength(
    h: np.ndarray, links: sp.csr_array, rng: np.random.Generator, team: Team
) -> float:
    """How much a node's links say about the cluster that its attributes alone would give it."""
    degree = team.sum(links.nnz) / links.shape[1]
    return max(_strength(links, _quick_clusters(h, k, rng, team), degree, team) for k in _PROBES)


def _strength(links: sp.csr_array, clusters: np.ndarray, degree: float, team: Team) -> float:
    """Newman's assortativity, less its error, times the root of the mean degree.

    Many weak links say as much as a few strong ones. In a block model, links alone begin to reveal
    the blocks where this product passes 1 (the Kesten-Stigum threshold).
    """
    if not team.sum(links.nnz):
        return 0.0
    volumes, inside = cluster_weights(links, clusters, team)
    chance = np.square(volumes).sum()
    error = _spread(links, team) * math.sqrt(max(chance * (1 - chance), 0))
    excess = inside.sum() - chance - _ERRORS * error
    return max(0.0, float(excess / max(1 - chance, 1e-6))) * math.sqrt(degree)


def _spread(links: sp.csr_array, team: Team) -> float:
    """The standard error of a weighted mean over the links, of values whose deviation is 1."""
    total, squares = team.sum(np.array([links.data.sum(), np.einsum("i,i", *[links.data] * 2)]))
    return math.sqrt(2 * squares) / float(total)


class Communities(NamedTuple):
    strength: float  # on links that were held out
    clusters: np.ndarray

    @staticmethod
    def of(
        links: sp.csr_array, n_clusters: int, rng: np.random.Generator, team: Team
    ) -> "Communities":
        """Cluster by most of the links alone, and see how well the rest keep to those clusters."""
        # The product of its ends' odd keys decides for a link, alike in both of their rows.
        keys = rng.integers(2**32, size=links.shape[1], dtype=np.uint32) | np.uint32(1)
        draws = by_entry(links, keys[team.span(links.shape[0])]) * keys[links.indices]
        is_held = draws < _HELD_OUT * 2**32
        probes = sorted({*_PROBES, min(n_clusters, 2 * max(_PROBES))})
        coordinates = spectral_coordinates(filtered(links, ~is_held), max(probes), rng, team)
        found = team.agreed({k: _quick_clusters(unit(coordinates[:, :k]), k, rng) for k in probes})
        held, degree = filtered(links, is_held), team.sum(links.nnz) / links.shape[1]
        strength = max(_strength(held, clusters, degree, team) for clusters in found.values())
        return Communities(strength, found[min(n_clusters, max(probes))])

    def explain(self, h: np.ndarray, links: sp.csr_array, team: Team) -> bool:
        """Whether they account for half of the agreement, so that the attributes add little."""
        u, sizes, own = _centered(h, team), np.bincount(self.clusters), team.span(len(h))
        places = self.clusters[own], np.arange(len(u))
        members = sp.csr_array((np.ones(len(u), np.float32), places), (len(sizes), len(u)))
        means = (team.sum(members @ u) / sizes.clip(min=1)[:, None]).astype(np.float32)
        error = np.linalg.norm(team.sum(u.T @ u) / len(self.clusters)) * _spread(links, team)
        found = _mean_product(u, links, team) - _ERRORS * error
        return bool(2 * _mean_product(means[self.clusters[own]], links, team) >= found)
