"""The checkpoint of one run: whose it is, and an entry for each call of the trainer so far."""

import json
import warnings
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from dcpfast.core.communicator import Communicator
from dcpfast.core.storage import Format
from dcpfast.core.storage.atomic import remove_leftovers
from dcpfast.training.checkpoints.interrupts import Interrupts
from dcpfast.training.checkpoints.interval import SaveInterval

CHECKPOINT = Format("dcpfast checkpoint", 1)

Entry = dict[str, Any]

active: ContextVar["Checkpoint | None"] = ContextVar("checkpoint", default=None)


class Checkpoint:
    """`resumed_at` and `saved_at` read like "epoch 7 of training", or are None."""

    def __init__(
        self,
        path: Path,
        identity: dict[str, Any],
        resume: bool,
        interval: float | None,
        interrupts: Interrupts,
        comm: Communicator,
    ) -> None:
        self.interrupts, self.pace, self._path = interrupts, SaveInterval(interval), path
        self._identity = json.loads(json.dumps(identity))  # tuples become lists, on both sides
        self._seeds: list[Any] = []
        self._steps: list[int] = []  # the nodes in a step of each fit
        self._entries: list[Entry | None] = []
        self._fits = self._trainings = 0
        self._is_written, self._is_writer = True, comm.rank == 0
        if self._is_writer:
            remove_leftovers(path)
        if self._is_writer and resume and path.exists():
            stored = CHECKPOINT.read(path)
            if differences := list(_differences(stored["identity"], self._identity)):
                raise ValueError(f"cannot resume from {path}: {'; '.join(differences)}")
            self._seeds, self._entries = stored["seeds"], stored["trainings"]
            self._steps = stored.get("steps", [])
        kept = self._seeds, self._steps, self._entries
        self._seeds, self._steps, self._entries = comm.broadcast(kept)
        self.resumed_at = self.saved_at = self._position()

    def pinned_step(self, choose: Callable[[int | None], int]) -> int:
        nodes = choose(self._steps[self._fits] if self._fits < len(self._steps) else None)
        self._steps[self._fits : self._fits + 1] = [nodes]
        return nodes

    def pin(self, rng: np.random.Generator) -> None:
        if self._fits == len(self._seeds):
            self._seeds.append(rng.bit_generator.state)
        rng.bit_generator.state = self._seeds[self._fits]
        self._fits += 1

    def next_training(self, is_same: Callable[[Entry], bool]) -> Entry | None:
        """Return where the next call of the trainer had got to, if it began as this one does."""
        number, self._trainings = self._trainings, self._trainings + 1
        if number == len(self._entries):
            self._entries.append(None)
        entry = self._entries[number]
        if entry and not is_same(entry):
            warnings.warn(
                "The steps before training give other results than when the checkpoint was "
                "written, as they can on another machine, so this training starts over.",
                stacklevel=1,
            )
            self._entries[number:] = [None]
        return self._entries[number]

    def keep(self, entry: Entry) -> None:
        self._entries[self._trainings - 1], self._is_written = entry, False

    def write(self) -> None:
        if self._is_written or not self._is_writer:
            return
        contents = {"identity": self._identity, "seeds": self._seeds, "trainings": self._entries}
        try:
            CHECKPOINT.write(self._path, contents | {"steps": self._steps})
        except OSError as error:  # a full disk is no reason to give up the training too
            warnings.warn(f"The checkpoint was not written: {error}", stacklevel=1)
        else:
            self.saved_at, self._is_written = self._position(), True

    def _position(self) -> str | None:
        last = next(filter(None, reversed(self._entries)), None)
        return f"epoch {len(last['history']['total'])} of {last['title']}" if last else None


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in old | new:
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from _differences(old[key], new[key], f"{prefix}{key}.")
        elif key not in old or key not in new or old[key] != new[key]:
            was, now = (repr(side[key]) if key in side else "not set" for side in (old, new))
            yield f"{prefix}{key} was {was} and is now {now}"
