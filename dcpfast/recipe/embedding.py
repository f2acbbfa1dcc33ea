"""From a few columns and the links to the embedding: smooth, train, and smooth again."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.utils.extmath import row_norms

from dcpfast.distributed import ops_for
from dcpfast.graph import Graph
from dcpfast.methods.auto import Auto
from dcpfast.methods.base import BACKENDS
from dcpfast.recipe.rows import Principal, own_sample, viewpoint
from dcpfast.recipe.smoothing import Smoothing, mixed, smoothed
from dcpfast.team import ALONE, Team
from dcpfast.trainer import Record, Schedule, check_embedding, train

EPOCHS, LEARNING_RATE, HIDDEN, TAU = 50, 1e-3, (256,), 0.25
CODE_WIDTH, _WIDEST_CODE, _EMBEDDING_WIDTH = 16, 128, 24  # the least; each grows with K
_SAMPLED_ROWS = 50_000
_HOST, _MOST_ON_GPU = torch.device("cpu"), 2**20  # more new nodes are smoothed on the host


@dataclass(frozen=True)
class Training:
    schedule: Schedule
    backend: str
    device: torch.device
    hidden: tuple[int, ...] = HIDDEN
    tau: float = TAU
    title: str = "training"
    team: Team = ALONE


def code_width(n_clusters: int) -> int:
    return min(max(CODE_WIDTH, n_clusters), _WIDEST_CODE)


class Embedder(NamedTuple):
    smoothing: Smoothing
    origin: np.ndarray
    scale: float
    method: Auto
    components: Principal

    def apply(self, h: np.ndarray, links: sp.csr_array) -> np.ndarray:
        graph = Graph(
            h, links, self.method.encoder.weight.device if len(h) <= _MOST_ON_GPU else _HOST
        )
        inputs = mixed(graph, self.smoothing, self.method.ops.spmm)
        inputs -= self.origin
        inputs *= self.scale
        graph = graph.with_attributes(inputs)
        codes = _embedded(self.method, graph, self.smoothing, "for these rows")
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
    team, schedule = training.team, training.schedule
    graph = Graph(h, links, _HOST if schedule.batch_size else training.device, team)
    inputs = mixed(graph, smoothing, ops_for(team, BACKENDS[training.backend]).spmm)
    origin = viewpoint(own_sample(inputs, _SAMPLED_ROWS, rng, team), team)
    inputs -= origin
    n, squares = team.sum(len(inputs)), team.sum(float(row_norms(inputs, True).sum(dtype=float)))
    scale = math.sqrt(n / (squares or math.inf))
    inputs *= scale
    graph = graph.with_attributes(inputs)

    axes = Principal.of(inputs, width, team).axes
    method = Auto(
        torch.from_numpy(np.pad(axes, ((0, 0), (0, width - axes.shape[1])))),
        list(training.hidden),
        tau=training.tau,
        epochs=training.schedule.epochs,
        backend=training.backend,
        generator=torch.Generator().manual_seed(int(rng.integers(2**63))),
    ).to(training.device)
    record = train(
        method, graph.with_attributes(inputs, training.device), schedule, rng, training.title
    )

    when = f"after epoch {schedule.epochs} of {training.title}"
    codes = _embedded(method, graph, smoothing, when)
    components = Principal.of(codes, max(_EMBEDDING_WIDTH, width), team)
    return Embedder(smoothing, origin, scale, method, components), components.apply(codes), record


@torch.no_grad()
def _embedded(method: Auto, graph: Graph, smoothing: Smoothing, when: str) -> np.ndarray:
    encoder = method.encoder
    codes = graph.by_blocks(method.joined_codes, encoder.mlp.width, encoder.weight.device)
    check_embedding(codes, when)
    return smoothed(codes, graph, smoothing.restart, ops_for(graph.team, method.ops).spmm)
