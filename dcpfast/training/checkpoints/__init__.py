"""Lets a fit that was stopped go on where it was, and end with the same bits.

A fit repeats exactly, so a resumed one runs again from its start, and skips the finished epochs.
"""

from dcpfast.training.checkpoints.callback import TrainerCheckpoint
from dcpfast.training.checkpoints.file import Checkpoint

__all__ = ["Checkpoint", "TrainerCheckpoint"]
