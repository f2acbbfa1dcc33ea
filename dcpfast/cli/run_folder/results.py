"""The folder of `train`, `cut` or `predict`: what it may replace there, and what it must not."""

from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open

from dcpfast.cli.run_folder import files, version1
from dcpfast.cli.run_folder.exports import check_place, write_export
from dcpfast.cli.run_folder.manifest import Checksums, Manifest, Writers, is_among, is_plain_file
from dcpfast.io.dataset import Dataset
from dcpfast.training.checkpoints.file import CHECKPOINT as CHECKPOINT_FORMAT

FORMAT_VERSION = 2


class Results:
    """Writes a run's files into a folder whose lock the caller holds.

    It checks that they may be written there three times: at once, when the data has been read, and
    just before the files move in.

    Args:
        names: What the run will write, beside run.json and the files on its nodes.
        inputs: The files that it is known to read.
        exports: The files that it will write elsewhere.
    """

    def __init__(
        self,
        folder: Path,
        names: Iterable[str],
        inputs: Iterable[Path],
        overwrite: bool,
        resume: bool = False,
        exports: Iterable[Path] = (),
    ) -> None:
        self.folder, self._manifest = folder, _manifest(folder)
        self._names, self._inputs = [files.ASSIGNMENTS, files.EMBEDDING, *names], [*inputs]
        if has_checkpoint(folder) and not (overwrite or resume):
            raise FileExistsError(
                f"{folder} holds an unfinished run; pass --overwrite to drop it, or pass --resume "
                "to its own command"
            )
        was_killed = bool(self._manifest.staging_folders()) and not self._manifest.path.exists()
        self._may_replace = overwrite or (resume and (has_checkpoint(folder) or was_killed))
        self._exports = [*exports]
        self._check()
        self._check_exports()

    def expect(self, data: Dataset) -> None:
        """Check again, with the files that the data came from and those that it will add."""
        self._names += [] if data.cells is None else [files.CELLS]
        self._names += [files.COMPARISON] if data.compared else []
        self._inputs += data.files
        self._check()
        self._check_exports()

    def write(
        self,
        writers: Writers,
        summary: dict[str, Any],
        exports: Mapping[Path, Callable[[Path], object]],
    ) -> None:
        """An export that fails raises its error only once the run is safe."""
        earlier, failure = self._manifest.read(), None
        exported: Checksums = {}
        for path, write in exports.items():
            try:
                exported |= write_export(path, write, earlier, self._inputs)
            except Exception as error:
                failure = error
        self._names += writers
        self._manifest.write(writers, summary | {"exports": exported}, self._check, files.RESULTS)
        self.drop_checkpoint()
        if failure:
            failure.__notes__ = [f"The export failed, but the run is complete in {self.folder}."]
            raise failure

    def drop_checkpoint(self) -> None:
        if has_checkpoint(self.folder):
            (self.folder / files.CHECKPOINT).unlink()

    def _check_exports(self) -> None:
        own = [self.folder / name for name in (*files.RESULTS, files.CHECKPOINT)]
        for path in self._exports:
            check_place(path, self._inputs, own, self._may_replace)

    def _check(self) -> Checksums:
        written = self._manifest.written()
        earlier = [self.folder / name for name in files.RESULTS if name in written]
        checkpoint = [self.folder / files.CHECKPOINT] if has_checkpoint(self.folder) else []
        staged = [file for folder in self._manifest.staging_folders() for file in folder.iterdir()]
        needed = [self.folder / name for name in self._names]
        for path in filter(Path.exists, needed + earlier + checkpoint + staged):
            if is_among(path, self._inputs):
                raise FileExistsError(
                    f"{path} is an input of this run, so it is never replaced or removed; choose "
                    "another --out"
                )
        self._manifest.require_free((p.name for p in needed if p not in checkpoint), written)
        if earlier and not self._may_replace:
            raise FileExistsError(f"{earlier[0]} exists; pass --overwrite, or choose another --out")
        return written


def finished_run(folder: Path) -> dict[str, Any] | None:
    """Return the run.json, of any version, of a training that has ended."""
    summary = _manifest(folder).read()
    return summary if files.is_of_training(summary) and not has_checkpoint(folder) else None


def _manifest(folder: Path) -> Manifest:
    return Manifest(folder / files.SUMMARY, FORMAT_VERSION, version1.written)


def has_checkpoint(folder: Path) -> bool:
    """A checkpoint changes during a run, so no manifest lists it. Its metadata identifies it."""
    if is_plain_file(path := folder / files.CHECKPOINT):
        with suppress(SafetensorError, OSError), safe_open(path, framework="numpy") as file:
            return (file.metadata() or {}).get("kind") == CHECKPOINT_FORMAT.kind
    return False
