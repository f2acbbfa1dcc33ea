"""What comes before training, against scikit-learn; and the command's start-up."""

import subprocess
import sys
from time import perf_counter

import numpy as np
import pytest
import torch
from sklearn.cluster import KMeans
from sklearn.neighbors import NearestNeighbors

from dcpfast.io.read import read_dataset
from dcpfast.preprocessing.neighbors import nearest_neighbors
from dcpfast.training.kmeans import kmeans
from tests.support import public_file, randn

KNN = 10


def timed_once(run):
    began = perf_counter()
    return run(), perf_counter() - began


def blobs(n, d, k):
    """They overlap."""
    return randn(n, d) + 1.5 * randn(k, d, seed=1)[torch.arange(n) % k]


@pytest.mark.parametrize("case", [(3_000, 64, 7), (100_000, 10, 40)], ids=str)
def test_kmeans(row, case):
    (n, d, k), points = case, blobs(*case)
    contenders = (
        lambda x: kmeans(x, k, 20, 0),
        lambda x: torch.from_numpy(KMeans(k, n_init=20, random_state=0).fit(x).cluster_centers_),
    )
    for contender in contenders:
        contender(points[:500])
    centers, seconds = zip(*(timed_once(lambda c=c: c(points)) for c in contenders), strict=True)
    ours, theirs = (torch.cdist(points, c.float()).amin(dim=1).square().sum() for c in centers)
    row.update(case=str(case), title=f"k-means, 20 starts, N = {n:,}, d = {d}, K = {k}")
    row.update(seconds=seconds[0], rival_seconds=seconds[1])
    row["quality"] = f"{ours / theirs:.3f} times its inertia"


@pytest.mark.parametrize("case", ["usps", "citeseer", "blobs"])
def test_neighbors(row, case):
    """Past the exact search's limit, scikit-learn's time is scaled up from a share of the rows."""
    if case == "blobs":
        x, step = blobs(200_000, 16, 40).numpy(), 40
    else:
        x, step = read_dataset(public_file(f"data/{case}.npz")).attributes, 1
    metric, asked = "cosine" if case == "citeseer" else "euclidean", np.arange(0, x.shape[0], step)
    search = NearestNeighbors(n_neighbors=KNN + 2, metric=metric, algorithm="brute").fit(x)
    (distances, exact), theirs = timed_once(lambda: search.kneighbors(x[asked]))
    links, ours = timed_once(lambda: nearest_neighbors(x, KNN, metric))
    found = links[np.repeat(asked, KNN), exact[:, 1:-1].ravel()]
    is_clear = distances[:, 1:-1] < (1 - 1e-4) * distances[:, -1:]  # of a tie for the last place
    found = found[(is_clear & (exact[:, 1:-1] != asked[:, None])).ravel()]
    row.update(title=f"{KNN} nearest neighbors, {case}, {x.shape[0]:,} by {x.shape[1]:,}")
    row.update(
        seconds=ours, rival_seconds=step * theirs, quality=f"{found.mean():.1%} of its links"
    )


@pytest.mark.parametrize("case", ["--help"])
def test_command(row, case):
    command = [sys.executable, "-m", "dcpfast.train", case]
    runs = (timed_once(lambda: subprocess.check_output(command))[1] for _ in range(5))
    row.update(title=f"`python -m dcpfast.train {case}`", seconds=np.median(list(runs)))
