"""The one training loop. It knows no method by name, and never sees a label."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from itertools import islice
from time import perf_counter
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dcpfast.core import devices
from dcpfast.methods.trainable import Part, Trainable
from dcpfast.nn import Batch
from dcpfast.training.batches import SAMPLINGS, Loader, RowLoader
from dcpfast.training.callbacks import Callback, History, Stage
from dcpfast.training.kmeans import draw_seed, kmeans
from dcpfast.training.schedule import Schedule
from dcpfast.training.step import TrainStep

_ADVICE = "Scale the attributes down, or lower the learning rate."
# Reading losses back makes the host wait for a GPU. The epochs between two reads double until they
# take this long, or are this many.
_READ_SECONDS, _READ_EPOCHS = 0.25, 64
_RESTART_EPOCHS = 10
# Without `pretrain_epochs`, pretraining ends once the guide term is so low, or else after so many
# epochs and steps.
_LEARNED, _PRETRAIN_EPOCHS, _WARM_STEPS = 0.05, 30, 300


class Record(NamedTuple):
    history: History  # of the last stage
    seconds: dict[str, float]  # "pretrain" and "train"


class Trainer:
    """Trains a method on `whole`, which has all of this rank's nodes."""

    def __init__(
        self,
        whole: Batch,
        schedule: Schedule,
        rng: np.random.Generator,
        callbacks: Sequence[Callback] = (),
    ) -> None:
        self._whole, self._schedule, self._rng, self._callbacks = whole, schedule, rng, callbacks

    def fit(self, method: Trainable, title: str = "training") -> Record:
        schedule, began, when = self._schedule, perf_counter(), "before training"
        with torch.no_grad():
            method.eval().prepare(self._whole)

        parts = method.pretraining()
        for number, part in enumerate(parts):
            loader = self._loader(schedule.pretrain_batch_size if part.in_batches else None)
            rate = schedule.pretrain_learning_rate
            epochs, goal = _extent(part, loader, schedule.pretrain_epochs)
            step = TrainStep(part.terms, part.parameters, loader, rate, schedule)
            stage = Stage(number, f"pretraining the {part.name}", epochs, method, step, True, goal)
            self._run(stage)
            when = f"after epoch {stage.done} of pretraining" if stage.done else when
            del loader, step, stage  # they hold Adam's moments
        is_restored = any(callback.restores(len(parts)) for callback in self._callbacks)
        with self._whole_pass(method):  # even if it is restored, since `start` may drop a network
            method.start(self._whole, _any_centers if is_restored else partial(self._kmeans, when))
        pretrain_seconds = perf_counter() - began

        loader = self._loader(None if schedule.sampling else schedule.batch_size)
        parameters = [parameter for parameter in method.parameters() if parameter.requires_grad]
        step = TrainStep(method.terms, parameters, loader, schedule.learning_rate, schedule)
        self._run(stage := Stage(len(parts), title, schedule.epochs, method, step, False))
        when = f"after epoch {stage.done} of {title}"
        with self._whole_pass(method):
            method.restart_empty(self._whole)
            method.finish(self._whole, partial(self._kmeans, when))
        return Record(stage.history, {"pretrain": pretrain_seconds, "train": stage.seconds})

    @contextmanager
    def _whole_pass(self, method: Trainable) -> Iterator[None]:
        """After it, all ranks have the first one's weights: unlike CPUs round differently."""
        method.eval()
        with torch.no_grad():
            yield
        if self._whole.comm.size > 1:
            method.load_state_dict(self._whole.comm.broadcast(dict(method.state_dict())))

    def _loader(self, n_rows: int | None) -> Loader:
        """With `n_rows`, batches have so many nodes and no links. Else the schedule decides."""
        sampling, size = self._schedule.sampling, self._schedule.batch_size
        if sampling and size:
            if n_rows:
                return RowLoader(self._whole, n_rows, on_host=True)
            return SAMPLINGS[sampling](self._whole, size)
        if n_rows and n_rows < self._whole.graph.links.n_nodes:
            return RowLoader(self._whole, n_rows, on_host=False)
        return Loader(self._whole)

    def _run(self, stage: Stage) -> None:
        stage.method.train()
        with closing(stage.step), ExitStack() as stack:
            for callback in self._callbacks:
                stack.enter_context(callback.around(stage))
            began = perf_counter()
            stage.end_at_goal()  # a checkpoint may have reached it
            in_step = self._whole.comm.size > 1 or stage.goal is not None
            for losses in _read_back(self._epochs(stage), in_step):
                for values in losses:
                    _record(stage, values)
                stage.end_at_goal()
                for callback in reversed(self._callbacks):
                    callback.after_epochs(stage)
            stage.seconds += perf_counter() - began

    def _epochs(self, stage: Stage) -> Iterator[Tensor]:
        for epoch in range(stage.done + 1, stage.epochs + 1):
            if epoch > stage.epochs or (not stage.is_pretraining and stage.method.has_converged()):
                return
            for callback in self._callbacks:
                callback.before_step(stage, epoch)
            losses = stage.step.loader.epoch(stage.step.step, self._rng)
            paused = perf_counter()
            for callback in self._callbacks:
                callback.after_step(stage, epoch)
            stage.seconds -= perf_counter() - paused
            if not stage.is_pretraining:
                stage.method.after_epoch(epoch)
                if epoch % _RESTART_EPOCHS == 0 and epoch < stage.epochs:
                    with torch.no_grad():
                        stage.method.eval().restart_empty(self._whole)
                    stage.method.train()
            yield losses

    def _kmeans(self, when: str, z: Tensor, n_clusters: int) -> Tensor:
        comm = self._whole.comm
        check_embedding(z := comm.all_gather(z), when)
        return comm.broadcast(kmeans(z, n_clusters, self._schedule.n_init, draw_seed(self._rng)))


def _extent(part: Part, loader: Loader, given: int | None) -> tuple[int, float | None]:
    """Return the most epochs of a part's pretraining, and any goal that ends it sooner."""
    epochs = round((_PRETRAIN_EPOCHS if given is None else given) * part.length)
    if given is None and part.is_warm:
        return max(epochs, -(-_WARM_STEPS // loader.whole_steps)), _LEARNED
    return epochs, None


def _any_centers(z: Tensor, n_clusters: int) -> Tensor:
    return z.new_zeros(n_clusters, z.shape[1])


def _read_back(epochs: Iterator[Tensor], in_step: bool) -> Iterator[list[list[float]]]:
    """Run the epochs, and yield the losses of some at a time. Or, `in_step`, one by one."""
    count, began = 1, perf_counter()
    while losses := list(islice(epochs, count)):
        values = torch.stack(losses).tolist()
        is_quick = perf_counter() - began < _READ_SECONDS
        if is_quick and not in_step and devices.is_gpu(losses[0].device):
            count = min(2 * count, _READ_EPOCHS)
        yield values
        began = perf_counter()


def _record(stage: Stage, losses: list[float]) -> None:
    where = f"epoch {stage.done + 1} of {stage.title}"
    for name, value in zip(stage.step.names, losses, strict=True):
        _check_loss(name, value, where)
        stage.history.setdefault(name, []).append(value)


def _check_loss(name: str, value: float, where: str) -> None:
    if not math.isfinite(value):
        what = "NaN" if math.isnan(value) else "infinite"
        raise FloatingPointError(f"The loss term '{name}' is {what} in {where}. {_ADVICE}")


def check_embedding(z: Tensor, when: str) -> None:
    """Refuse an embedding whose squared distances would not be finite."""
    if not (4 * torch.linalg.vector_norm(z, dim=1).max().square()).isfinite():
        raise FloatingPointError(f"The embedding is NaN or overflows {when}. {_ADVICE}")
