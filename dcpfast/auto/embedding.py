"""From a few columns and the links to the embedding: smooth, train, and smooth again."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from dcpfast.auto.network import Auto
from dcpfast.auto.rows import PCA, own_sample, robust_mean
from dcpfast.auto.smoothing import Smoothing, mixed, smoothed
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import HOST, to_device, to_host
from dcpfast.core.graph import Graph
from dcpfast.methods.base import BACKENDS
from dcpfast.ops._sharded import ops_for
from dcpfast.training.trainer import Record, Schedule, check_embedding, train

EPOCHS, LEARNING_RATE, HIDDEN, TAU = 50, 1e-3, (256,), 0.25
CODE_WIDTH, _WIDEST_CODE, _EMBEDDING_WIDTH = 16, 128, 24  # the least; each grows with K
_SAMPLED_ROWS = 50_000
_MOST_ON_GPU = 2**20  # more new nodes are reduced and smoothed on the host


@dataclass(frozen=True)
class Training:
    schedule: Schedule
    backend: str
    device: torch.device  # of the network
    home: torch.device  # of the arrays of all nodes
    hidden: tuple[int, ...] = HIDDEN
    tau: float = TAU
    title: str = "training"
    comm: Communicator = SINGLE_PROCESS


def code_width(n_clusters: int) -> int:
    return min(max(CODE_WIDTH, n_clusters), _WIDEST_CODE)


class Embedder(NamedTuple):
    smoothing: Smoothing
    origin: np.ndarray
    scale: float
    method: Auto
    components: PCA
    link_means: dict[str, float]  # of the fitted graph. A model of format 1 has none

    def home(self, n_nodes: int) -> torch.device:
        return self.method.encoder.weight.device if n_nodes <= _MOST_ON_GPU else HOST

    def apply(self, h: Tensor, links: Adjacency) -> Tensor:
        graph = Graph(h, links, h.device)
        inputs = mixed(graph, self.smoothing, self.method.ops.spmm)
        inputs -= to_device(self.origin, h.device)
        inputs *= self.scale
        graph = graph.with_attributes(inputs)
        codes = _embedded(self.method, graph, self.smoothing, {**self.link_means}, "for these rows")
        return self.components.apply(codes)


def fit_embedder(
    h: Tensor,
    links: Adjacency,
    width: int,
    smoothing: Smoothing,
    training: Training,
    rng: np.random.Generator,
) -> tuple[Embedder, Tensor, Record]:
    """Also return the embedding of the unit rows h, and the record of the training."""
    comm, schedule = training.comm, training.schedule
    graph = Graph(h, links, h.device, comm)
    inputs = mixed(graph, smoothing, ops_for(comm, BACKENDS[training.backend]).spmm)
    origin = robust_mean(own_sample(inputs, _SAMPLED_ROWS, rng, comm), comm)
    inputs -= origin
    squares = comm.all_reduce(float(vector_norm(inputs, dim=1).square_().sum(dtype=torch.float64)))
    scale = math.sqrt(comm.all_reduce(len(inputs)) / (squares or math.inf))
    inputs *= scale
    graph = graph.with_attributes(inputs)

    axes = PCA.of(inputs, width, comm).axes
    method = Auto(
        torch.from_numpy(np.pad(axes, ((0, 0), (0, width - axes.shape[1])))),
        list(training.hidden),
        tau=training.tau,
        epochs=training.schedule.epochs,
        backend=training.backend,
        generator=torch.Generator().manual_seed(int(rng.integers(2**63))),
    ).to(training.device)
    # Batches are picked from an array on the host.
    held = to_host(inputs) if schedule.batch_size else inputs
    record = train(
        method, graph.with_attributes(held, training.device), schedule, rng, training.title
    )

    when = f"after epoch {schedule.epochs} of {training.title}"
    link_means: dict[str, float] = {}
    codes = _embedded(method, graph, smoothing, link_means, when)
    components = PCA.of(codes, max(_EMBEDDING_WIDTH, width), comm)
    embedder = Embedder(smoothing, to_host(origin), scale, method, components, link_means)
    return embedder, components.apply(codes), record


@torch.no_grad()
def _embedded(
    method: Auto, graph: Graph, smoothing: Smoothing, link_means: dict[str, float], when: str
) -> Tensor:
    encoder = method.encoder
    codes = graph.by_blocks(method.joined_codes, encoder.mlp.width, encoder.weight.device)
    check_embedding(codes, when)
    spmm = ops_for(graph.comm, method.ops).spmm
    return smoothed(codes, graph, smoothing.restart, spmm, link_means)
