"""Stops a fit at a chosen step, and keeps its checkpoint."""

import signal

from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST
from dcpfast.preprocessing.prepared import prepare
from dcpfast.training.checkpoints import Checkpoint
from dcpfast.training.context import FitContext
from dcpfast.training.step import TrainStep


class Steps:
    """Counts the steps of all stages of training."""

    def __init__(self, monkeypatch):
        self.taken, self._actions, step = 0, {}, TrainStep.step

        def counted(train_step, *inputs):
            self.taken += 1
            self._actions.pop(self.taken, lambda: None)()
            return step(train_step, *inputs)

        monkeypatch.setattr(TrainStep, "step", counted)

    def at(self, number, action):
        """Act as that step, counted from now, begins."""
        self._actions[self.taken + number] = action

    def signal_at(self, number, *signals):
        self.at(number, lambda: [signal.raise_signal(one) for one in signals or [signal.SIGINT]])


def checkpoint_at(path, identity=None, resume=True, **options):
    return Checkpoint(path, identity or {}, resume, SINGLE_PROCESS, **options)


def fit_under(checkpoint, model, x, links):
    with checkpoint.on_signals():
        data = prepare(x, links, model.scale, HOST)
        return model.fit_prepared(data, FitContext(SINGLE_PROCESS, checkpoint))
