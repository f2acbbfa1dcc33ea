"""Says when to write a checkpoint, by the time spent in epochs."""

from time import perf_counter

# The seconds of epochs between two writes double from the first to the second.
_FIRST_INTERVAL, _LONGEST_INTERVAL = 2.0, 30.0
_WRITING_SHARE = 0.02  # of the time; a slow write stretches the next interval beyond those


class SaveInterval:
    def __init__(self, interval: float | None) -> None:
        self._is_fixed = interval is not None
        self._shortest = self._interval = _FIRST_INTERVAL if interval is None else interval
        self._unsaved = self._least = self._since = 0.0

    def start(self) -> None:
        self._since = perf_counter()

    def is_due(self, ends_stage: bool) -> bool:
        """The end of a stage comes sooner, since the work after it may be long."""
        now = perf_counter()
        self._unsaved, self._since = self._unsaved + now - self._since, now
        return self._unsaved >= max(self._shortest if ends_stage else self._interval, self._least)

    def wrote(self, seconds: float) -> None:
        self._unsaved, self._since = 0.0, perf_counter()
        if not self._is_fixed:
            self._interval = min(2 * self._interval, _LONGEST_INTERVAL)
            self._least = seconds / _WRITING_SHARE
