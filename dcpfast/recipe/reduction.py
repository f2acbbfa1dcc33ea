"""Brings attributes of any kind and scale to a few dense columns."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.metrics.pairwise import euclidean_distances

from dcpfast.graph import Attributes
from dcpfast.mapped import release, row_blocks, slices
from dcpfast.recipe.rows import Principal, own_sample, product, seed, unit, viewpoint
from dcpfast.recipe.svd import leading_axes
from dcpfast.team import ALONE, Team

WIDTH = 128
_SPARSE_BELOW = 0.5  # the share of non-zeros under which attributes are taken as counts of words
_FITTED_ROWS = 50_000
_FEW_DIRECTIONS, _MOST_VARIANCE = 16, 0.99
_LANDMARKS = 256
_BOUNDED_ROWS, _BOUNDED_COLUMNS = 5000, 256  # the first give the bounds, the second at a time
_BLOCK = 2**21  # dense values


def is_sparse(x: Attributes, team: Team = ALONE) -> bool:
    if not isinstance(x, np.ndarray):
        return True
    return team.sum(int(np.count_nonzero(x))) < _SPARSE_BELOW * team.sum(x.size)


class Reduction(NamedTuple):
    """A truncated SVD: of tf-idf for sparse attributes, and of centered values for dense ones."""

    columns: np.ndarray  # those that are not constant
    scales: np.ndarray
    origin: np.ndarray | None  # None for sparse attributes
    bounds: np.ndarray | None  # (2, columns), for dense ones
    axes: np.ndarray

    @staticmethod
    def of(
        x: Attributes, rng: np.random.Generator, width: int = WIDTH, team: Team = ALONE
    ) -> "Reduction":
        x = own_sample(x, _FITTED_ROWS, rng, team)
        scaling, x = _as_words(x, team) if is_sparse(x, team) else _as_measures(x, team)
        if not len(scaling.columns):
            return scaling
        width = min(width, team.sum(x.shape[0]), len(scaling.columns))
        return scaling._replace(axes=leading_axes(x, width, seed(rng), team))

    def apply(self, x: Attributes) -> np.ndarray:
        """Return float32 rows. Those of sparse attributes have unit length."""
        out = np.zeros((x.shape[0], self.axes.shape[1]), np.float32)
        is_dense = isinstance(x, np.ndarray) or self.origin is not None
        size = 1 + _BLOCK // x.shape[1] if is_dense else _FITTED_ROWS
        for run in slices(len(out) if len(self.columns) else 0, size):
            rows = product(self._scaled(x[run]), self.axes)
            out[run] = unit(rows) if self.origin is None else rows
            release(x)
        return out

    def _scaled(self, x: Attributes) -> Attributes:
        if self.origin is not None and self.bounds is not None:
            x = x if isinstance(x, np.ndarray) else x.toarray()
            x = x if len(self.columns) == x.shape[1] else x[:, self.columns]
            return ((x.clip(*self.bounds) - self.origin) * self.scales).astype(np.float32)
        x = sp.csr_array(x)[:, self.columns].astype(np.float64)
        x.data = np.sign(x.data) * np.sqrt(np.abs(x.data)) * self.scales[x.indices]
        return (unit(x) if all(x.shape) else x).astype(np.float32)


_NO_AXES = np.zeros((0, 1), np.float32)


def _as_words(x: Attributes, team: Team) -> tuple[Reduction, Attributes]:
    """Return the scaling, and x after it."""
    x = sp.csr_array(x)
    columns, counts = np.unique(x.indices, return_counts=True)
    columns, places = np.unique(team.gathered(columns.astype(np.int64)), return_inverse=True)
    counts = np.bincount(places, team.gathered(counts))
    if counts.max(initial=0) < 2:  # such as an identity matrix, which relates no two rows
        columns, counts = columns[:0], counts[:0]
    scales = 1 + np.log((1 + team.sum(x.shape[0])) / (1 + counts))
    scaling = Reduction(columns, scales, None, None, _NO_AXES)
    return scaling, scaling._scaled(x)


def _as_measures(x: np.ndarray, team: Team) -> tuple[Reduction, Attributes]:
    """The same for dense attributes, which it overwrites."""
    high = team.max(x.max(axis=0, initial=-np.inf))
    low = -team.max(-x.min(axis=0, initial=np.inf))
    columns = np.flatnonzero(low < high)
    x = x if len(columns) == x.shape[1] else x[:, columns]
    bounds = _bounds(x, team)
    origin = viewpoint(x.clip(*bounds, out=x), team).astype(np.float32)
    reach = np.abs(np.stack([low, high])[:, columns].clip(*bounds) - origin).max(initial=1e-300)
    for run in row_blocks(x):
        x[run] = (x[run].astype(np.float64) - origin) * (1 / reach)
    return Reduction(columns, np.asarray(1 / reach), origin, bounds, _NO_AXES), x


def _bounds(x: np.ndarray, team: Team) -> np.ndarray:
    """Limits far beyond nearly all values, so that one wild cell cannot take all the variance."""
    n, usual = team.sum(len(x)), np.zeros((2, x.shape[1]))
    for band in slices(x.shape[1], _BOUNDED_COLUMNS):
        some = team.picked(x[:, band], np.arange(0, n, 1 + n // _BOUNDED_ROWS))
        usual[:, band] = np.quantile(some, [0.01, 0.99], axis=0, method="nearest")
    low, high = usual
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
    def if_needed(rows: np.ndarray, rng: np.random.Generator, team: Team) -> "Lift | None":
        rows = own_sample(rows, _FITTED_ROWS, rng, team)
        variances = Principal.of(rows, WIDTH, team).variances
        if variances[: _FEW_DIRECTIONS - 1].sum() <= _MOST_VARIANCE * variances.sum():
            return None
        landmarks = team.gathered(own_sample(rows, _LANDMARKS, rng, team)).astype(np.float64)
        bandwidth = 2 * float(variances.sum())  # the mean squared distance between two rows
        bumps = _bumps(rows, landmarks, bandwidth)
        _, axes, spreads = Principal.of(bumps, WIDTH, team)
        # A sign that rounding decides would give other ranks' networks other inputs.
        axes *= np.where(axes.max(axis=0) < -axes.min(axis=0), -1, 1)
        # The bumps' principal components have the squares of the kernel's own variances.
        roots = np.maximum(spreads, max(1e-8 * spreads[0], 1e-30)) ** 0.25
        return Lift(
            landmarks, bandwidth, Principal(viewpoint(bumps, team), axes / roots, np.sqrt(spreads))
        )

    def apply(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), self.components.axes.shape[1]), np.float32)
        for run in slices(len(rows), _BLOCK // _LANDMARKS):
            out[run] = self.components.apply(_bumps(rows[run], self.landmarks, self.bandwidth))
        return out


def _bumps(rows: np.ndarray, landmarks: np.ndarray, bandwidth: float) -> np.ndarray:
    if not len(rows):  # a rank's part of a sample
        return np.zeros((0, len(landmarks)))
    return np.exp(-euclidean_distances(rows, landmarks, squared=True) / bandwidth)
