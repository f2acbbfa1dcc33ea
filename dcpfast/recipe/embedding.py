"""From a few columns and the links to the embedding: smooth, train, and smooth again."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.graph import Graph
from dcpfast.methods.auto import Auto
from dcpfast.methods.base import BACKENDS
from dcpfast.recipe.rows import Principal, mean
from dcpfast.recipe.smoothing import restart_weight, smoothed
from dcpfast.trainer import Record, Schedule, check_embedding, train

EPOCHS, LEARNING_RATE, HIDDEN, TAU = 50, 1e-3, (256,), 0.25
CODE_WIDTH, _WIDEST_CODE, _EMBEDDING_WIDTH = 16, 128, 24  # the least; each grows with K
_FIRST_SMOOTHING = 0.15  # the neighbors' share in the encoder's input


@dataclass(frozen=True)
class Training:
    schedule: Schedule
    backend: str
    device: torch.device
    hidden: tuple[int, ...] = HIDDEN
    tau: float = TAU
    title: str = "training"


def code_width(n_clusters: int) -> int:
    return min(max(CODE_WIDTH, n_clusters), _WIDEST_CODE)


class Embedder(NamedTuple):
    origin: np.ndarray
    scale: float
    method: Auto
    restart: float
    components: Principal

    def apply(self, h: np.ndarray, links: sp.csr_array) -> np.ndarray:
        graph = Graph(h, links, self.method.encoder.weight.device)
        inputs = (_mixed(graph, self.method.backend) - self.origin) * self.scale
        graph = graph.with_attributes(inputs)
        codes = _embedded(self.method, graph, links, self.restart, "for these rows")
        return self.components.apply(codes)


def fit_embedder(
    h: np.ndarray,
    links: sp.csr_array,
    width: int,
    agreement: float,
    training: Training,
    rng: np.random.Generator,
) -> tuple[Embedder, np.ndarray, Record]:
    """Also return the embedding of the unit rows h, and the record of the training."""
    graph = Graph(h, links, training.device)
    inputs = _mixed(graph, training.backend)
    origin = mean(inputs)
    inputs = inputs - origin
    scale = math.sqrt(len(inputs)) / (float(np.linalg.norm(inputs)) or math.inf)
    inputs *= scale
    graph = graph.with_attributes(inputs)

    axes = Principal.of(inputs, width).axes
    method = Auto(
        torch.from_numpy(np.pad(axes, ((0, 0), (0, width - axes.shape[1])))),
        list(training.hidden),
        tau=training.tau,
        epochs=training.schedule.epochs,
        backend=training.backend,
        generator=torch.Generator().manual_seed(int(rng.integers(2**63))),
    ).to(training.device)
    record = train(method, graph, training.schedule, rng, training.title)

    restart = restart_weight(agreement)
    when = f"after epoch {training.schedule.epochs} of {training.title}"
    codes = _embedded(method, graph, links, restart, when)
    components = Principal.of(codes, max(_EMBEDDING_WIDTH, width))
    return Embedder(origin, scale, method, restart, components), components.apply(codes), record


def _mixed(graph: Graph, backend: str) -> np.ndarray:
    h = graph.dense_x
    neighbors: Tensor = BACKENDS[backend].spmm(graph.row_normalized, h)
    return neighbors.lerp_(h, 1 - _FIRST_SMOOTHING).cpu().numpy()


@torch.no_grad()
def _embedded(
    method: Auto, graph: Graph, links: sp.csr_array, restart: float, when: str
) -> np.ndarray:
    codes = method.joined_codes(graph)
    check_embedding(codes, when)
    return smoothed(codes, graph, links, restart, method.ops.spmm)
