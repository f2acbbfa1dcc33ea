"""Attributed graphs with planted clusters, after Lancichinetti, Fortunato and Radicchi (2008).

NetworKit assigns the nodes to clusters and generates the links. The degrees and cluster sizes are
drawn here, for two reasons. Given one mixing value, NetworKit rounds the nodes' internal degrees
down too often, which adds 0.01 to 0.03 to the mixing. And its last cluster may have a size outside
the range.
"""

import threading
from numbers import Integral, Real

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_random_state

from dcpfast.core import memory
from dcpfast.datasets.graph import LabeledGraph, simple_links
from dcpfast.io.files import extra

_DEGREES = np.arange(10, 51)  # a minimum of 10 brings the mean nearest to 20
_N_ATTRIBUTES, _N_ONES = 100, 10
_MIN_NODES = 100
_NODE_BYTES = 3000  # at the peak
_MAX_DRAWS = 200
_LOCK = threading.Lock()  # NetworKit has one seed for the process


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
        n_nodes: The number of nodes N, 100 or more.
        random_state: One seed gives one graph, on any number of threads. With another `noise`,
            the links and the labels stay the same.

    Returns:
        `(attributes, adjacency, labels)`: an (N, 100) float32 array, a symmetric CSR array of
        zeros and ones, and the clusters from 0.

    Raises:
        ValueError: An argument is out of range, or mu is too low for clusters of so few nodes.
        ImportError: NetworKit is not installed.

    Example:
        >>> from dcpfast.datasets import make_lfr
        >>> attributes, adjacency, labels = make_lfr(mu=0.4, n_nodes=200, random_state=0)
        >>> attributes.shape, adjacency.shape, labels.shape
        ((200, 100), (200, 200), (200,))
    """
    for name, share in (("mu", mu), ("noise", noise)):
        if isinstance(share, bool) or not isinstance(share, Real) or not 0 <= float(share) <= 1:
            raise ValueError(f"{name} must be a number from 0 to 1, got {share!r}")
    if not isinstance(n_nodes, Integral) or n_nodes < _MIN_NODES:
        raise ValueError(f"n_nodes must be an integer of {_MIN_NODES} or more, got {n_nodes!r}")
    n_nodes = int(n_nodes)
    memory.require(_NODE_BYTES * n_nodes, f"A graph of {n_nodes:,} nodes", "Lower n_nodes.")
    try:
        rng = check_random_state(random_state)
    except ValueError:
        raise ValueError(
            "random_state must be None, a RandomState or an integer from 0 to 2**32 - 1, got "
            f"{random_state!r}"
        ) from None
    degrees, internal, sizes = _degrees_and_sizes(float(mu), n_nodes, rng)
    adjacency, labels = _generate(degrees, internal, sizes, seed=rng.randint(2**31 - 1))
    return LabeledGraph(_attributes(labels, float(noise), rng), adjacency, labels)


def _power_law(
    values: np.ndarray, exponent: float, count: int, rng: np.random.RandomState
) -> np.ndarray:
    weights = 1 / values**exponent
    return rng.choice(values, count, p=weights / weights.sum())


def _degrees_and_sizes(
    mu: float, n_nodes: int, rng: np.random.RandomState
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw each node's degree and the part of it inside its cluster, and clusters that fit them."""
    least, most = (10, 50) if mu > 0.75 else (20, 100)
    allowed = np.arange(least, min(most, n_nodes // 3) + 1)
    degrees = _power_law(_DEGREES, 2, n_nodes, rng)
    # Rounded up or down at random, so that the mixing is mu on average.
    internal = ((1 - mu) * degrees + rng.random_sample(n_nodes)).astype(np.int64)
    for _ in range(_MAX_DRAWS):
        ends = _power_law(allowed, 1, n_nodes // least, rng).cumsum()
        sizes = np.diff(ends[ends < n_nodes], prepend=0, append=n_nodes)
        cluster_sizes = np.sort(np.repeat(sizes, sizes))
        if sizes[-1] in allowed and (np.sort(internal) < cluster_sizes).all():
            return degrees, internal, sizes
    raise ValueError(
        f"with mu={mu}, a node has up to {internal.max()} links inside its cluster, and the "
        f"clusters of {n_nodes} nodes are too small for that: raise mu or n_nodes"
    )


def _generate(
    degrees: np.ndarray, internal: np.ndarray, sizes: np.ndarray, seed: int
) -> tuple[sp.csr_array, np.ndarray]:
    networkit, n_nodes = extra("networkit", "lfr", "make_lfr"), len(degrees)
    generator = networkit.generators.LFRGenerator(n_nodes)
    generator.setDegreeSequence(degrees.tolist())
    generator.setCommunitySizeSequence(sizes.tolist())
    generator.setMu((1 - internal / degrees).tolist())
    with _LOCK:
        threads = networkit.getMaxNumberOfThreads()
        networkit.setNumberOfThreads(1)  # each thread would have a random stream of its own
        try:
            networkit.setSeed(seed, False)
            generator.run()
        finally:
            networkit.setNumberOfThreads(threads)
    ends = np.fromiter(generator.getGraph().iterEdges(), np.dtype((np.int64, 2)))
    links = sp.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(n_nodes, n_nodes))
    _, labels = np.unique(generator.getPartition().getVector(), return_inverse=True)
    return simple_links(links, n_nodes), labels


def _attributes(labels: np.ndarray, noise: float, rng: np.random.RandomState) -> np.ndarray:
    ranks = rng.random_sample((labels.max() + 1, _N_ATTRIBUTES)).argsort(axis=1)
    is_flipped = rng.random_sample((len(labels), _N_ATTRIBUTES)) < noise / 2
    return ((ranks < _N_ONES)[labels] ^ is_flipped).astype(np.float32)
