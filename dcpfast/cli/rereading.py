"""Reads a finished run's data again, and makes sure that it is what the model was fitted on."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dcpfast.cli.job import Job
from dcpfast.cli.resuming import checksum_of, labels_checksum
from dcpfast.cli.run_folder.trained import TrainedRun
from dcpfast.cli.terminal import reason
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.metrics import label_scores
from dcpfast.estimators.inspection import ROUNDING, are_fitted_rows
from dcpfast.io.dataset import Dataset
from dcpfast.preprocessing.links import undirected


class Reread(NamedTuple):
    data: Dataset
    directory: str | None  # that the paths of the run's command start from


def without_data(trained: TrainedRun) -> Reread:
    """What the model alone knows of the data: its ids."""
    nothing = np.empty((len(trained.model.labels_), 0), np.float32)
    data = Dataset(Path(trained.summary["data"]).stem, nothing, ids=trained.extra["ids"])
    return Reread(data, trained.training["directory"])


class DataSearch(NamedTuple):
    trained: TrainedRun
    job: Job  # of its training

    def named_paths(self) -> list[Path]:
        """All that the run's command may have meant, in each directory that is searched."""
        return [path for directory in self._directories() for path in self._paths(directory)]

    def read(self) -> Reread:
        """Raise a ValueError that completes "The data ...", if no directory has it unchanged."""
        faults: dict[tuple[Path, ...], str] = {}
        for directory in self._directories():
            if (paths := self._paths(directory)) in faults:
                continue
            try:
                with _working_in(directory), warnings.catch_warnings():
                    warnings.simplefilter("ignore")  # the training showed them
                    data = self.job.read(self.trained.model, n_ranks=1)
                    data = replace(data, files=tuple(file.absolute() for file in data.files))
                    found = _changed(data, self.trained)
            except (ValueError, OSError, MemoryError, ImportError) as error:
                faults[paths] = f"cannot be read again ({reason(error).rstrip('.')})"
                continue
            if found is None:
                return Reread(replace(data, links=None), str(directory))
            faults[paths] = f"has changed: it now has other {found}"
        raise ValueError(min(faults.values(), key=lambda fault: fault.startswith("cannot")))

    def _directories(self) -> list[Path]:
        """Where the run started. It may have moved with its data, and version 1 does not say."""
        folder, recorded = self.trained.folder.resolve(), self.trained.training["directory"]
        likely = [Path.cwd(), folder.parent, folder.parent.parent, folder]
        return [*filter(os.path.isdir, [Path(recorded), *likely] if recorded else likely)]

    def _paths(self, directory: Path) -> tuple[Path, ...]:
        """--edges may name a part of the data, and --labels a column or FILE:COLUMN."""
        labels = self.job.request.labels or ""
        ends = [len(labels), *(at for at, char in enumerate(labels) if char == ":")]
        names = filter(None, [self.job.request.edges, *(labels[:end] for end in ends)])
        others = filter(os.path.exists, (directory / name for name in names))
        return directory / self.job.data, *others


@contextmanager
def _working_in(directory: Path) -> Iterator[None]:
    before = Path.cwd()
    os.chdir(directory)
    try:
        yield
    finally:
        os.chdir(before)


def _changed(data: Dataset, trained: TrainedRun) -> str | None:
    """Name what is not as it was."""
    model = trained.model
    if _as_texts(data.nodes) != _as_texts(without_data(trained).data.nodes):
        return "nodes, or another order"
    try:
        matrix, _ = model._new_columns(data.attributes, data.study, are_fitted=True)
    except ValueError:
        return "columns"
    if not _has_same_attributes(matrix, trained):
        return "attributes"
    if not _has_same_links(data, trained):
        return "links"
    return None if _has_same_labels(data, trained) else "labels"


def _as_texts(nodes: np.ndarray) -> list[str]:
    return [*map(str, nodes.tolist())]


def _has_same_attributes(matrix: Any, trained: TrainedRun) -> bool:
    """An encoding rounds by the number of threads, so its checksum may differ for equal data.

    Then, and where version 1 has no checksum, each row is compared with the model's reduced copy.
    """
    fitted, recorded = trained.model._model, trained.summary.get("checksums")
    if recorded and trained.model._encoding is None:
        return checksum_of(matrix, SINGLE_PROCESS) == recorded["attributes"]
    if fitted.rows is None and (width := getattr(matrix, "shape", (0, 0))[1]):
        return trained.summary["n_attributes"] == width
    return are_fitted_rows(trained.model, matrix)


def _has_same_links(data: Dataset, trained: TrainedRun) -> bool:
    """Version 1 read some weights in another way, so only the linked pairs count there.

    It also found the links in space in another way, so those tell nothing.
    """
    source, is_version_1 = trained.summary["links_from"], "checksums" not in trained.summary
    if source == "neighbors" or (source == "spatial" and is_version_1):
        return True
    if data.links is None:
        return False
    fitted, links = trained.model.adjacency_, undirected(data.links, len(data.nodes))
    if is_version_1:
        fitted, links = fitted.sign(), links.sign()
    return links.nnz == fitted.nnz and abs(links - fitted).max() <= ROUNDING * fitted.data.mean()


def _has_same_labels(data: Dataset, trained: TrainedRun) -> bool:
    """Without a checksum, they must give the score that the run had."""
    if recorded := trained.summary.get("checksums"):
        return labels_checksum(data) == recorded["labels"]
    if (was := trained.summary["metrics"].get("ari")) is None:
        return True
    scores = {} if data.labels is None else label_scores(data.labels, trained.model.labels_)
    return bool(np.isclose(scores.get("ari", np.nan), was))
