"""The one training loop. It knows no method by name, and never sees a label."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dcpfast.graph import Graph
from dcpfast.kmeans import kmeans
from dcpfast.methods.base import Method, Part, Terms
from dcpfast.progress import epoch_bar

_ADVICE = "Scale the attributes down, or lower the learning rate."


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    pretrain_epochs: int
    pretrain_learning_rate: float
    pretrain_batch_size: int
    n_init: int
    verbose: bool


class Record(NamedTuple):
    history: dict[str, list[float]]  # each term before each epoch's step, unweighted, and "total"
    seconds: dict[str, float]


def train(method: Method, graph: Graph, schedule: Schedule, rng: np.random.Generator) -> Record:
    stage = "before training"

    def checked_kmeans(z: Tensor, n_clusters: int) -> Tensor:
        check_embedding(z, stage)
        return kmeans(z, n_clusters, schedule.n_init, int(rng.integers(2**31)))

    began = perf_counter()
    for part in method.parts():
        _pretrain(part, graph, schedule, rng)
        if schedule.pretrain_epochs:
            stage = f"after epoch {schedule.pretrain_epochs} of pretraining"
    with torch.no_grad():
        method.start(graph, checked_kmeans)
    optimizer = adam(method.parameters(), schedule.learning_rate)

    pretrained = perf_counter()
    history: dict[str, list[float]] = {"total": []}
    with epoch_bar("training", schedule.epochs, schedule.verbose) as advance:
        for epoch in range(1, schedule.epochs + 1):
            losses = step(method.terms(graph), optimizer, f"epoch {epoch} of training")
            for name, value in losses.items():
                history.setdefault(name, []).append(value)
            advance(losses["total"])
    seconds = {"pretrain": pretrained - began, "train": perf_counter() - pretrained}

    stage = f"after epoch {schedule.epochs} of training"
    with torch.no_grad():
        method.finish(graph, checked_kmeans)
    return Record(history, seconds)


def _pretrain(part: Part, graph: Graph, schedule: Schedule, rng: np.random.Generator) -> None:
    title, size = f"pretraining the {part.name}", schedule.pretrain_batch_size
    optimizer = adam(part.parameters, schedule.pretrain_learning_rate)
    with epoch_bar(title, schedule.pretrain_epochs, schedule.verbose) as advance:
        for epoch in range(1, schedule.pretrain_epochs + 1):
            batches: Iterable[Graph] = [graph]
            if part.in_batches and size < graph.n_nodes:
                order = rng.permutation(graph.n_nodes)
                batches = map(graph.batch, np.split(order, range(size, len(order), size)))
            where = f"epoch {epoch} of {title}"
            totals = (step(part.terms(b), optimizer, where)["total"] * b.n_nodes for b in batches)
            advance(sum(totals) / graph.n_nodes)


def adam(parameters: Iterable[nn.Parameter], learning_rate: float) -> torch.optim.Optimizer:
    return torch.optim.Adam(parameters, lr=learning_rate, fused=True)


def step(terms: Terms, optimizer: torch.optim.Optimizer, where: str) -> dict[str, float]:
    """Take one step down the weighted sum of the terms. Return their values, and "total"."""
    total = torch.stack([term.weight * term.value for term in terms.values()]).sum()
    losses = {name: term.value.item() for name, term in terms.items()} | {"total": total.item()}
    for name, value in losses.items():
        if not math.isfinite(value):
            what = "NaN" if math.isnan(value) else "infinite"
            raise FloatingPointError(f"The loss term '{name}' is {what} in {where}. {_ADVICE}")
    total.backward()
    optimizer.step()
    optimizer.zero_grad()
    return losses


def check_embedding(z: Tensor, when: str) -> None:
    """Refuse an embedding whose squared distances would not be finite."""
    if not (4 * z.square().sum(dim=1).max()).isfinite():
        raise FloatingPointError(f"The embedding is NaN or overflows {when}. {_ADVICE}")
