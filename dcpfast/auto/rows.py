"""Small operations on the rows of a dense tensor, which several steps share."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import argmax, blocks, to_device, to_host
from dcpfast.core.mapped import taken


def unit(rows: Tensor, out: Tensor | None = None) -> Tensor:
    """Rows that are zero, or rounding errors, stay as they are."""
    lengths = vector_norm(rows, dim=1, keepdim=True)
    lengths.masked_fill_(lengths < 10 * torch.finfo(rows.dtype).eps, 1)
    return torch.div(rows, lengths, out=out)


def sample(n: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most `most` of the numbers below n, in order."""
    return np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))


def own_sample(x: Any, most: int, rng: np.random.Generator, comm: Communicator) -> Any:
    """Return a copy of this rank's part of a sample of all ranks' rows."""
    return taken(x, comm.local_rows(sample(comm.all_reduce(x.shape[0]), most, rng), x.shape[0]))


def seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def nearest(rows: Tensor, centers: Tensor) -> np.ndarray:
    return argmax(torch.addmm(centers.square().sum(dim=1) / -2, rows, centers.T), dim=1)


def mean(rows: Tensor, comm: Communicator = SINGLE_PROCESS) -> Tensor:
    sums = rows.new_zeros(rows.shape[1], dtype=torch.float64)
    for run in blocks(rows):
        sums += rows[run].sum(dim=0, dtype=torch.float64)
    return (comm.all_reduce(sums) / comm.all_reduce(len(rows))).to(rows.dtype)


def robust_mean(rows: Tensor, comm: Communicator = SINGLE_PROCESS) -> Tensor:
    """An origin to take directions from: the mean of the rows, weighted by their distance from it.

    The plain mean lies inside a cluster that holds most rows, which then points every way.
    """
    center = mean(rows, comm).double()
    sums, total = torch.zeros_like(center), 0.0
    for run in blocks(rows):
        gaps = rows[run] - center
        distances = vector_norm(gaps, dim=1)
        sums, total = sums + distances @ gaps, total + float(distances.sum())
    return (center + comm.all_reduce(sums) / (comm.all_reduce(total) or 1)).to(rows.dtype)


class PCA(NamedTuple):
    """Principal components, the largest first. Like all that is fitted, they stay on the host."""

    origin: np.ndarray
    axes: np.ndarray  # (columns, components)
    variances: np.ndarray

    @staticmethod
    def of(rows: Tensor, width: int, comm: Communicator = SINGLE_PROCESS) -> "PCA":
        origin = mean(rows, comm)
        scatter = rows.new_zeros(len(origin), len(origin), dtype=torch.float64)
        for run in blocks(rows):
            centered = rows[run] - origin
            scatter += centered.T @ centered
        covariance = comm.all_reduce(scatter.cpu()) / comm.all_reduce(len(rows))
        variances, axes = comm.broadcast([part.flip(-1) for part in torch.linalg.eigh(covariance)])
        axes = axes[:, :width].to(rows.dtype).contiguous()
        return PCA(*map(to_host, (origin, axes, variances[:width].clamp(min=0))))

    def apply(self, rows: Tensor) -> Tensor:
        origin = to_device(self.origin, rows.device)
        axes = to_device(self.axes, rows.device).to(torch.result_type(rows, origin))
        out = axes.new_empty(len(rows), axes.shape[1])
        for run in blocks(rows):
            torch.mm(rows[run] - origin, axes, out=out[run])
        return out
