"""The files of `train`, `cut` and `predict`."""

import re
import warnings
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from dcpfast.cli.run_folder.manifest import Writers
from dcpfast.core.mapped import slices
from dcpfast.estimators.stored import MODEL_FILE
from dcpfast.io.dataset import Dataset
from dcpfast.io.files import extra
from dcpfast.report import Outcome
from dcpfast.tl import annotate

ASSIGNMENTS, EMBEDDING, CELLS = "assignments.csv", "embedding.npy", "clustered.h5ad"
SUMMARY, REPORT, CHECKPOINT = "run.json", "report.html", "checkpoint.safetensors"
LEVELS = "levels.csv"
RESULTS = (ASSIGNMENTS, LEVELS, EMBEDDING, CELLS, MODEL_FILE, REPORT, SUMMARY)
_LINES = 2**14  # at a time
_QUOTED = re.compile(r'[",\r\n]')
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?([eE][+-]?\d+)?\Z)\s*[=+\-@](?!\Z)")


def is_of_a_model(summary: dict[str, Any]) -> bool:
    """Whether `train` or `cut` wrote this run.json, in any version."""
    keys = {"format_version", "command", "data", "method", "settings", "seconds", "n_clusters_from"}
    return keys <= summary.keys()


def is_of_training(summary: dict[str, Any]) -> bool:
    return is_of_a_model(summary) and "cut" not in summary


def node_files(data: Dataset, outcome: Outcome, params: dict[str, Any]) -> Writers:
    """The files that say where each node belongs. `params` are the model's."""

    def assignments(path: Path) -> None:
        with _new_csv(path) as file:
            write_assignments(file, data.nodes, outcome.clusters, outcome.confidence)

    def levels(path: Path) -> None:
        columns = {f"k{k}": labels for k, labels in outcome.levels.items()}
        with _new_csv(path) as file:
            _write_columns(file, data.nodes, columns)

    def annotated_cells(path: Path) -> None:
        annotate(data.cells, outcome, params)
        settings = extra("anndata", "h5ad", path).settings
        with warnings.catch_warnings(), settings.override(allow_write_nullable_strings=True):
            warnings.simplefilter("ignore")
            data.cells.write_h5ad(path, convert_strings_to_categoricals=False)

    embedding = partial(np.save, arr=outcome.embedding)
    writers: Writers = {ASSIGNMENTS: assignments, EMBEDDING: embedding}
    if data.cells is not None:
        writers[CELLS] = annotated_cells
    if outcome.levels:
        writers[LEVELS] = levels
    return writers


def write_assignments(
    file: TextIO, nodes: np.ndarray, clusters: np.ndarray, confidence: np.ndarray
) -> None:
    _write_columns(file, nodes, {"cluster": clusters, "confidence": confidence})


def _new_csv(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def _write_columns(file: TextIO, nodes: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
    """The columns hold numbers. One format for many lines is faster than `csv`."""
    file.write(",".join(["node", *columns]) + "\n")
    forms = ("%.6f" if values.dtype.kind == "f" else "%d" for values in columns.values())
    line = ",".join(["%s", *forms]) + "\n"
    for rows in slices(len(nodes), _LINES):
        cells = np.empty((len(nodes[rows]), 1 + len(columns)), object)
        cells[:, 0] = (
            nodes[rows] if nodes.dtype.kind in "iu" else [*map(_cell, nodes[rows].tolist())]
        )
        for at, values in enumerate(columns.values(), start=1):
            cells[:, at] = values[rows]
        file.write(line * len(cells) % tuple(cells.ravel()))


def _cell(node: object) -> str:
    """Put an apostrophe before an id that a spreadsheet would run as a formula."""
    text = f"'{node}" if _FORMULA.match(str(node)) else str(node)
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text
