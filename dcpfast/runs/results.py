"""The folder that a run writes."""

import csv
import json
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np

from dcpfast.estimators.stored import MODEL_FILE
from dcpfast.io.cells import write_cells
from dcpfast.io.dataset import Dataset

FORMAT_VERSION = 1
SUMMARY, REPORT, CHECKPOINT = "run.json", "report.html", "checkpoint.safetensors"
_ASSIGNMENTS, _EMBEDDING, _CELLS = "assignments.csv", "embedding.npy", "clustered.h5ad"
# In the order in which they are put in place or removed. The summary marks a finished run.
_FILES = (_ASSIGNMENTS, _EMBEDDING, _CELLS, MODEL_FILE, REPORT, SUMMARY, CHECKPOINT)
_STAGING = ".writing-"
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?([eE][+-]?\d+)?\Z)\s*[=+\-@](?!\Z)")

Writers = dict[str, Callable[[Path], None]]  # by the name of the file


def is_finished(folder: Path) -> bool:
    return (folder / SUMMARY).exists() and not (folder / CHECKPOINT).exists()


@contextmanager
def run_folder(
    out: Path | None, name: str, overwrite: bool, resume: bool = False
) -> Iterator[Path]:
    """Yield a folder that is known to be writable. If the run fails, no new folder stays."""
    folder = out or Path("runs", name)
    was_stopped = out and ((out / CHECKPOINT).exists() or any(out.glob(f"{_STAGING}*")))
    if out and not overwrite and not (resume and was_stopped):
        if (out / CHECKPOINT).exists():
            raise FileExistsError(
                f"{out} holds an unfinished run; pass --resume to go on with it, or --overwrite"
            )
        for file in filter(Path.exists, (out / file for file in _FILES)):
            raise FileExistsError(f"{file} exists; pass --overwrite, or choose another --out")
    missing = [parent for parent in folder.parents if not parent.exists()]
    try:
        try:
            if out is None:
                folder = _numbered_folder(folder)
                missing.insert(0, folder)
            elif not out.is_dir():
                out.mkdir(parents=True)
                missing.insert(0, out)
            TemporaryFile(dir=folder).close()
        except OSError as error:
            reason = "it is a file" if folder.is_file() else error.strerror
            raise OSError(f"cannot write to the folder {folder}: {reason}") from None
        yield folder
    except BaseException:
        for made in missing:
            with suppress(OSError):
                made.rmdir()
        raise


def _numbered_folder(prefix: Path) -> Path:
    prefix.parent.mkdir(exist_ok=True)
    numbers = count(1)
    while True:
        folder = prefix.with_name(f"{prefix.name}-{next(numbers)}")
        with suppress(FileExistsError):
            folder.mkdir()
            return folder


def node_files(
    data: Dataset, clusters: np.ndarray, confidence: np.ndarray, embedding: np.ndarray
) -> Writers:
    """The files that say where each node belongs."""

    def write_assignments(path: Path) -> None:
        with path.open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["node", "cluster", "confidence"])
            nodes = map(_as_text, data.nodes.tolist())
            shares = (f"{share:.6f}" for share in confidence.tolist())
            table.writerows(zip(nodes, clusters.tolist(), shares, strict=True))

    writers = {_ASSIGNMENTS: write_assignments, _EMBEDDING: lambda path: np.save(path, embedding)}
    if data.cells is not None:
        writers[_CELLS] = lambda path: write_cells(
            path, data.cells, clusters, confidence, embedding
        )
    return writers


def write_summary(path: Path, summary: dict[str, Any]) -> None:
    document = json.dumps({"format_version": FORMAT_VERSION} | summary, indent=1, allow_nan=False)
    path.write_text(document + "\n", encoding="utf-8")


def write_files(folder: Path, writers: Writers) -> None:
    """Write everything aside first, so that a failed write leaves an earlier run whole."""
    for stranded in folder.glob(f"{_STAGING}*"):  # by a run that was killed
        shutil.rmtree(stranded, ignore_errors=True)
    with TemporaryDirectory(prefix=_STAGING, dir=folder) as staging:
        for name, write in writers.items():
            write(Path(staging, name))
        (folder / SUMMARY).unlink(missing_ok=True)
        for name in _FILES:
            if name in writers:
                Path(staging, name).replace(folder / name)
            else:
                (folder / name).unlink(missing_ok=True)


def _as_text(node: object) -> str:
    """Put an apostrophe before an id that a spreadsheet would run as a formula."""
    return f"'{node}" if _FORMULA.match(str(node)) else str(node)
