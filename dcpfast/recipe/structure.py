"""Measures, without labels, whether attributes or links hold clusters, and whether they agree."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast.graph import Attributes
from dcpfast.kmeans import kmeans_runs
from dcpfast.recipe.reduction import Reduction, is_sparse
from dcpfast.recipe.rows import Principal, mean, nearest, sample, seed, unit
from dcpfast.recipe.spectral import spectral_coordinates

_PROBES = (2, 4, 8, 16)  # the numbers of clusters that each measure tries
_ROWS, _RUNS, _STEPS = 3000, 3, 30
_ERRORS = 2.5  # a measure counts only beyond this many standard errors
_HELD_OUT = 0.1
_ROUNDING = 1e-4  # in a share of the variance
_SHUFFLES, _COLUMNS = 3, 4
_TIGHTER = 0.96  # than a null, in k-means inertia


def quick_centers(rows: np.ndarray, k: int, rng: np.random.Generator) -> tuple[np.ndarray, float]:
    """Return the centers of a short k-means on a sample of rows, and their inertia per row."""
    some = rows[sample(len(rows), _ROWS, rng)]
    runs = kmeans_runs(torch.from_numpy(some), k, _RUNS, _STEPS, seed(rng)).numpy()
    inertias = [np.square(some - centers[nearest(some, centers)]).sum() for centers in runs]
    return runs[np.argmin(inertias)], float(min(inertias)) / len(some)


def _quick_clusters(rows: np.ndarray, k: int, rng: np.random.Generator) -> np.ndarray:
    return nearest(rows, quick_centers(rows, min(k, len(rows)), rng)[0])


def columns_form_clusters(x: Attributes, rng: np.random.Generator) -> bool:
    """Whether k-means packs the leading components tighter than it packs data without clusters.

    Such data has each column shuffled alone. For dense attributes, a Gaussian and a box with the
    same variances must be beaten too, since columns can be related without having clusters.
    """
    x = x[sample(x.shape[0], _ROWS, rng)]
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


def a_column_has_gaps(x: Attributes, rng: np.random.Generator) -> bool:
    """Whether a dense column that varies much is packed tighter than an even spread can be.

    Shuffling keeps such clusters, so `columns_form_clusters` misses them.
    """
    x = x[sample(x.shape[0], _ROWS, rng)]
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


def agreement(h: np.ndarray, links: sp.csr_array) -> float:
    """The mean cosine between the centered rows at the ends of a link."""
    return _mean_product(unit(h - mean(h)), links)


def _mean_product(rows: np.ndarray, links: sp.csr_array) -> float:
    products = np.einsum("ij,ij->i", rows, links.astype(np.float32) @ rows)
    return float(products.sum(dtype=np.float64) / (links.sum() or 1))


def link_strength(h: np.ndarray, links: sp.csr_array, rng: np.random.Generator) -> float:
    """How much a node's links say about the cluster that its attributes alone would give it."""
    degree = links.nnz / len(h)
    return max(_strength(links, _quick_clusters(h, k, rng), degree) for k in _PROBES)


def _strength(links: sp.csr_array, clusters: np.ndarray, degree: float) -> float:
    """Newman's assortativity, less its error, times the root of the mean degree.

    Many weak links say as much as a few strong ones. In a block model, links alone begin to reveal
    the blocks where this product passes 1 (the Kesten-Stigum threshold).
    """
    if not links.nnz:
        return 0.0
    listed = links.tocoo()
    shares, sources = listed.data / listed.data.sum(), clusters[listed.row]
    chance = np.square(np.bincount(sources, shares)).sum()
    error = math.sqrt(2 * np.square(shares).sum() * max(chance * (1 - chance), 0))
    excess = shares[sources == clusters[listed.col]].sum() - chance - _ERRORS * error
    return max(0.0, float(excess / max(1 - chance, 1e-6))) * math.sqrt(degree)


class Communities(NamedTuple):
    strength: float  # on links that were held out
    clusters: np.ndarray

    @staticmethod
    def of(links: sp.csr_array, n_clusters: int, rng: np.random.Generator) -> "Communities":
        """Cluster by most of the links alone, and see how well the rest keep to those clusters."""
        upper = sp.triu(links, format="csr")
        held = upper.copy()
        held.data[rng.random(held.nnz) >= _HELD_OUT] = 0
        held.eliminate_zeros()
        kept = upper - held
        probes = sorted({*_PROBES, min(n_clusters, 2 * max(_PROBES))})
        coordinates = spectral_coordinates(kept + kept.T, max(probes), rng)
        found = {k: _quick_clusters(unit(coordinates[:, :k]), k, rng) for k in probes}
        degree = links.nnz / links.shape[0]
        strength = max(_strength(held + held.T, clusters, degree) for clusters in found.values())
        return Communities(strength, found[min(n_clusters, max(probes))])

    def explain(self, h: np.ndarray, links: sp.csr_array) -> bool:
        """Whether they account for half of the agreement, so that the attributes add little."""
        u, n = unit(h - mean(h)), len(h)
        members = sp.csr_array((np.ones(n, np.float32), (self.clusters, np.arange(n))))
        means = members @ u / members.sum(axis=1).clip(min=1)[:, None]
        error = np.linalg.norm(u.T @ u / n) * math.sqrt(2 * (links**2).sum()) / links.sum()
        found = _mean_product(u, links) - _ERRORS * error
        return bool(2 * _mean_product(means[self.clusters], links) >= found)
