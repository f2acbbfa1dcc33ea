"""The files of `train`, `cut` and `predict`."""

import warnings
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np

from dcpfast.cli.run_folder.csv_files import new_csv, write_columns, write_table
from dcpfast.cli.run_folder.manifest import Writers
from dcpfast.estimators.stored import MODEL_FILE
from dcpfast.explanation import tables
from dcpfast.explanation.findings import Outcome
from dcpfast.explanation.profiles import Profiles
from dcpfast.io.dataset import Dataset
from dcpfast.io.files import extra
from dcpfast.report.page import write_report
from dcpfast.tl import annotate

ASSIGNMENTS, EMBEDDING, CELLS = "assignments.csv", "embedding.npy", "clustered.h5ad"
SUMMARY, REPORT, CHECKPOINT = "run.json", "report.html", "checkpoint.safetensors"
LEVELS, CLUSTERS, MARKERS, COMPARISON = (
    "levels.csv",
    "clusters.csv",
    "markers.csv",
    "comparison.csv",
)
RESULTS = (
    *(ASSIGNMENTS, LEVELS, CLUSTERS, MARKERS, COMPARISON),
    *(EMBEDDING, CELLS, MODEL_FILE, REPORT, SUMMARY),
)


def is_of_a_model(summary: dict[str, Any]) -> bool:
    """Whether `train` or `cut` wrote this run.json, in any version."""
    keys = {"format_version", "command", "data", "method", "settings", "seconds", "n_clusters_from"}
    return keys <= summary.keys()


def is_of_training(summary: dict[str, Any]) -> bool:
    return is_of_a_model(summary) and "cut" not in summary


def node_files(data: Dataset, outcome: Outcome, params: dict[str, Any]) -> Writers:
    """The files that say where each node belongs. `params` are the model's."""

    def assignments(path: Path) -> None:
        with new_csv(path) as file:
            write_assignments(file, data.nodes, outcome.clusters, outcome.confidence)

    def levels(path: Path) -> None:
        columns = {f"k{k}": labels for k, labels in outcome.levels.items()}
        with new_csv(path) as file:
            write_columns(file, data.nodes, columns)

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


def cluster_files(profiles: Profiles, report: bool) -> Writers:
    """The files that describe the clusters."""

    def writer(table: Callable[[Profiles], Any]) -> Callable[[Path], None]:
        return lambda path: write_table(path, table(profiles), float_format="%.8g")

    writers: Writers = {REPORT: partial(write_report, profiles=profiles)} if report else {}
    writers |= {CLUSTERS: writer(tables.clusters), MARKERS: writer(tables.markers)}
    if profiles.comparisons:
        writers[COMPARISON] = writer(tables.comparison)
    return writers


def write_assignments(
    file: TextIO, nodes: np.ndarray, clusters: np.ndarray, confidence: np.ndarray
) -> None:
    write_columns(file, nodes, {"cluster": clusters, "confidence": confidence})
