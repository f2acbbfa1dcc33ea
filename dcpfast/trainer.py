"""The one training loop. It knows no method by name, and never sees a label."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dcpfast import _native
from dcpfast.checkpoints.course import Course, History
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

_Epoch = Callable[[int], Tensor]  # its number, from 1 -> its losses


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
    history: History  # each term before each epoch's step, unweighted, and "total"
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

    def run(number: int, title: str, epochs: int, epoch: _Epoch, descent: Descent) -> History:
        with (
            closing(descent),
            course.stage(number, title, epochs, descent.adam) as (history, after_epochs),
        ):
            _run_epochs(title, epochs, epoch, descent, history, after_epochs, schedule.verbose)
        return history

    began, course, parts = perf_counter(), Course(method, graph, rng), method.parts()
    for number, part in enumerate(parts):
        if not course.had_reached(number + 1):
            steps = _pretraining(part, graph, schedule, descend, rng)
            run(number, f"pretraining the {part.name}", schedule.pretrain_epochs, *steps)
        if schedule.pretrain_epochs:
            stage = f"after epoch {schedule.pretrain_epochs} of pretraining"
    with torch.no_grad():
        # Even where a checkpoint has the centers, since `start` may also drop a network.
        method.start(graph, _any_centers if course.had_reached(len(parts)) else checked_kmeans)
    parameters = [parameter for parameter in method.parameters() if parameter.requires_grad]
    descent = descend(lambda: method.terms(graph), parameters, schedule.learning_rate)

    def epoch(number: int) -> Tensor:
        losses = descent.step()
        method.after_epoch(number)
        return losses

    pretrained = perf_counter()
    history = run(len(parts), title, schedule.epochs, epoch, descent)
    seconds = {"pretrain": pretrained - began, "train": perf_counter() - pretrained}

    stage = f"after epoch {schedule.epochs} of training"
    with torch.no_grad():
        method.finish(graph, checked_kmeans)
    return Record(history, seconds)


def _any_centers(z: Tensor, n_clusters: int) -> Tensor:
    return z[:n_clusters]


def _pretraining(
    part: Part,
    graph: Graph,
    schedule: Schedule,
    descend: Callable[..., Descent],
    rng: np.random.Generator,
) -> tuple[_Epoch, Descent]:
    n, size = graph.n_nodes, schedule.pretrain_batch_size
    batch = graph.gathered if _native.is_gpu(graph.device) else graph.batch
    descent = descend(
        lambda rows=None: part.terms(graph if rows is None else batch(rows)),
        part.parameters,
        schedule.pretrain_learning_rate,
    )

    def in_batches(_: int) -> Tensor:
        order = torch.from_numpy(rng.permutation(n)).to(graph.device, non_blocking=True)
        shares = [descent.step(rows) * (len(rows) / n) for rows in order.split(int(size))]
        return torch.stack(shares).sum(dim=0)

    return in_batches if part.in_batches and size < n else lambda _: descent.step(), descent


def _run_epochs(
    title: str,
    epochs: int,
    epoch: _Epoch,
    descent: Descent,
    history: History,
    after_epochs: Callable[[], None],
    verbose: bool,
) -> None:
    """Run the epochs that the history lacks."""
    stretch = 1
    with epoch_bar(title, len(history["total"]), epochs, verbose) as advance:
        while (done := len(history["total"])) < epochs:
            began = perf_counter()
            numbers = range(done + 1, min(done + stretch, epochs) + 1)
            losses = torch.stack([epoch(number) for number in numbers])
            for number, values in zip(numbers, losses.tolist(), strict=True):
                for name, value in zip(descent.names, values, strict=True):
                    _check_loss(name, value, f"epoch {number} of {title}")
                    history.setdefault(name, []).append(value)
                advance(history["total"][-1])
            if _native.is_gpu(losses.device) and perf_counter() - began < _READ_SECONDS:
                stretch = min(2 * stretch, _READ_EPOCHS)
            after_epochs()


def _check_loss(name: str, value: float, where: str) -> None:
    if not math.isfinite(value):
        what = "NaN" if math.isnan(value) else "infinite"
        raise FloatingPointError(f"The loss term '{name}' is {what} in {where}. {_ADVICE}")


def check_embedding(z: Tensor, when: str) -> None:
    """Refuse an embedding whose squared distances would not be finite."""
    if not (4 * z.square().sum(dim=1).max()).isfinite():
        raise FloatingPointError(f"The embedding is NaN or overflows {when}. {_ADVICE}")
