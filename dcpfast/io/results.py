"""The folder that a run writes."""

import csv
import json
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile
from typing import Any

import numpy as np

FORMAT_VERSION = 1
_FILES = ("assignments.csv", "embedding.npy", "run.json")  # the last marks a finished run
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?\Z)\s*[=+\-@]")


@contextmanager
def run_folder(out: Path | None, name: str, overwrite: bool) -> Iterator[Path]:
    """Yield a folder that is known to be writable. If the run fails, no new folder stays."""
    folder = out or Path("runs", name)
    if out and not overwrite:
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


def write_results(
    folder: Path,
    ids: np.ndarray,
    clusters: np.ndarray,
    confidence: np.ndarray,
    embedding: np.ndarray,
    summary: dict[str, Any],
) -> None:
    """Write everything aside first, so that a failed write leaves an earlier run whole."""
    with TemporaryDirectory(prefix=".writing-", dir=folder) as staging:
        assignments, embedding_file, summary_file = (Path(staging, name) for name in _FILES)
        with assignments.open("w", encoding="utf-8", newline="") as file:
            table = csv.writer(file, lineterminator="\n")
            table.writerow(["node", "cluster", "confidence"])
            nodes, shares = map(_as_text, ids.tolist()), (f"{c:.6f}" for c in confidence.tolist())
            table.writerows(zip(nodes, clusters.tolist(), shares, strict=True))
        np.save(embedding_file, embedding)
        document = json.dumps(
            {"format_version": FORMAT_VERSION} | summary, indent=1, allow_nan=False
        )
        summary_file.write_text(document + "\n", encoding="utf-8")

        (folder / summary_file.name).unlink(missing_ok=True)
        for name in _FILES:
            Path(staging, name).replace(folder / name)


def _as_text(node: object) -> str:
    """Put an apostrophe before an id that a spreadsheet would run as a formula."""
    return f"'{node}" if _FORMULA.match(str(node)) else str(node)
