"""Brings attributes of any kind and scale to a few dense columns."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import euclidean_distances
from sklearn.utils.extmath import randomized_svd

from dcpfast.graph import Attributes
from dcpfast.recipe.rows import Principal, sample, seed, unit, viewpoint

WIDTH = 128
_SPARSE_BELOW = 0.5  # the share of non-zeros under which attributes are taken as counts of words
_FITTED_ROWS = 50_000
_FEW_DIRECTIONS, _MOST_VARIANCE = 16, 0.99
_LANDMARKS = 256


def is_sparse(x: Attributes) -> bool:
    return not isinstance(x, np.ndarray) or int(np.count_nonzero(x)) < _SPARSE_BELOW * x.size


class Reduction(NamedTuple):
    """A truncated SVD: of tf-idf for sparse attributes, and of centered values for dense ones."""

    columns: np.ndarray  # those that are not constant
    scales: np.ndarray
    origin: np.ndarray | None  # None for sparse attributes
    bounds: np.ndarray | None  # (2, columns), for dense ones
    axes: np.ndarray

    @staticmethod
    def of(x: Attributes, rng: np.random.Generator, width: int = WIDTH) -> "Reduction":
        x = x[sample(x.shape[0], _FITTED_ROWS, rng)]
        no_axes = np.zeros((0, 1), np.float32)
        if is_sparse(x):
            columns, counts = np.unique(sp.csr_array(x).indices, return_counts=True)
            if counts.max(initial=0) < 2:  # such as an identity matrix, which relates no two rows
                columns, counts = columns[:0], counts[:0]
            scales = 1 + np.log((1 + x.shape[0]) / (1 + counts))
            scaling = Reduction(columns, scales, None, None, no_axes)
        else:
            columns = np.flatnonzero(x.min(axis=0) < x.max(axis=0))
            bounds = _bounds(x[:, columns])
            kept = x[:, columns].clip(*bounds)
            origin = viewpoint(kept).astype(np.float32)
            scale = 1 / np.abs(kept - origin).max(initial=1e-300)
            scaling = Reduction(columns, np.asarray(scale), origin, bounds, no_axes)
        if not len(columns):
            return scaling
        width = min(width, x.shape[0], len(columns))
        _, _, axes = randomized_svd(scaling._scaled(x), width, n_iter=4, random_state=seed(rng))
        return scaling._replace(axes=np.ascontiguousarray(axes.T))

    def apply(self, x: Attributes) -> np.ndarray:
        """Return float32 rows. Those of sparse attributes have unit length."""
        if not len(self.columns):
            return np.zeros((x.shape[0], 1), np.float32)
        starts = range(0, x.shape[0], _FITTED_ROWS)
        rows = np.vstack([self._scaled(x[at : at + _FITTED_ROWS]) @ self.axes for at in starts])
        return unit(rows) if self.origin is None else rows

    def _scaled(self, x: Attributes) -> Attributes:
        if self.origin is not None and self.bounds is not None:
            x = x if isinstance(x, np.ndarray) else x.toarray()
            centered = x[:, self.columns].clip(*self.bounds) - self.origin
            return (centered * self.scales).astype(np.float32)
        x = sp.csr_array(x)[:, self.columns].astype(np.float64)
        x.data = np.sign(x.data) * np.sqrt(np.abs(x.data)) * self.scales[x.indices]
        return unit(x).astype(np.float32)


def _bounds(x: np.ndarray) -> np.ndarray:
    """Limits far beyond nearly all values, so that one wild cell cannot take all the variance."""
    usual = np.quantile(x[:: 1 + len(x) // 5000], [0.01, 0.99], axis=0, method="nearest")
    low, high = usual.astype(np.float64)
    margin = 3 * (high - low).max(initial=0) or np.inf
    return np.stack([low - margin, high + margin])


class Lift(NamedTuple):
    """Kernel principal components, from Gaussian bumps on a sample of rows.

    Later steps see a row's direction alone. That loses little among many directions, but in a plane
    it would merge all clusters that lie on one ray.
    """

    landmarks: np.ndarray
    bandwidth: float
    components: Principal

    @staticmethod
    def if_needed(rows: np.ndarray, rng: np.random.Generator) -> "Lift | None":
        rows = rows[sample(len(rows), _FITTED_ROWS, rng)]
        variances = Principal.of(rows, WIDTH).variances
        if variances[: _FEW_DIRECTIONS - 1].sum() <= _MOST_VARIANCE * variances.sum():
            return None
        landmarks = rows[sample(len(rows), _LANDMARKS, rng)].astype(np.float64)
        bandwidth = 2 * float(variances.sum())  # the mean squared distance between two rows
        bumps = _bumps(rows, landmarks, bandwidth)
        _, axes, spreads = Principal.of(bumps, WIDTH)
        # The bumps' principal components have the squares of the kernel's own variances.
        roots = np.maximum(spreads, max(1e-8 * spreads[0], 1e-30)) ** 0.25
        return Lift(
            landmarks, bandwidth, Principal(viewpoint(bumps), axes / roots, np.sqrt(spreads))
        )

    def apply(self, rows: np.ndarray) -> np.ndarray:
        blocks = np.array_split(rows, 1 + len(rows) // _FITTED_ROWS)
        lifted = (self.components.apply(_bumps(b, self.landmarks, self.bandwidth)) for b in blocks)
        return np.vstack([block.astype(np.float32) for block in lifted])


def _bumps(rows: np.ndarray, landmarks: np.ndarray, bandwidth: float) -> np.ndarray:
    return np.exp(-euclidean_distances(rows, landmarks, squared=True) / bandwidth)
