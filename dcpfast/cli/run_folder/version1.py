"""Tells which files are a run's, where its run.json has format version 1, which lists none."""

import io
import mmap
import re
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dcpfast.cli.run_folder import files
from dcpfast.cli.run_folder.manifest import is_plain_file, read_json
from dcpfast.estimators.stored import MODEL, MODEL_FILE

_MARKS = {files.REPORT: rb"(?s): dcpfast report</title>.*</html>\s*\Z", files.CELLS: rb"X_dcpfast"}
_TOLERANCE = 0.1  # seconds by which the files of a copied folder may be out of order


def written(folder: Path) -> list[str]:
    """The assignments and the embedding must match the saved model.

    The report and the cells must contain a known mark, and be of the same time as the others.
    """
    summary = read_json(folder / files.SUMMARY)
    if summary.get("format_version") != 1 or not files.is_of_training(summary):
        return []
    names = [files.SUMMARY]
    with suppress(OSError, ValueError, LookupError, TypeError):  # no readable model
        names += _matching_the_model(folder, summary)
    times = [(folder / name).stat().st_mtime for name in names]
    first, last = min(times) - _TOLERANCE, max(times) + _TOLERANCE
    for name, mark in _MARKS.items():
        path = folder / name
        if is_plain_file(path) and _contains(path, mark) and first < path.stat().st_mtime < last:
            names.append(name)
    return names


def _matching_the_model(folder: Path, summary: dict[str, Any]) -> list[str]:
    model = MODEL.read(folder / MODEL_FILE)
    fitted, extra = model["fitted"], model["extra"]
    if "ids" not in extra or fitted["seconds"]["train"] != summary["seconds"]["train"]:
        return []
    table, array = io.StringIO(newline=""), io.BytesIO()
    nodes = np.arange(len(fitted["labels"])) if extra["ids"] is None else extra["ids"]
    files.write_assignments(table, nodes, fitted["labels"], fitted["confidence"])
    np.save(array, fitted["embedding"])
    held = {files.ASSIGNMENTS: table.getvalue().encode(), files.EMBEDDING: array.getvalue()}
    present = (name for name in held if is_plain_file(folder / name))
    return [MODEL_FILE, *(name for name in present if (folder / name).read_bytes() == held[name])]


def _contains(path: Path, mark: bytes) -> bool:
    if not path.stat().st_size:
        return False
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as contents:
        return bool(re.search(mark, contents))
