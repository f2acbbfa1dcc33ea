"""Small operations on the rows of a dense tensor, which several steps share."""

import math

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from dcpfast.auto.settings import Settings
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import blocks, to_host
from dcpfast.core.sampling import gather_sample, sample
from dcpfast.ops._distances import nearest_centers
from dcpfast.preprocessing.pca import column_means
from dcpfast.training.kmeans import draw_seed, kmeans_runs, lloyd

_ROWS_PER_CENTER, _LLOYD_STEPS = 16, 4
_ROUNDS = (0.25, 0.5, 0.75, 0.9, 0.97, 1)  # the share of the seeds that is drawn after each


def unit(rows: Tensor, out: Tensor | None = None) -> Tensor:
    """Rows that are zero, or rounding errors, stay as they are."""
    lengths = vector_norm(rows, dim=1, keepdim=True)
    lengths.masked_fill_(lengths < 10 * torch.finfo(rows.dtype).eps, 1)
    return torch.div(rows, lengths, out=out)


def nearest(rows: Tensor, centers: Tensor) -> np.ndarray:
    return squared_gaps(rows, centers)[0]


def squared_gaps(rows: Tensor, centers: Tensor) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's nearest center, and its squared distance from it."""
    found, squares = nearest_centers(rows, centers)
    return to_host(found.long()), to_host(squares)


def covering_centers(
    rows: Tensor, count: int, rng: np.random.Generator, comm: Communicator
) -> np.ndarray:
    """Return at most `count` centers that leave no group of rows far from all, however rare.

    Most come from a sample. The rest come from the rows that are farthest from those.
    """
    n = comm.total_rows(len(rows))
    if n <= (most := _ROWS_PER_CENTER * count):
        return to_host(comm.broadcast(_scattered(comm.all_gather(rows), count, rng)))
    spare = count // 8
    centers = comm.broadcast(_scattered(gather_sample(rows, most, rng, comm), count - spare, rng))
    if spare:
        squares = comm.all_gather(squared_gaps(rows, centers)[1])
        farthest = np.sort(np.argpartition(-squares, most // 8)[: most // 8])
        more = _scattered(comm.gather_rows(rows, farthest), spare, rng)
        centers = comm.broadcast(torch.cat([centers, more]))
    return to_host(centers)


def _scattered(rows: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """A short k-means, whose seeds are drawn many at a time by their squared distances."""
    squares, seeds, n_seeds = np.ones(len(rows)), [], 0
    for share in _ROUNDS:
        waits = rng.exponential(size=len(rows)) / squares.clip(min=1e-30)
        drawn = waits.argsort()[
            : min(math.ceil(share * count) - n_seeds, squares.astype(bool).sum())
        ]
        if len(drawn):
            seeds.append(rows[np.sort(drawn)])
            gaps = squared_gaps(rows, seeds[-1])[1]
            squares, n_seeds = np.minimum(squares, gaps) if n_seeds else gaps, n_seeds + len(drawn)
            squares[drawn] = 0
    return lloyd(rows, torch.cat(seeds)[None], _LLOYD_STEPS)[0]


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
    inertias = to_host(torch.stack([nearest_centers(some, run)[1].sum() for run in runs]))
    return runs[int(inertias.argmin())], float(inertias.min()) / len(some)
