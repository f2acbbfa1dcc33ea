"""The folder of a run of `train` or `predict`: what it may replace there, and what it must not."""

from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from dcpfast.cli.run_folder import version1
from dcpfast.cli.run_folder.files import (
    ASSIGNMENTS,
    CELLS,
    CHECKPOINT,
    EMBEDDING,
    RESULTS,
    SUMMARY,
    is_of_training,
)
from dcpfast.cli.run_folder.record import Checksums, Record, Writers, is_plain_file
from dcpfast.io.dataset import Dataset
from dcpfast.training.checkpoints.file import CHECKPOINT as CHECKPOINT_FORMAT

FORMAT_VERSION = 2


class Results:
    """For the holder of the folder. It is checked at once, with the data, and at the writing.

    Args:
        names: What the run will write, beside run.json and the files on its nodes.
        inputs: The files that it is known to read.
    """

    def __init__(
        self,
        folder: Path,
        names: Iterable[str],
        inputs: Iterable[Path],
        overwrite: bool,
        resume: bool = False,
    ) -> None:
        self.folder, self._record = folder, _record(folder)
        self._names, self._inputs = [ASSIGNMENTS, EMBEDDING, *names], [*inputs]
        if _has_checkpoint(folder) and not (overwrite or resume):
            raise FileExistsError(
                f"{folder} holds an unfinished run; pass --overwrite to drop it, or pass --resume "
                "to its own command"
            )
        was_killed = bool(self._record.stranded()) and not self._record.path.exists()
        self._replaces = overwrite or (resume and (_has_checkpoint(folder) or was_killed))
        self._check()

    def expect(self, data: Dataset) -> None:
        self._names += [CELLS] * (data.cells is not None)
        self._inputs += data.files
        self._check()

    def write(self, writers: Writers, summary: dict[str, Any]) -> None:
        self._names += writers
        self._record.write(writers, summary, self._check, removes=RESULTS)
        self.drop_checkpoint()

    def drop_checkpoint(self) -> None:
        if _has_checkpoint(self.folder):
            (self.folder / CHECKPOINT).unlink()

    def _check(self) -> Checksums:
        written = self._record.written()
        earlier = [self.folder / name for name in RESULTS if name in written]
        checkpoint = [self.folder / CHECKPOINT] * _has_checkpoint(self.folder)
        stranded = [file for aside in self._record.stranded() for file in aside.iterdir()]
        needed = (self.folder / name for name in self._names)
        for path in filter(Path.exists, (*needed, *earlier, *checkpoint, *stranded)):
            if any(given.exists() and given.samefile(path) for given in self._inputs):
                raise FileExistsError(
                    f"{path} is an input of this run, so it is never replaced or removed; choose "
                    "another --out"
                )
        self._record.require_free(self._names, [*written, *(path.name for path in checkpoint)])
        if earlier and not self._replaces:
            raise FileExistsError(f"{earlier[0]} exists; pass --overwrite, or choose another --out")
        return written


def finished_run(folder: Path) -> dict[str, Any] | None:
    """Return the run.json, of any version, of a training that has ended."""
    summary = _record(folder).read()
    return summary if is_of_training(summary) and not _has_checkpoint(folder) else None


def _record(folder: Path) -> Record:
    return Record(folder / SUMMARY, FORMAT_VERSION, version1.written)


def _has_checkpoint(folder: Path) -> bool:
    """It changes as a run goes on, so no record lists it. It says itself what it is."""
    if is_plain_file(path := folder / CHECKPOINT):
        with suppress(SafetensorError, OSError), safe_open(path, framework="numpy") as file:
            return (file.metadata() or {}).get("kind") == CHECKPOINT_FORMAT.kind
    return False
