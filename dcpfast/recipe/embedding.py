"""From a few columns and the links to the embedding: smooth, train, and smooth again."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast.graph import Graph
from dcpfast.methods.auto import Auto
from dcpfast.methods.base import BACKENDS
from dcpfast.recipe.rows import Principal, sample, viewpoint
from dcpfast.recipe.smoothing import Smoothing, mixed, smoothed
from dcpfast.trainer import Record, Schedule, check_embedding, train

EPOCHS, LEARNING_RATE, HIDDEN, TAU = 50, 1e-3, (256,), 0.25
CODE_WIDTH, _WIDEST_CODE, _EMBEDDING_WIDTH = 16, 128, 24  # the least; each grows with K
_SAMPLED_ROWS = 50_000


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
    smoothing: Smoothing
    origin: np.ndarray
    scale: float
    method: Auto
    components: Principal

    def apply(self, h: np.ndarray, links: sp.csr_array) -> np.ndarray:
        graph = Graph(h, links, self.method.encoder.weight.device)
        inputs = (mixed(graph, self.smoothing, self.method.ops.spmm) - self.origin) * self.scale
        graph = graph.with_attributes(inputs)
        codes = _embedded(self.method, graph, links, self.smoothing, "for these rows")
        return self.components.apply(codes)


def fit_embedder(
    h: np.ndarray,
    links: sp.csr_array,
    width: int,
    smoothing: Smoothing,
    training: Training,
    rng: np.random.Generator,
) -> tuple[Embedder, np.ndarray, Record]:
    """Also return the embedding of the unit rows h, and the record of the training."""
    graph = Graph(h, links, training.device)
    inputs = mixed(graph, smoothing, BACKENDS[training.backend].spmm)
    origin = viewpoint(inputs[sample(len(inputs), _SAMPLED_ROWS, rng)])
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

    when = f"after epoch {training.schedule.epochs} of {training.title}"
    codes = _embedded(method, graph, links, smoothing, when)
    components = Principal.of(codes, max(_EMBEDDING_WIDTH, width))
    return Embedder(smoothing, origin, scale, method, components), components.apply(codes), record


@torch.no_grad()
def _embedded(
    method: Auto, graph: Graph, links: sp.csr_array, smoothing: Smoothing, when: str
) -> np.ndarray:
    codes = method.joined_codes(graph)
    check_embedding(codes, when)
    return smoothed(codes, graph, links, smoothing.restart, method.ops.spmm)
