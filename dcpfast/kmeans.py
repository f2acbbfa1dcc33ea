"""The k-means start: many runs on a sample, and the best of them on all rows."""

import math
import warnings
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import ThreadpoolController
from torch import Tensor

_FIRST_ROWS, _FIRST_ROWS_PER_CLUSTER = 4096, 200  # the first sample has the larger of these
_GROWTH = 4  # each round has this many times the rows of the last, and this many times fewer runs
_MOST_STEPS, _FEWEST_STEPS = 400, 5  # in between, the rounds' steps shrink as their rows grow


class _Sample(NamedTuple):
    rows: np.ndarray
    weights: np.ndarray  # how many rows of the whole each stands for


def kmeans(points: Tensor, n_clusters: int, n_init: int, seed: int) -> Tensor:
    """Return the (K, d) centers of the best of `n_init` runs on the (N >= K, d) points.

    The runs share out the threads, and each takes one: scikit-learn adds up its threads' sums in
    the order they finish. So the result depends on the seed, and not on the number of threads.

    Cost:
        O(N K d) time. Only the last round visits all rows, with a bounded number of steps.
    """
    x, origin, unit = _standardized(points)
    sampling, *seeding = np.random.default_rng(seed).spawn(1 + n_init)
    first_rows = max(_FIRST_ROWS, _FIRST_ROWS_PER_CLUSTER * n_clusters)
    one_thread = partial(_libraries().limit, limits=1)
    threads = min(n_init, torch.get_num_threads())
    with (
        warnings.catch_warnings(),
        one_thread(user_api="blas"),  # holds for the process, while OpenMP's limit is per thread
        ThreadPoolExecutor(threads, initializer=partial(one_thread, user_api="openmp")) as pool,
    ):
        warnings.simplefilter("ignore", ConvergenceWarning)  # estimators report empty clusters
        centers: list[np.ndarray] = []
        for sample in _samples(x, first_rows, sampling):
            centers = centers or list(pool.map(partial(_seeds, sample, n_clusters), seeding))
            steps = max(_FEWEST_STEPS, _MOST_STEPS * first_rows // len(sample.rows))
            runs = list(pool.map(partial(_lloyd, sample, steps), centers))
            runs.sort(key=lambda run: run.inertia_)
            centers = [run.cluster_centers_ for run in runs[: math.ceil(len(runs) / _GROWTH)]]
    return torch.from_numpy(origin + unit * centers[0].astype(np.float64)).to(points)


@cache
def _libraries() -> ThreadpoolController:
    return ThreadpoolController()


def _standardized(points: Tensor) -> tuple[np.ndarray, np.ndarray, float]:
    """Return x, origin and unit, with points = origin + unit * x and x within [-1, 1].

    Squared distances then neither cancel, overflow nor vanish.
    """
    given = points.detach().cpu().numpy()
    origin = given.mean(axis=0, dtype=np.float64).astype(given.dtype)
    x = np.subtract(given, origin, order="C")
    unit = float(max(x.max(), -x.min())) or 1.0
    x /= unit
    return x, origin, unit


def _samples(x: np.ndarray, size: int, rng: np.random.Generator) -> Iterator[_Sample]:
    """Yield ever larger samples, from about `size` rows on, and then all rows.

    Half of a row's chance goes by its squared distance from the mean, so that a small, remote
    cluster is not missed. Its weight makes up for its chance, which leaves the inertia unbiased.
    """
    if 2 * size <= len(x):
        squares = np.einsum("ij,ij->i", x, x).astype(np.float64) + np.finfo(np.float32).tiny
        shares = (1 / len(x) + squares / squares.sum()) / 2
        draws = rng.random(len(x))
        while 2 * size <= len(x):
            chances = np.minimum(size * shares, 1)
            taken = draws < chances
            yield _Sample(x[taken], (1 / chances[taken]).astype(x.dtype))
            size *= _GROWTH
    yield _Sample(x, np.ones(len(x), x.dtype))


def _seeds(sample: _Sample, n_clusters: int, rng: np.random.Generator) -> np.ndarray:
    """Greedy k-means++. scikit-learn's converts all rows anew for each center, at length."""
    x, weights = sample
    columns, squares = np.ascontiguousarray(x.T), np.einsum("ij,ij->i", x, x)
    nearest = np.full_like(squares, np.inf)  # each row's squared distance to the centers so far
    chosen: list[int] = []
    for _ in range(n_clusters):
        odds = np.cumsum(weights * nearest if chosen else weights, dtype=np.float64)
        n_trials = 2 + int(math.log(n_clusters)) if chosen else 1
        trials = np.searchsorted(odds, rng.random(n_trials) * odds[-1])
        distances = (-2 * x[trials]) @ columns
        distances += squares
        distances += squares[trials, None]
        np.minimum(distances, nearest, out=distances)
        best = np.argmin(distances @ weights)
        chosen.append(trials[best])
        nearest = np.maximum(distances[best], 0)
    return x[chosen]


def _lloyd(sample: _Sample, steps: int, centers: np.ndarray) -> KMeans:
    model = KMeans(len(centers), init=centers, n_init=1, max_iter=steps)
    return model.fit(sample.rows, sample_weight=sample.weights)
