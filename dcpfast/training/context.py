"""What a fit is given besides its data and its parameters."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from dcpfast.core.communicator import Communicator
from dcpfast.nn import Batch
from dcpfast.training.callbacks import Callback, ProgressBar
from dcpfast.training.checkpoints import Checkpoint, TrainerCheckpoint
from dcpfast.training.schedule import Schedule
from dcpfast.training.trainer import Trainer


@dataclass(frozen=True)
class FitContext:
    comm: Communicator
    checkpoint: Checkpoint | None = None
    callbacks: Sequence[Callback] = ()

    def trainer(
        self, name: str, whole: Batch, schedule: Schedule, rng: np.random.Generator
    ) -> Trainer:
        """A fit may train several networks. The checkpoint keeps each under its `name`."""
        saving = [TrainerCheckpoint(self.checkpoint, name, rng)] if self.checkpoint else []
        bars = [ProgressBar()] if schedule.verbose and self.comm.rank == 0 else []
        return Trainer(whole, schedule, rng, [*saving, *bars, *self.callbacks])
