"""Turns SIGINT and SIGTERM into a KeyboardInterrupt that can wait for the end of an epoch."""

import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from types import FrameType

_NOTICE, _SOONER = b"\nStopping after this epoch, with a checkpoint.", b" Ctrl-C stops at once."


class Interrupts:
    def __init__(self, verbose: bool, is_launched: bool) -> None:
        self._notice = _NOTICE + _SOONER * (not is_launched) + b"\n"  # torchrun takes a second one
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
                os.write(2, self._notice)  # `print` fails if the signal came during another
