"""The one training loop. It knows no method by name, and never sees a label."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from itertools import count
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dcpfast import _native
from dcpfast.descent import Descent
from dcpfast.graph import Graph
from dcpfast.kmeans import kmeans
from dcpfast.methods.base import Method, Part, Terms
from dcpfast.progress import epoch_bar
from dcpfast.workspace import Workspace

_ADVICE = "Scale the attributes down, or lower the learning rate."
# Reading losses back makes the host wait for a GPU. The epochs between two reads double until they
# take this long, or are this many.
_READ_SECONDS, _READ_EPOCHS = 0.25, 64


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    n_init: int
    precision: str
    cuda_graph: bool
    verbose: bool
    pretrain_epochs: int = 0
    pretrain_learning_rate: float = 1e-3
    pretrain_batch_size: int = 256


class Record(NamedTuple):
    history: dict[str, list[float]]  # each term before each epoch's step, unweighted, and "total"
    seconds: dict[str, float]


def train(
    method: Method,
    graph: Graph,
    schedule: Schedule,
    rng: np.random.Generator,
    title: str = "training",
) -> Record:
    stage = "before training"

    def checked_kmeans(z: Tensor, n_clusters: int) -> Tensor:
        check_embedding(z, stage)
        return kmeans(z, n_clusters, schedule.n_init, int(rng.integers(2**31)))

    def descend(
        terms: Callable[..., Terms], parameters: list[nn.Parameter], rate: float
    ) -> Descent:
        if method.backend == "reference":  # it runs as the papers' code does
            return Descent(terms, parameters, rate)
        on_gpu = _native.is_gpu(graph.device)
        workspace = Workspace(schedule.precision, reuses_memory=not on_gpu)
        return Descent(terms, parameters, rate, on_gpu and bool(schedule.cuda_graph), workspace)

    began = perf_counter()
    for part in method.parts():
        _pretrain(part, graph, schedule, descend, rng)
        if schedule.pretrain_epochs:
            stage = f"after epoch {schedule.pretrain_epochs} of pretraining"
    with torch.no_grad():
        method.start(graph, checked_kmeans)
    parameters = [parameter for parameter in method.parameters() if parameter.requires_grad]
    descent = descend(lambda: method.terms(graph), parameters, schedule.learning_rate)
    numbers = count(1)

    def epoch() -> Tensor:
        losses = descent.step()
        method.after_epoch(next(numbers))
        return losses

    pretrained = perf_counter()
    history = _run_epochs(title, schedule.epochs, epoch, descent, schedule.verbose)
    seconds = {"pretrain": pretrained - began, "train": perf_counter() - pretrained}

    stage = f"after epoch {schedule.epochs} of training"
    with torch.no_grad():
        method.finish(graph, checked_kmeans)
    return Record(history, seconds)


def _pretrain(
    part: Part,
    graph: Graph,
    schedule: Schedule,
    descend: Callable[..., Descent],
    rng: np.random.Generator,
) -> None:
    n, size = graph.n_nodes, schedule.pretrain_batch_size
    batch = graph.gathered if _native.is_gpu(graph.device) else graph.batch
    descent = descend(
        lambda rows=None: part.terms(graph if rows is None else batch(rows)),
        part.parameters,
        schedule.pretrain_learning_rate,
    )

    def in_batches() -> Tensor:
        order = torch.from_numpy(rng.permutation(n)).to(graph.device, non_blocking=True)
        shares = [descent.step(rows) * (len(rows) / n) for rows in order.split(int(size))]
        return torch.stack(shares).sum(dim=0)

    epoch = in_batches if part.in_batches and size < n else descent.step
    title = f"pretraining the {part.name}"
    _run_epochs(title, schedule.pretrain_epochs, epoch, descent, schedule.verbose)


def _run_epochs(
    title: str, epochs: int, epoch: Callable[[], Tensor], descent: Descent, verbose: bool
) -> dict[str, list[float]]:
    """Close the descent after its epochs, and return the history."""
    history: dict[str, list[float]] = {"total": []}
    stretch = 1
    with closing(descent), epoch_bar(title, epochs, verbose) as advance:
        while (done := len(history["total"])) < epochs:
            began = perf_counter()
            losses = torch.stack([epoch() for _ in range(min(stretch, epochs - done))])
            for number, values in enumerate(losses.tolist(), start=done + 1):
                for name, value in zip(descent.names, values, strict=True):
                    _check_loss(name, value, f"epoch {number} of {title}")
                    history.setdefault(name, []).append(value)
                advance(history["total"][-1])
            if _native.is_gpu(losses.device) and perf_counter() - began < _READ_SECONDS:
                stretch = min(2 * stretch, _READ_EPOCHS)
    return history


def _check_loss(name: str, value: float, where: str) -> None:
    if not math.isfinite(value):
        what = "NaN" if math.isnan(value) else "infinite"
        raise FloatingPointError(f"The loss term '{name}' is {what} in {where}. {_ADVICE}")


def check_embedding(z: Tensor, when: str) -> None:
    """Refuse an embedding whose squared distances would not be finite."""
    if not (4 * z.square().sum(dim=1).max()).isfinite():
        raise FloatingPointError(f"The embedding is NaN or overflows {when}. {_ADVICE}")
