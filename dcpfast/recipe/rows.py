"""Small operations on the rows of a dense array, which several steps share."""

from typing import Any, NamedTuple

import numpy as np
import torch
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import row_norms

from dcpfast.mapped import row_blocks, taken
from dcpfast.team import ALONE, Team


def unit(rows: np.ndarray) -> np.ndarray:
    """Zero rows stay zero."""
    return normalize(rows)


def sample(n: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most `most` of the numbers below n, in order."""
    return np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))


def own_sample(x: Any, most: int, rng: np.random.Generator, team: Team) -> Any:
    """Return a copy of this rank's part of a sample of all ranks' rows."""
    return taken(x, team.held(sample(team.sum(x.shape[0]), most, rng), x.shape[0]))


def seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def nearest(rows: np.ndarray, centers: np.ndarray) -> np.ndarray:
    return (np.square(centers).sum(axis=1) / 2 - product(rows, centers.T)).argmin(axis=1)


def product(a: Any, b: np.ndarray) -> np.ndarray:
    """By torch, if both are dense: numpy's threads would spin against torch's afterwards."""
    if not isinstance(a, np.ndarray):
        return a @ b
    return (torch.from_numpy(a) @ torch.from_numpy(b.astype(a.dtype, copy=False))).numpy()


def mean(rows: np.ndarray, team: Team = ALONE) -> np.ndarray:
    return (team.sum(rows.sum(axis=0, dtype=np.float64)) / team.sum(len(rows))).astype(rows.dtype)


def viewpoint(rows: np.ndarray, team: Team = ALONE) -> np.ndarray:
    """An origin to take directions from: the mean of the rows, weighted by their distance from it.

    The plain mean lies inside a cluster that holds most rows, which then points every way.
    """
    center, sums, total = mean(rows, team).astype(np.float64), np.zeros(rows.shape[1]), 0.0
    for run in row_blocks(rows):
        gaps = rows[run] - center
        distances = row_norms(gaps)
        sums, total = sums + product(distances, gaps), total + distances.sum()
    return (center + team.sum(sums) / (team.sum(total) or 1)).astype(rows.dtype)


class Principal(NamedTuple):
    """Principal components, the largest first."""

    origin: np.ndarray
    axes: np.ndarray  # (columns, components)
    variances: np.ndarray

    @staticmethod
    def of(rows: np.ndarray, width: int, team: Team = ALONE) -> "Principal":
        origin, scatter = mean(rows, team), np.zeros((rows.shape[1],) * 2)
        for run in row_blocks(rows):
            centered = rows[run] - origin
            scatter += product(centered.T, centered)
        covariance = torch.from_numpy(team.sum(scatter) / team.sum(len(rows)))
        variances, axes = team.agreed([part.numpy() for part in torch.linalg.eigh(covariance)])
        axes = np.ascontiguousarray(axes[:, ::-1][:, :width], rows.dtype)
        return Principal(origin, axes, variances[::-1][:width].clip(min=0))

    def apply(self, rows: np.ndarray) -> np.ndarray:
        out = np.empty((len(rows), self.axes.shape[1]), np.result_type(rows, self.origin))
        for run in row_blocks(rows):
            out[run] = product(rows[run] - self.origin, self.axes)
        return out
