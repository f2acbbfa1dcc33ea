"""Turns SIGINT and SIGTERM into a KeyboardInterrupt that can wait for the end of an epoch."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

_NOTICE = b"\nStopping after this epoch, with a checkpoint. Ctrl-C stops at once.\n"


class Interrupts:
    def __init__(self, verbose: bool) -> None:
        self.is_waiting = False  # a signal has come
        self.is_urgent = False  # and then a Ctrl-C
        self._verbose, self._defers = verbose, False

    @contextmanager
    def handled(self) -> Iterator[None]:
        """Only the main thread gets signals. One that is ignored, as under nohup, stays so."""
        before = {}
        try:
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    if signal.getsignal(number) not in (signal.SIG_IGN, None):
                        before[number] = signal.signal(number, self._handle)
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """The block looks at `is_waiting` when it suits it. At its end, the wait is over."""
        self._defers = True
        try:
            yield
        finally:
            self._defers = False
        if self.is_waiting:
            raise KeyboardInterrupt

    def _handle(self, number: int, _: FrameType | None) -> None:
        if self.is_waiting:
            if number == signal.SIGTERM:  # it often comes twice: to the process, and to its group
                return
            self.is_urgent = True
        self.is_waiting = True
        if self.is_urgent or not self._defers:
            raise KeyboardInterrupt
        if self._verbose:
            with suppress(OSError):
                os.write(2, _NOTICE)  # `print` fails if the signal came during another
