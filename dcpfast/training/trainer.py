"""The one training loop. It knows no method by name, and never sees a label."""

import math
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from itertools import islice, takewhile
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dcpfast.core import devices
from dcpfast.core.graph import Graph
from dcpfast.core.workspace import Workspace
from dcpfast.methods.base import Method, Term, Terms, Views
from dcpfast.ops._sharded import ops_for
from dcpfast.training.batches import SAMPLINGS
from dcpfast.training.checkpoints.trainer_checkpoint import History, TrainerCheckpoint
from dcpfast.training.kmeans import kmeans
from dcpfast.training.progress import epoch_bar
from dcpfast.training.step import TrainStep

_ADVICE = "Scale the attributes down, or lower the learning rate."
# Reading losses back makes the host wait for a GPU. The epochs between two reads double until they
# take this long, or are this many.
_READ_SECONDS, _READ_EPOCHS = 0.25, 64

_Epoch = Callable[[int], Tensor]  # its number, from 1 -> its losses

# It is shown the method's views after each number of epochs, and must copy what it keeps.
watcher: ContextVar[Callable[[int, Views], None] | None] = ContextVar("watcher", default=None)


@dataclass(frozen=True)
class Schedule:
    epochs: int
    learning_rate: float
    n_init: int
    precision: str
    cuda_graph: bool
    verbose: bool
    batch_size: int | None = None  # None for the whole graph
    sampling: str | None = None  # how batches get their links; None if they need none
    weight_decay: float = 0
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
        centers = kmeans(z, n_clusters, schedule.n_init, int(rng.integers(2**31)))
        return graph.comm.broadcast(centers.cpu()).to(z.device)

    def run(
        number: int,
        title: str,
        epochs: int,
        epoch: _Epoch,
        descent: TrainStep,
        has_converged: Callable[[], bool] = lambda: False,
    ) -> History:
        with (
            closing(descent),
            course.stage(number, title, epochs, descent.adam) as (history, after_epochs),
            epoch_bar(title, len(history["total"]), epochs, schedule.verbose) as advance,
        ):
            first = len(history["total"]) + 1
            numbers = takewhile(lambda _: not has_converged(), range(first, epochs + 1))
            for losses in _stretches(map(epoch, numbers), graph.comm.size == 1):
                for values in losses:
                    _record(history, dict(zip(descent.names, values, strict=True)), title)
                    advance(history["total"][-1])
                after_epochs()
        return history

    began = perf_counter()
    method.prepare(graph)
    course, parts = TrainerCheckpoint(method, graph, rng), method.parts()
    for number, part in enumerate(parts):
        epochs = round(schedule.pretrain_epochs * part.length)
        if not course.had_reached(number + 1):
            rate = schedule.pretrain_learning_rate
            size = schedule.pretrain_batch_size if part.in_batches else None
            steps = _steps(method, part.terms, part.parameters, graph, schedule, rate, size, rng)
            run(number, f"pretraining the {part.name}", epochs, *steps)
        if epochs:
            stage = f"after epoch {epochs} of pretraining"
    with whole_pass(method, graph):
        # Even where a checkpoint has the centers, since `start` may also drop a network.
        method.start(graph, _any_centers if course.had_reached(len(parts)) else checked_kmeans)
    parameters = [parameter for parameter in method.parameters() if parameter.requires_grad]
    rate, size = schedule.learning_rate, schedule.batch_size
    unlinked = None if schedule.sampling else size
    step, descent = _steps(method, method.terms, parameters, graph, schedule, rate, unlinked, rng)
    watch = watcher.get()
    method.views, watched = {} if watch else None, 0.0

    def report(epochs: int, afresh: bool) -> None:
        nonlocal watched
        if watch and method.views is not None:
            paused = perf_counter()
            if afresh:
                with torch.no_grad():
                    method.terms(graph)
            watch(epochs, method.views)
            watched += perf_counter() - paused

    def epoch(number: int) -> Tensor:
        losses = step(number)
        # A step on the whole graph has shown the state before it. Batches show only some nodes.
        report(number - (size is None), afresh=size is not None)
        method.after_epoch(number)
        return losses

    pretrained = perf_counter()
    history = run(len(parts), title, schedule.epochs, epoch, descent, method.has_converged)
    seconds = {"pretrain": pretrained - began, "train": perf_counter() - pretrained - watched}
    report(len(history["total"]), afresh=True)
    method.views = None

    stage = f"after epoch {len(history['total'])} of training"
    with whole_pass(method, graph):
        method.finish(graph, checked_kmeans)
    return Record(history, seconds)


@contextmanager
def whole_pass(method: Method, graph: Graph) -> Iterator[None]:
    """In this block the method sees the codes of all nodes, and holds no wider layer whole."""
    with graph.streaming(), method.using(ops_for(graph.comm, method.ops)):
        yield
    if graph.comm.size > 1:  # the ranks' weights must not drift apart by any rounding
        state = {name: value.cpu() for name, value in method.state_dict().items()}
        method.load_state_dict(graph.comm.broadcast(state))


def _any_centers(z: Tensor, n_clusters: int) -> Tensor:
    return z[:n_clusters]


def _steps(
    method: Method,
    terms: Callable[[Graph], Terms],
    parameters: list[nn.Parameter],
    graph: Graph,
    schedule: Schedule,
    rate: float,
    size: int | None,
    rng: np.random.Generator,
) -> tuple[_Epoch, TrainStep]:
    """An epoch is a step for each batch, or one step on the whole graph.

    With a `size`, batches have that many nodes and no links. Else the schedule decides.
    """
    comm, on_gpu = graph.comm, devices.is_gpu(graph.device)
    n, batches = comm.total_rows(graph.n_nodes), None
    is_batched = bool(schedule.sampling) and (schedule.batch_size or n) < n
    if is_batched and size is None:
        batches = SAMPLINGS[str(schedule.sampling)](graph, int(schedule.batch_size or n))
        rate *= batches.pace
    size = size if is_batched or (size or n) < n else None
    # Only then are the attributes on the device, and all steps of one shape.
    is_resident = on_gpu and comm.size == 1 and not is_batched

    def weighted_terms(part: Graph | Tensor = graph) -> Terms:
        part = graph.gathered(part) if isinstance(part, Tensor) else part
        ops = ops_for(part.comm, method.ops)
        with method.using(batches.ops(ops) if batches else ops):
            found = terms(part)
        if comm.size == 1:
            return found
        return {name: Term(weight, value * part.weight) for name, (weight, value) in found.items()}

    is_native = method.backend != "reference"  # that one runs as the papers' code does
    descent = TrainStep(
        weighted_terms,
        parameters,
        rate,
        is_native and is_resident and bool(schedule.cuda_graph),
        Workspace(schedule.precision, reuses_memory=not on_gpu) if is_native else None,
        schedule.weight_decay,
        comm,
    )

    def epoch(_: int) -> Tensor:
        if batches:
            return torch.stack([descent.step(batch) for batch in batches.epoch(rng)]).mean(dim=0)
        if size is None:
            return descent.step()
        order = torch.from_numpy(rng.permutation(n))
        order = order.to(graph.device, non_blocking=True) if is_resident else order
        shares = [
            descent.step(rows if is_resident else graph.batch(rows)) * (len(rows) / n)
            for rows in order.split(int(size))
        ]
        return torch.stack(shares).sum(dim=0)

    return epoch, descent


def _stretches(epochs: Iterator[Tensor], may_grow: bool) -> Iterator[list[list[float]]]:
    """Run the epochs, and read the losses of some of them at a time. Ranks must keep in step."""
    stretch, began = 1, perf_counter()
    while losses := list(islice(epochs, stretch)):
        values = torch.stack(losses).tolist()
        is_quick = perf_counter() - began < _READ_SECONDS
        if may_grow and is_quick and devices.is_gpu(losses[0].device):
            stretch = min(2 * stretch, _READ_EPOCHS)
        yield values
        began = perf_counter()


def _record(history: History, losses: dict[str, float], title: str) -> None:
    where = f"epoch {len(history['total']) + 1} of {title}"
    for name, value in losses.items():
        _check_loss(name, value, where)
        history.setdefault(name, []).append(value)


def _check_loss(name: str, value: float, where: str) -> None:
    if not math.isfinite(value):
        what = "NaN" if math.isnan(value) else "infinite"
        raise FloatingPointError(f"The loss term '{name}' is {what} in {where}. {_ADVICE}")


def check_embedding(z: Tensor, when: str) -> None:
    """Refuse an embedding whose squared distances would not be finite."""
    if not (4 * torch.linalg.vector_norm(z, dim=1).max().square()).isfinite():
        raise FloatingPointError(f"The embedding is NaN or overflows {when}. {_ADVICE}")
