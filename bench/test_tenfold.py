"""What ten times the rows, or the clusters, costs. The times are without Python's start."""

from functools import partial
from timeit import repeat

import numpy as np
import pytest

from bench.synthetic import CLUSTERS, cells, planted
from bench.test_training import time_epochs
from dcpfast import GraphClustering, SCGCStar

ROWS = (20_000, 200_000)


def best_of(count, run):
    return min(repeat(run, number=1, repeat=count))


def read(path):
    with np.load(path) as arrays:
        return arrays["x"], arrays.get("edge_index")


def fit(device, path, k=CLUSTERS):
    (x, links), model = read(path), GraphClustering(k, device=device, random_state=0)
    return best_of(2, partial(model.fit, x, adjacency=links))


def predict(device, path):
    """On as many new rows as were fitted, of which none equals a fitted one."""
    x, links = read(path)
    model = GraphClustering(CLUSTERS, device=device, random_state=0).fit(x, adjacency=links)
    return best_of(3, partial(model.predict, x + np.float32(0.1), adjacency=links))


def four_hops(device, n):
    model, seconds = SCGCStar(CLUSTERS, hops=4, init="pretrain", device=device, random_state=0), []

    def timed(step, _):
        seconds.append(best_of(2, lambda: step().tolist()))  # which waits for a GPU

    time_epochs(timed, device, model, *read(planted(n)))
    return seconds[0]


CASES = {
    "linked": ("Fit with links, rows", ROWS, lambda device, n: fit(device, planted(n))),
    "unlinked": ("Fit without links, rows", ROWS, lambda device, n: fit(device, cells(n))),
    "new_linked": ("`predict` with links, rows", ROWS, lambda on, n: predict(on, planted(n))),
    "new_unlinked": ("`predict` without links, rows", ROWS, lambda on, n: predict(on, cells(n))),
    "clusters": (
        "Fit on 50,000 nodes, clusters",
        (50, 500),
        lambda device, k: fit(device, planted(50_000, k=k), k),
    ),
    "hops": ("SCGC* epoch at four hops, nodes", ROWS, four_hops),
}


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("case", CASES)
def test_tenfold(row, device, case):
    title, sizes, seconds_at = CASES[case]
    row.update(title=title, sizes=sizes, times=[seconds_at(device, size) for size in sizes])
