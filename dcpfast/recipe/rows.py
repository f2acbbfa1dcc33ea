"""Small operations on the rows of a dense array, which several steps share."""

from typing import NamedTuple

import numpy as np
import torch
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms


def unit(rows: np.ndarray) -> np.ndarray:
    """Zero rows stay zero."""
    return normalize(rows)


def sample(n: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most `most` of the numbers below n, in order."""
    return np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))


def seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def nearest(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return (np.square(centers).sum(axis=1) / 2 - product(rows, centers.T)).argmin(axis=1)


def product(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """By torch: numpy's threads would spin against torch's after each product."""
    return (torch.from_numpy(a) @ torch.from_numpy(b.astype(a.dtype, copy=False))).numpy()


def mean(rows: np.ndarray) -> np.ndarray:
    return rows.mean(axis=0, dtype=np.float64).astype(rows.dtype)


def viewpoint(rows: np.ndarray) -> np.ndarray:
    """An origin to take directions from: the mean of the rows, weighted by their distance from it.

    The plain mean lies inside a cluster that holds most rows, which then points every way.
    """
    distances = row_norms(rows - mean(rows).astype(np.float64)) + np.finfo(np.float64).tiny
    return (distances / distances.sum() @ rows).astype(rows.dtype)


class Principal(NamedTuple):
    """Principal components, the largest first."""

    origin: np.ndarray
    axes: np.ndarray  # (columns, components)
    variances: np.ndarray

    @staticmethod
    def of(rows: np.ndarray, width: int) -> "Principal":
        origin = mean(rows)
        centered = rows - origin
        variances, axes = np.linalg.eigh(
            product(centered.T, centered).astype(np.float64) / len(rows)
        )
        axes = np.ascontiguousarray(axes[:, ::-1][:, :width], rows.dtype)
        return Principal(origin, axes, variances[::-1][:width].clip(min=0))

    def apply(self, rows: np.ndarray) -> np.ndarray:
        return product(rows - self.origin, self.axes)
