"""The k-means start: many runs at once on a sample, and the best of them on all rows."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import pad

from dcpfast.ops._distances import distance_factors, move_centers, nearest_centers

_FIRST_ROWS, _FIRST_ROWS_PER_CLUSTER = 4096, 200  # the first sample has the larger of these
_GROWTH = 4  # a round has this many times the rows of the last, and as many times fewer runs
_MOST_STEPS, _FEWEST_STEPS = 400, 5  # in between, a round's steps shrink as its rows grow
_TOLERANCE = 1e-4  # a run ends once its centers' squared moves are this share of the variance


class _Sample(NamedTuple):
    rows: Tensor  # (n, d + 2): x, 1, |x|^2
    weights: Tensor  # (n,): how many rows of the whole each stands for


def draw_seed(rng: np.random.Generator) -> int:
    return int(rng.integers(2**31))


def kmeans(points: Tensor, n_clusters: int, n_init: int, seed: int) -> Tensor:
    """Return the (K, d) centers of the best of `n_init` runs on the (N >= K, d) points.

    The runs start on a sample. Round by round the sample grows and the worse runs drop out.

    Cost:
        O(N K d) time, on the points' device. Only the last round visits all rows.
    """
    rows, origin, unit = _standardized(points.detach())
    with torch.autocast(points.device.type, enabled=False):
        centers = _best_run(rows, n_clusters, n_init, torch.Generator().manual_seed(seed))
    return (origin + unit * centers.double()).to(points)


def kmeans_runs(points: Tensor, n_clusters: int, n_runs: int, steps: int, seed: int) -> Tensor:
    """Return the (runs, K, d) centers of every run, after at most `steps` steps on all points."""
    return lloyd(points, kmeans_seeds(points, n_clusters, n_runs, seed), steps)


def kmeans_seeds(
    points: Tensor, n_clusters: int, n_runs: int, seed: int, weights: Tensor | None = None
) -> Tensor:
    """Return (runs, K, d) starts. The first k of a run's are a start for k clusters."""
    rows, origin, unit = _standardized(points)
    sample = _Sample(rows, rows.new_ones(len(rows)) if weights is None else weights)
    return origin + unit * _seeds(sample, n_runs, n_clusters, torch.Generator().manual_seed(seed))


def lloyd(points: Tensor, centers: Tensor, steps: int, weights: Tensor | None = None) -> Tensor:
    """Return where at most `steps` steps move the (runs, K, d) centers."""
    rows, origin, unit = _standardized(points)
    sample = _Sample(rows, rows.new_ones(len(rows)) if weights is None else weights)
    centers = ((centers - origin) / unit).contiguous()
    move_centers(*sample, centers, steps, _tolerance(rows))
    return origin + unit * centers


def _tolerance(rows: Tensor) -> float:
    return _TOLERANCE * rows[:, -1].mean().item() / (rows.shape[1] - 2)


def _best_run(rows: Tensor, n_clusters: int, n_init: int, rng: torch.Generator) -> Tensor:
    first_rows = max(_FIRST_ROWS, _FIRST_ROWS_PER_CLUSTER * n_clusters)
    tolerance = _tolerance(rows)
    samples = list(_samples(rows, first_rows, n_clusters, rng))
    centers = _seeds(samples[0], n_init, n_clusters, rng)
    for sample in samples:
        steps = max(_FEWEST_STEPS, _MOST_STEPS * first_rows // len(sample.rows))
        ranking = _lloyd(sample, centers, steps, tolerance).argsort(stable=True)
        centers = centers[ranking[: math.ceil(len(centers) / _GROWTH)]]
    return centers[0]


def _standardized(points: Tensor) -> tuple[Tensor, Tensor, float]:
    """Return the rows of a _Sample, origin and unit: points = origin + unit * x, with |x| <= 1.

    Squared distances then neither cancel, overflow nor vanish.
    """
    origin = points.mean(dim=0)
    rows = pad(points, (0, 2), value=1).contiguous()
    x = rows[:, :-2].sub_(origin)
    unit = max(x.amax().item(), -x.amin().item()) or 1.0
    rows[:, -1] = x.div_(unit).norm(dim=1).square()
    return rows, origin, unit


def _samples(rows: Tensor, size: int, n_clusters: int, rng: torch.Generator) -> Iterator[_Sample]:
    """Yield ever larger samples, from about `size` rows on, and then all rows.

    A row's weight makes up for its chance, which leaves the inertia unbiased.
    """
    if 2 * size <= len(rows):
        some = rows[torch.randint(len(rows), (size,), generator=rng).to(rows.device)]
        shares = _shares(rows, _seeds(_Sample(some, some.new_ones(size)), 1, n_clusters, rng)[0])
        draws = _uniform(rng, rows.device, len(rows))
        while 2 * size <= len(rows):
            chances = (size * shares).clamp(max=1)
            taken = draws < chances
            yield _Sample(rows[taken], 1 / chances[taken])
            size *= _GROWTH
    yield _Sample(rows, rows.new_ones(len(rows)))


def _shares(rows: Tensor, centers: Tensor) -> Tensor:
    """Share out the chances to be sampled, given rough centers, so that no small cluster is missed.

    A third goes evenly to the rows, a third evenly to the clusters, and a third by the squared
    distance to the nearest center.
    """
    clusters, squares = nearest_centers(rows[:, :-2], centers)
    squares.clamp_(min=torch.finfo(rows.dtype).tiny)
    by_cluster = 1 / clusters.bincount().to(rows.dtype)[clusters]
    return (1 / len(rows) + by_cluster / by_cluster.sum() + squares / squares.sum()) / 3


def _uniform(rng: torch.Generator, device: torch.device, count: int) -> Tensor:
    """Drawn on the host, so that a seed gives the same numbers on any device."""
    return torch.rand(count, generator=rng, dtype=torch.float64).to(device)


def _seeds(sample: _Sample, n_runs: int, n_clusters: int, rng: torch.Generator) -> Tensor:
    """Return (runs, K, d) centers by greedy k-means++: each is the best of a few trials."""
    rows, weights = sample
    runs = torch.arange(n_runs, device=rows.device)
    counts = [n_runs] + [n_runs * (2 + int(math.log(n_clusters)))] * (n_clusters - 1)  # of trials
    chosen: list[Tensor] = []
    factors, columns = distance_factors(rows[:, :-2]), rows.T
    nearest = rows.new_full((n_runs, len(rows)), math.inf)  # squared distances to the chosen
    for draws in _uniform(rng, rows.device, sum(counts)).split(counts):
        odds = weights * nearest if chosen else weights.expand(n_runs, -1)
        odds = odds.cumsum(dim=1, dtype=torch.float64)
        trials = torch.searchsorted(odds, draws.view(n_runs, -1) * odds[:, -1:])
        distances = (factors[trials] @ columns).clamp_(max=nearest[:, None])
        best = (distances @ weights).argmin(dim=1)
        chosen.append(trials[runs, best])
        nearest = distances[runs, best].clamp_(min=0)
    return rows[torch.stack(chosen, dim=1), :-2]


def _lloyd(sample: _Sample, centers: Tensor, steps: int, tolerance: float) -> Tensor:
    """Move the (runs, K, d) centers in place, and return each run's inertia."""
    totals = move_centers(*sample, centers, steps, tolerance)
    sums, masses, squares = totals.split([centers.shape[2], 1, 1], dim=2)
    explained = (sums * torch.where(masses > 0, sums / masses, 0)).sum(dim=2, keepdim=True)
    return (squares - explained).sum(dim=(1, 2))
