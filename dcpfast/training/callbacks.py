"""What runs beside the training loop: the interface, and the progress bar."""

import math
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass, field

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeRemainingColumn

from dcpfast.methods.trainable import GUIDE, Trainable
from dcpfast.training.step import TrainStep

_PATIENCE, _GAIN = 1 / 6, 0.01  # in this share of its epochs, a term should fall by this share

History = dict[str, list[float]]  # each term before each epoch's step, unweighted, and "total"


@dataclass
class Stage:
    """The pretraining of one part of a method, or its training. Stages count from 0."""

    number: int
    title: str
    epochs: int
    method: Trainable
    step: TrainStep
    is_pretraining: bool
    goal: float | None = None  # the value of the guide term at which it ends early
    history: History = field(default_factory=lambda: {"total": []})
    seconds: float = 0  # in epochs, without those in `Callback.after_step`

    @property
    def done(self) -> int:
        return len(self.history["total"])

    def end_at_goal(self) -> None:
        """Or once the term has stopped falling, since equal nodes may start in two clusters."""
        if self.goal is None or not (values := self.history.get(GUIDE)):
            return
        patience = math.ceil(self.epochs * _PATIENCE)
        before = min(values[:-patience], default=math.inf)
        if values[-1] < self.goal or (1 - _GAIN) * before < min(values) == values[-1]:
            self.epochs = self.done


class Callback:
    def around(self, stage: Stage) -> AbstractContextManager[None]:
        """Enclose a stage. To skip epochs, fill in its `history` or lower its `epochs`."""
        return nullcontext()

    def restores(self, number: int) -> bool:
        """Whether it will set the weights for this stage, so that no start need be searched."""
        return False

    def before_step(self, stage: Stage, epoch: int) -> None:
        """Precede each epoch, counted from 1."""

    def after_step(self, stage: Stage, epoch: int) -> None:
        """Follow each epoch, counted from 1. A GPU may still be at work on it."""

    def after_epochs(self, stage: Stage) -> None:
        """Follow each growth of the history, which on a GPU may be by several epochs."""


class ProgressBar(Callback):
    """A bar for each stage, on standard error."""

    @contextmanager
    def around(self, stage: Stage) -> Iterator[None]:
        self._bar = Progress(
            f"{stage.title:<29}",
            BarColumn(),
            MofNCompleteColumn(),
            TimeRemainingColumn(elapsed_when_finished=True),
            "{task.description}",
            console=Console(stderr=True),
            refresh_per_second=4,
            redirect_stdout=False,
        )
        with self._bar if stage.done < stage.epochs else nullcontext():
            self._task = self._bar.add_task("", total=stage.epochs, completed=stage.done)
            yield

    def after_epochs(self, stage: Stage) -> None:
        loss = f"loss {stage.history['total'][-1]:.4g}"
        self._bar.update(self._task, total=stage.epochs, completed=stage.done, description=loss)
