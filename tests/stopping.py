"""Stops a fit at a chosen step."""

import signal

from dcpfast.training.step import TrainStep


class Steps:
    """Counts the steps of all stages of training."""

    def __init__(self, monkeypatch):
        self.taken, self._actions, step = 0, {}, TrainStep.step

        def counted(descent, *inputs):
            self.taken += 1
            self._actions.pop(self.taken, lambda: None)()
            return step(descent, *inputs)

        monkeypatch.setattr(TrainStep, "step", counted)

    def at(self, number, action):
        """Act as that step, counted from now, begins."""
        self._actions[self.taken + number] = action

    def signal_at(self, number, *signals):
        self.at(number, lambda: [signal.raise_signal(one) for one in signals or [signal.SIGINT]])
