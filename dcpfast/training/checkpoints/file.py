"""The checkpoint of one fit: whose it is, and how far each of its trainings has come."""

import json
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from dcpfast.core.communicator import Communicator
from dcpfast.core.storage import Format, Location
from dcpfast.core.storage.atomic import remove_leftovers
from dcpfast.training.checkpoints.interrupts import Interrupts
from dcpfast.training.checkpoints.interval import SaveInterval

Entry = dict[str, Any]


def _to_version_2(contents: dict[str, Any]) -> None:
    """Version 1 listed the trainings in their order. Their weights tell which each was."""
    trainings = {}
    for entry in filter(None, contents["trainings"]):
        start = entry["inputs"]["shapes"].get("earlier.0.weight")
        trainings[f"auto {start[1]}" if start else "method"] = entry
    if contents["identity"].get("init") == "warm":  # its networks have learned unscaled inputs
        trainings.pop("method", None)
    contents["trainings"], contents["rng"] = trainings, contents.pop("seeds")[0]
    contents["identity"].pop("max_clusters", None)
    contents["step_nodes"] = next(iter(contents.pop("steps", [])), None)


CHECKPOINT = Format("dcpfast checkpoint", 2, (_to_version_2,))


class Checkpoint:
    """Keeps a fit's progress at `path`. The caller deletes the file in the end.

    Args:
        identity: JSON values that tell this run from others, such as its settings and a hash of
            its data.
        resume: Go on from the file, if there is one. Its identity must be the same.
        comm: Its first rank alone reads and writes the file.
        interval: The seconds of epochs between writes. By default they grow from 2 to 30.
        verbose: Say on standard error where it resumes, and that a signal has arrived.
    """

    def __init__(
        self,
        path: Location,
        identity: dict[str, Any],
        resume: bool,
        comm: Communicator,
        *,
        interval: float | None = None,
        verbose: bool = True,
    ) -> None:
        self._path, self._is_written, self._is_writer = Path(path), True, comm.rank == 0
        self._identity = json.loads(json.dumps(identity))  # tuples become lists, on both sides
        self.interval = SaveInterval(interval)
        self.interrupts = Interrupts(verbose, is_launched=comm.size > 1)
        stored = comm.broadcast(self._read(resume) if self._is_writer else {})
        self._rng = stored.get("rng")
        self.step_nodes: int | None = stored.get("step_nodes")
        self.trainings: dict[str, Entry] = stored.get("trainings", {})  # the latest is the last
        self.resumed_at = self._position()  # such as "epoch 7 of training"
        if verbose and self.resumed_at:
            print(f"Resuming after {self.resumed_at}.", file=sys.stderr)

    @contextmanager
    def on_signals(self) -> Iterator[None]:
        """In this block, SIGINT and SIGTERM write the file and raise KeyboardInterrupt."""
        with self.interrupts.handled():
            try:
                yield
            except (KeyboardInterrupt, ConnectionError):
                if not self.interrupts.is_urgent:
                    self.write()
                raise

    def begin(self, rng: np.random.Generator, step_nodes: int) -> None:
        """A resumed fit draws the numbers that it drew before, even without a seed."""
        rng.bit_generator.state = self._rng = self._rng or rng.bit_generator.state
        self.step_nodes = step_nodes

    def keep(self, name: str, entry: Entry) -> None:
        self.trainings.pop(name, None)
        self.trainings[name], self._is_written = entry, False

    def write(self) -> None:
        if self._is_written or not self._is_writer:
            return
        contents = {"identity": self._identity, "rng": self._rng, "step_nodes": self.step_nodes}
        try:
            CHECKPOINT.write(self._path, contents | {"trainings": self.trainings})
        except OSError as error:  # a full disk is no reason to give up the training too
            warnings.warn(f"The checkpoint was not written: {error}", stacklevel=1)
        else:
            self._is_written = True

    def _read(self, resume: bool) -> dict[str, Any]:
        remove_leftovers(self._path)
        if not (resume and self._path.exists()):
            return {}
        stored = CHECKPOINT.read(self._path)
        if found := list(_differences(stored["identity"], self._identity)):
            raise ValueError(f"cannot resume from {self._path}: {'; '.join(found)}")
        return stored

    def _position(self) -> str | None:
        last = next(reversed(self.trainings.values()), None)
        return f"epoch {len(last['history']['total'])} of {last['title']}" if last else None


def _differences(old: dict[str, Any], new: dict[str, Any], prefix: str = "") -> Iterator[str]:
    for key in old | new:
        if isinstance(old.get(key), dict) and isinstance(new.get(key), dict):
            yield from _differences(old[key], new[key], f"{prefix}{key}.")
        elif key not in old or key not in new or old[key] != new[key]:
            was, now = (repr(side[key]) if key in side else "not set" for side in (old, new))
            yield f"{prefix}{key} was {was} and is now {now}"
