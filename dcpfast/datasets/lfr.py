"""Attributed graphs with planted clusters, after Lancichinetti, Fortunato and Radicchi (2008).

NetworKit places the nodes and wires the links. What it is asked to wire is drawn here: given one
mixing value it rounds the nodes' inner degrees down too often, which adds 0.01 to 0.03 to the
mixing, and its last cluster may leave the range of sizes.
"""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from types import ModuleType

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from dcpfast.core import memory
from dcpfast.datasets.graph import LabeledGraph, simple_links
from dcpfast.io.files import extra

_DEGREES = np.arange(10, 51)  # no other least degree brings the mean as near to 20
_N_ATTRIBUTES, _N_SWITCHED_ON = 100, 10
_FEWEST_NODES = 100
_NODE_BYTES = 3000  # at the peak
_DRAWS = 200
_IN_USE = threading.Lock()  # NetworKit has one seed for the process


def make_lfr(
    mu: float = 0.6,
    noise: float = 0.2,
    *,
    n_nodes: int = 1000,
    random_state: int | np.random.RandomState | None = None,
) -> LabeledGraph:
    """Generate an attributed LFR graph with the settings of the DCP-DEC paper.

    Degrees follow a power law with exponent 2, with a mean near 20 and at most 50. Cluster sizes
    follow one with exponent 1, from 20 to 100, or from 10 to 50 where mu is above 0.75. No cluster
    holds more than a third of the nodes. Each switches on 10 of 100 binary attributes, picked at
    random. It needs NetworKit, the `lfr` extra, and sets that library's seed.

    Args:
        mu: The share of each node's links that leave its cluster, from 0 to 1.
        noise: The chance that an attribute is replaced by a coin toss, from 0 to 1. Half of those
            differ from the cluster's pattern.
        n_nodes: 100 or more.
        random_state: One seed gives one graph, on any number of threads. With another `noise`,
            the links and the labels stay the same.

    Returns:
        `(attributes, adjacency, labels)`: an (N, 100) float32 array, a symmetric CSR array of
        zeros and ones, and the clusters from 0.
    """
    for name, share in (("mu", mu), ("noise", noise)):
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) <= 1:
            raise ValueError(f"{name} must be a number from 0 to 1, got {share!r}")
    if not isinstance(n_nodes, Integral) or n_nodes < _FEWEST_NODES:
        raise ValueError(f"n_nodes must be an integer of {_FEWEST_NODES} or more, got {n_nodes!r}")
    n_nodes = int(n_nodes)
    memory.require(_NODE_BYTES * n_nodes, f"A graph of {n_nodes:,} nodes", "Lower n_nodes.")
    try:
        rng = check_random_state(random_state)
    except ValueError:
        raise ValueError(
            "random_state must be None, a RandomState or an integer from 0 to 2**32 - 1, got "
            f"{random_state!r}"
        ) from None
    adjacency, labels = _wired(*_plan(float(mu), n_nodes, rng), rng.randint(2**31 - 1))
    return LabeledGraph(_attributes(labels, float(noise), rng), adjacency, labels)


def _power_law(
    values: np.ndarray, exponent: float, count: int, rng: np.random.RandomState
) -> np.ndarray:
    weights = 1 / values**exponent
    return rng.choice(values, count, p=weights / weights.sum())


def _plan(
    mu: float, n_nodes: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw each node's degree and the part of it inside its cluster, and clusters that fit them."""
    least, most = (10, 50) if mu > 0.75 else (20, 100)
    allowed = np.arange(least, min(most, n_nodes // 3) + 1)
    degrees = _power_law(_DEGREES, 2, n_nodes, rng)
    inner = ((1 - mu) * degrees + rng.random_sample(n_nodes)).astype(np.int64)  # right on average
    for _ in range(_DRAWS):
        ends = _power_law(allowed, 1, n_nodes // least, rng).cumsum()
        sizes = np.diff(ends[ends < n_nodes], prepend=0, append=n_nodes)
        places = np.sort(np.repeat(sizes, sizes))
        if sizes[-1] in allowed and (np.sort(inner) < places).all():
            return degrees, inner, sizes
    raise ValueError(
        f"with mu={mu}, a node has up to {inner.max()} links inside its cluster, and the clusters "
        f"of {n_nodes} nodes are too small for that: raise mu or n_nodes"
    )


def _wired(
    degrees: np.ndarray, inner: np.ndarray, sizes: np.ndarray, seed: int
) -> tuple[sp.csr_array, np.ndarray]:
    networkit, n_nodes = extra("networkit", "lfr", "make_lfr"), len(degrees)
    with _repeatable(networkit, seed):
        generator = networkit.generators.LFRGenerator(n_nodes)
        generator.setDegreeSequence(degrees.tolist())
        generator.setCommunitySizeSequence(sizes.tolist())
        generator.setMu((1 - inner / degrees).tolist())
        generator.run()
    ends = np.fromiter(generator.getGraph().iterEdges(), np.dtype((np.int64, 2)))
    links = sp.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(n_nodes, n_nodes))
    _, labels = np.unique(generator.getPartition().getVector(), return_inverse=True)
    return simple_links(links, n_nodes), labels


@contextmanager
def _repeatable(networkit: ModuleType, seed: int) -> Iterator[None]:
    """Each of NetworKit's threads has its own random stream, so only one may run."""
    with _IN_USE:
        threads = networkit.getMaxNumberOfThreads()
        networkit.setNumberOfThreads(1)
        try:
            networkit.setSeed(seed, False)
            yield
        finally:
            networkit.setNumberOfThreads(threads)


def _attributes(labels: np.ndarray, noise: float, rng: np.random.RandomState) -> np.ndarray:
    ranks = rng.random_sample((labels.max() + 1, _N_ATTRIBUTES)).argsort(axis=1)
    is_flipped = rng.random_sample((len(labels), _N_ATTRIBUTES)) < noise / 2
    return ((ranks < _N_SWITCHED_ON)[labels] ^ is_flipped).astype(np.float32)
