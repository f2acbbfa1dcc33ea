"""The files of `train` and `predict`."""

import csv
import re
import warnings
from functools import partial
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from dcpfast.cli.run_folder.manifest import Writers
from dcpfast.estimators.stored import MODEL_FILE
from dcpfast.io.dataset import Dataset
from dcpfast.io.files import extra

ASSIGNMENTS, EMBEDDING, CELLS = "assignments.csv", "embedding.npy", "clustered.h5ad"
SUMMARY, REPORT, CHECKPOINT = "run.json", "report.html", "checkpoint.safetensors"
RESULTS = (ASSIGNMENTS, EMBEDDING, CELLS, MODEL_FILE, REPORT, SUMMARY)
_FORMULA = re.compile(r"(?![+-]\d+(\.\d+)?([eE][+-]?\d+)?\Z)\s*[=+\-@](?!\Z)")


def is_of_training(summary: dict[str, Any]) -> bool:
    """Whether `train` wrote this run.json, in any version."""
    keys = {"format_version", "command", "data", "method", "settings", "seconds", "n_clusters_from"}
    return keys <= summary.keys()


def node_files(
    data: Dataset, clusters: np.ndarray, confidence: np.ndarray, embedding: np.ndarray
) -> Writers:
    """The files that say where each node belongs."""

    def assignments(path: Path) -> None:
        with path.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            write_assignments(file, data.nodes, clusters, confidence)

    def annotated_cells(path: Path) -> None:
        names = [str(cluster) for cluster in range(clusters.max() + 1)]
        categories = pd.Categorical.from_codes(clusters, names)
        data.cells.obs["dcpfast"] = categories.remove_unused_categories()
        data.cells.obs["dcpfast_confidence"] = confidence
        data.cells.obsm["X_dcpfast"] = embedding
        settings = extra("anndata", "h5ad", path).settings
        with warnings.catch_warnings(), settings.override(allow_write_nullable_strings=True):
            warnings.simplefilter("ignore")
            data.cells.write_h5ad(path, convert_strings_to_categoricals=False)

    writers: Writers = {ASSIGNMENTS: assignments, EMBEDDING: partial(np.save, arr=embedding)}
    if data.cells is not None:
        writers[CELLS] = annotated_cells
    return writers


def write_assignments(
    file: TextIO, nodes: np.ndarray, clusters: np.ndarray, confidence: np.ndarray
) -> None:
    plain = csv.writer(file, lineterminator="\n")
    quoted = csv.writer(file, lineterminator="\n", quoting=csv.QUOTE_ALL)
    plain.writerow(["node", "cluster", "confidence"])
    rows = zip(map(_as_text, nodes.tolist()), clusters.tolist(), confidence.tolist(), strict=True)
    for node, cluster, share in rows:
        # Before Python 3.13, csv quotes only the line ends that it writes itself.
        (quoted if "\r" in node else plain).writerow([node, cluster, f"{share:.6f}"])


def _as_text(node: object) -> str:
    """Put an apostrophe before an id that a spreadsheet would run as a formula."""
    return f"'{node}" if _FORMULA.match(str(node)) else str(node)
