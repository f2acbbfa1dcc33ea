"""Seeds the layers of `torch.nn`, which draw from torch's global generators and take no other."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from dcpfast.training.callbacks import Callback, Stage

_ONE_BORROWER = threading.RLock()  # all threads share the generators, so they take turns


class Seeding(Callback):
    """An epoch's numbers follow from its place alone, so a resumed run draws the same ones."""

    def __init__(self, seed: int, device: torch.device) -> None:
        self._seed, self._generators = seed, [torch.default_generator]
        if device.type == "cuda" and torch.cuda.is_initialized():
            self._generators.append(torch.cuda.default_generators[device.index])

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        """Seed the generators for this block, and leave them as they were."""
        with _ONE_BORROWER:
            states = [generator.get_state() for generator in self._generators]
            try:
                self._reseed()
                yield
            finally:
                for generator, state in zip(self._generators, states, strict=True):
                    generator.set_state(state)

    @contextmanager
    def around(self, stage: Stage) -> Iterator[None]:
        yield
        self._reseed(stage.number, 0)  # for `start` or `finish`

    def before_step(self, stage: Stage, epoch: int) -> None:
        self._reseed(stage.number, epoch)

    def _reseed(self, *place: int) -> None:
        (seed,) = np.random.SeedSequence(self._seed, spawn_key=place).generate_state(1, np.uint64)
        for generator in self._generators:
            generator.manual_seed(int(seed))
