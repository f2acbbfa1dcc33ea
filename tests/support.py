"""Inputs that the tests and the benchmarks share."""

import os
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.utils._pytree import tree_map_only

from dcpfast import SparseMatrix, ops
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.graph import Graph
from dcpfast.nn import Batch
from dcpfast.preprocessing.links import undirected

ROOT = Path(__file__).resolve().parent.parent
PUBLIC_FILES = Path(os.environ.get("DCPFAST_PUBLIC_FILES", ROOT.parent / "shared"))

WIDTHS = [2, 11, 16, 32, 33, 128, 129, 515, 1100]  # around the edges of the CUDA sweep's shapes


class OpsOn:
    """`dcpfast.ops` on a device. Arguments go there, and results and gradients come back."""

    def __init__(self, device):
        self.device = device

    def __getattr__(self, name):
        op = getattr(ops, name)

        def call(*args, **settings):
            moved = tree_map_only((torch.Tensor, SparseMatrix), lambda x: x.to(self.device), args)
            return tree_map_only(torch.Tensor, torch.Tensor.cpu, op(*moved, **settings))

        return call


def public_file(name):
    """Find other people's data, which the repository does not hold, or skip."""
    if not (PUBLIC_FILES / name).exists():
        pytest.skip(f"DCPFAST_PUBLIC_FILES holds no {name}")
    return PUBLIC_FILES / name


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def launched(ranks, module, *arguments):
    """The command and the environment that run a module, under torchrun if on several ranks."""
    torchrun = (
        "-m torch.distributed.run --master-addr=127.0.0.1 --local-addr=127.0.0.1 "
        f"--master-port={free_port()} --nproc-per-node={ranks}"
    )
    command = [sys.executable, *torchrun.split() * (ranks > 1), "-m", module, *map(str, arguments)]
    return command, os.environ | {"GLOO_SOCKET_IFNAME": "lo"}


def golden(name):
    with np.load(ROOT / "tests" / "golden" / f"{name}.npz") as archive:
        return dict(archive)


def links_of(edges, n, weights=None):
    weights = np.ones(len(edges)) if weights is None else weights
    return undirected(sp.coo_array((weights, tuple(np.transpose(edges))), shape=(n, n)), n)


def awkward_links(n):
    """Weighted links. Node 0 is a hub, and every fifth node is isolated."""
    rng = np.random.default_rng(n)
    spokes = np.column_stack([np.zeros(n, int), np.arange(n)])
    edges = np.concatenate([rng.integers(n, size=(2 * n, 2)), spokes])
    edges = edges[(edges % 5 != 4).all(axis=1)]
    return links_of(edges, n, rng.uniform(0.5, 2, len(edges)))


def awkward_adj(n):
    return SparseMatrix.from_scipy(awkward_links(n)).normalized()


def signed_adj(n):
    """Entries of either sign and on both sides of 1, with no symmetry."""
    rng = np.random.default_rng(n)
    return SparseMatrix.from_scipy((rng.random((n, n)) < 0.1) * rng.normal(size=(n, n)))


def two_cliques(n, value=1):
    """Cliques of the even and of the odd nodes, and a column with each node's side, -1 or 1."""
    sides = torch.arange(float(n))[:, None] % 2 * 2 - 1
    return SparseMatrix.from_scipy(value * (sides @ sides.T > 0).numpy()), sides


def random_adj(n, degree=10):
    """Row-normalized links between random pairs."""
    edges = np.random.default_rng(0).integers(n, size=(n * degree // 2, 2))
    return SparseMatrix.from_scipy(links_of(edges, n)).normalized()


def randn(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def distributions(n, k, seed=0):
    return randn(n, k, seed=seed).softmax(dim=1)


def planted(n=90, k=3, f=24, seed=0):
    """Attributes, links and classes, with the classes plain to see in the first two."""
    rng = np.random.default_rng(seed)
    classes = np.arange(n) % k
    own = classes[:, None] == np.arange(f) % k
    x = (rng.random((n, f)) < np.where(own, 0.6, 0.01)).astype(np.float32)
    linked = rng.random((n, n)) < np.where(classes[:, None] == classes, 0.2, 0.005)
    return x, undirected(linked, n), classes


def block_model(n=600, k=4, degree=10, mixing=0.2, signal=0.5, f=32, seed=0):
    """Gaussian attributes around class means of size `signal`; a share `mixing` of random links."""
    rng = np.random.default_rng(seed)
    classes, sources = np.arange(n) % k, rng.integers(n, size=n * degree // 2)
    peers = rng.integers(n // k, size=len(sources)) * k + classes[sources]
    targets = np.where(rng.random(len(peers)) < mixing, rng.integers(n, size=len(peers)), peers)
    x = (signal * rng.standard_normal((k, f)))[classes] + rng.standard_normal((n, f))
    return x.astype(np.float32), links_of(np.column_stack([sources, targets]), n), classes


def rewired(links, seed=0):
    """Join the ends of the links at random, which keeps the degrees."""
    ends = np.random.default_rng(seed).permutation(np.ravel(sp.triu(links).nonzero()))
    return links_of(ends.reshape(-1, 2), links.shape[0])


def csr_parts(name, matrix):
    """The arrays that stand for a matrix in an .npz archive."""
    matrix = sp.csr_array(matrix)
    parts = ("data", "indices", "indptr", "shape")
    return {f"{name}_{part}": np.asarray(getattr(matrix, part)) for part in parts}


def batch_of(x, links=None, device="cpu", backend="native", comm=SINGLE_PROCESS):
    graph = Graph.unlinked(x) if links is None else Graph(x, Adjacency.of(links, comm))
    return Batch(graph, device, backend)


def method_of(model, n_attributes, n_clusters=3):
    """An estimator's networks, at the weights of seed 0."""
    generator = torch.Generator().manual_seed(0)
    return model._METHOD(n_attributes, n_clusters, model._hparams(), generator)
