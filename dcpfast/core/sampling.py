"""Samples of rows that are the same on every rank."""

from typing import Any

import numpy as np

from dcpfast.core.communicator import Communicator


def sample(n: int, most: int, rng: np.random.Generator) -> np.ndarray:
    """Return at most `most` of the numbers below n, in order."""
    return np.arange(n) if n <= most else np.sort(rng.choice(n, most, replace=False))


def gather_sample(x: Any, most: int, rng: np.random.Generator, comm: Communicator) -> Any:
    """Give every rank a copy of the same sample of all ranks' rows."""
    return comm.gather_rows(x, sample(comm.total_rows(x.shape[0]), most, rng))
