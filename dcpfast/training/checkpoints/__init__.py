"""Lets a fit that was stopped go on where it was, and end with the same bits.

A fit repeats exactly, so a resumed one runs again from its start, and skips the finished epochs.
"""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.context import set_to
from dcpfast.core.storage import Location
from dcpfast.training.checkpoints.file import Checkpoint, active
from dcpfast.training.checkpoints.interrupts import Interrupts


@contextmanager
def checkpointing(
    path: Location,
    identity: dict[str, Any],
    resume: bool,
    *,
    interval: float | None = None,
    verbose: bool = True,
    comm: Communicator = SINGLE_PROCESS,
) -> Iterator[Checkpoint]:
    """Keep the progress of the fit in this block at `path`: at intervals, and on SIGINT or SIGTERM.

    Either signal ends the block with KeyboardInterrupt. The caller deletes the file in the end.

    Args:
        identity: JSON values that tell this run from others, such as its settings and a hash of
            its data.
        resume: Go on from the file, if there is one. Its identity must be the same.
        interval: The seconds of epochs between writes. By default they grow from 2 to 30.
        verbose: Say on standard error where it resumes, and that a signal has arrived.
        comm: Its first rank alone reads and writes the file.
    """
    interrupts = Interrupts(verbose, is_launched=comm.size > 1)
    checkpoint = Checkpoint(Path(path), identity, resume, interval, interrupts, comm)
    if verbose and checkpoint.resumed_at:
        print(f"Resuming after {checkpoint.resumed_at}.", file=sys.stderr)
    with set_to(active, checkpoint), checkpoint.interrupts.handled():
        try:
            yield checkpoint
        except (KeyboardInterrupt, ConnectionError):
            if not checkpoint.interrupts.is_urgent:
                checkpoint.write()
            raise


def pinned_step(choose: Callable[[int | None], int]) -> int:
    """Return the nodes in a step of the next fit. `choose` is told those of a resumed one."""
    return checkpoint.pinned_step(choose) if (checkpoint := active.get()) else choose(None)


def pin(rng: np.random.Generator) -> None:
    """Begin a fit. A resumed one draws the numbers that it drew before, even without a seed."""
    if checkpoint := active.get():
        checkpoint.pin(rng)
