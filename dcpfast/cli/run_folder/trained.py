"""A finished run of the default method, as `cut` reads it."""

from pathlib import Path
from typing import Any, NamedTuple

from dcpfast.cli.run_folder import files
from dcpfast.cli.run_folder.manifest import read_json
from dcpfast.cli.run_folder.results import FORMAT_VERSION
from dcpfast.estimators import GraphClustering
from dcpfast.estimators.loading import load_model
from dcpfast.estimators.stored import MODEL_FILE

_OF_TRAINING = ("command", "directory", "seconds", "warnings")  # which a cut has its own of


class TrainedRun(NamedTuple):
    folder: Path
    summary: dict[str, Any]  # its run.json, of any version
    model: GraphClustering  # on the CPU, where cuts are made
    extra: dict[str, Any]  # what `train` stored beside the model

    @staticmethod
    def load(folder: Path) -> "TrainedRun":
        summary = _summary(folder)
        model, extra = load_model(folder, "cpu")
        is_own = "ids" in extra and model.quality_.items() <= summary["metrics"].items()
        if not (is_own and isinstance(model, GraphClustering)):
            raise ValueError(f"{folder / MODEL_FILE} is not the model that this run wrote")
        return TrainedRun(folder, summary, model, extra)

    @property
    def training(self) -> dict[str, Any]:
        """The record of the run of `train`, also if this one is a cut of it."""
        record = self.summary.get("training", self.summary)
        return {key: record.get(key) for key in _OF_TRAINING}

    @property
    def had_labels(self) -> bool:
        checksum = self.summary.get("checksums", {}).get("labels", "none")
        return checksum != "none" or "acc" in self.summary["metrics"]

    @property
    def had_cells(self) -> bool:
        names = [self.summary["data"], *self.summary.get("reading", ())]
        return (self.folder / files.CELLS).exists() or any(".h5ad" in n.lower() for n in names)


def _summary(folder: Path) -> dict[str, Any]:
    summary = read_json(path := folder / files.SUMMARY)
    if isinstance(version := summary.get("format_version"), int) and version > FORMAT_VERSION:
        raise ValueError(f"{path} has format version {version}, which needs a newer dcpfast")
    if {"format_version", "model"} <= summary.keys():
        raise ValueError(
            f"{folder} holds the results of predict; cut the run of its model, {summary['model']}"
        )
    if not files.is_of_a_model(summary):
        raise ValueError(f"{folder} holds no {files.SUMMARY} of train, so it is no finished run")
    if summary["method"] != GraphClustering._NAME:
        raise ValueError(
            f"only a run of the default method can be cut, and {folder} is one of "
            f"{summary['method']}; train it again with another -k"
        )
    return summary
