"""Small operations on the rows of a dense tensor, which several steps share."""

from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from dcpfast.auto.settings import Settings
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import argmax, blocks, to_host
from dcpfast.preprocessing.pca import column_means
from dcpfast.training.kmeans import draw_seed, kmeans_runs


def unit(rows: Tensor, out: Tensor | None = None) -> Tensor:
    """Rows that are zero, or rounding errors, stay as they are."""
    lengths = vector_norm(rows, dim=1, keepdim=True)
    lengths.masked_fill_(lengths < 10 * torch.finfo(rows.dtype).eps, 1)
    return torch.div(rows, lengths, out=out)


def sample(n: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most `most` of the numbers below n, in order."""
    return np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))


def gather_sample(x: Any, most: int, rng: np.random.Generator, comm: Communicator) -> Any:
    """Give every rank a copy of the same sample of all ranks' rows."""
    return comm.gather_rows(x, sample(comm.total_rows(x.shape[0]), most, rng))


def nearest(rows: Tensor, centers: Tensor) -> np.ndarray:
    return argmax(torch.addmm(centers.square().sum(dim=1) / -2, rows, centers.T), dim=1)


def robust_mean(rows: Tensor) -> Tensor:
    """An origin to take directions from: the mean of the rows, weighted by their distance from it.

    The plain mean lies inside a cluster that holds most rows, which then points every way.
    """
    center = column_means(rows, SINGLE_PROCESS).double()
    sums, total = torch.zeros_like(center), 0.0
    for run in blocks(rows):
        gaps = rows[run] - center
        distances = vector_norm(gaps, dim=1)
        sums, total = sums + distances @ gaps, total + float(distances.sum())
    return (center + sums / (total or 1)).to(rows.dtype)


def quick_centers(
    rows: Tensor, k: int, rng: np.random.Generator, settings: Settings
) -> tuple[Tensor, float]:
    """Return the centers of a short k-means on a sample of rows, and their inertia per row."""
    some = rows[sample(len(rows), settings.probe_rows, rng)]
    runs = kmeans_runs(some, k, settings.probe_runs, settings.kmeans_steps, draw_seed(rng))
    scores = torch.matmul(some, runs.mT).sub_(runs.square().sum(dim=2)[:, None] / 2)
    gaps = runs.take_along_dim(scores.argmax(dim=2, keepdim=True), dim=1).sub_(some)
    inertias = to_host(gaps.square_().sum(dim=(1, 2)))
    return runs[int(inertias.argmin())], float(inertias.min()) / len(some)
