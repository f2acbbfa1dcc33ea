"""The main job: read a data set, fit an estimator, score it and write the results."""

import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np

from dcpfast import _native
from dcpfast.datasets import BUILT_IN
from dcpfast.estimators import METHODS
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.published import Published
from dcpfast.estimators.resources import choose_device
from dcpfast.estimators.settings import check_settings
from dcpfast.io.dataset import Dataset
from dcpfast.io.printout import describe
from dcpfast.io.read import read_dataset
from dcpfast.io.results import run_folder, write_results
from dcpfast.io.text import with_lists
from dcpfast.metrics import UNLABELLED, label_scores


@dataclass(frozen=True)
class Job:
    data: str
    edges: str | None
    labels: Path | None
    method: str
    preset: str | None
    settings: dict[str, Any]  # the estimator parameters that the user gave
    out: Path | None
    overwrite: bool
    quiet: bool


def run(job: Job) -> None:
    began = perf_counter()
    model = _estimator(job)
    device = choose_device(model.device, model.backend)
    name = f"{Path(job.data).resolve().stem}-{job.method}"
    with run_folder(job.out, name, job.overwrite) as folder, _logged_warnings() as warned:
        data = _read(job)
        read_seconds = perf_counter() - began
        if "n_clusters" not in job.settings:
            model.n_clusters = _count_classes(data) or "auto"

        model.fit(data.attributes, adjacency=data.links)

        signals = getattr(model, "signals_", {})
        searched = data.links is None or signals.get("link_share", 1) < 1
        if not searched and job.settings.keys() & {"knn", "knn_metric"}:
            warnings.warn("--knn has no effect: only the data's links are used.", stacklevel=1)
        n_nodes, n_attributes = data.attributes.shape
        scores = {} if data.labels is None else label_scores(data.labels, model.labels_)
        summary = {
            "data": job.data,
            "method": job.method,
            "preset": job.preset,
            "settings": model.get_params(),
            "n_nodes": n_nodes,
            "n_edges": model.adjacency_.nnz // 2,
            "n_attributes": n_attributes,
            "n_clusters": model.n_clusters_,
            "n_clusters_from": _source_of_count(job, model),
            "candidates": model.candidates_,
            "signals": signals,
            "device": str(device),
            "backend": model.backend,
            "kernels": _native.kernels_for(device) if model.backend == "native" else "torch",
            "epochs": model.epochs,
            "seconds": {"read": read_seconds, **model.seconds_, "total": perf_counter() - began},
            "metrics": model.quality_ | scores,
            "warnings": warned,
            "history": model.history_,
        }
        ids = np.arange(n_nodes) if data.ids is None else data.ids
        write_results(folder, ids, model.labels_, model.confidence_, model.embedding_, summary)
    print(describe(data, summary, folder))


def _estimator(job: Job) -> Estimator:
    if job.method not in METHODS:
        raise ValueError(f"--method must be one of {', '.join(METHODS)}, got {job.method!r}")
    kind = METHODS[job.method]
    known = kind().get_params()
    for name in sorted(job.settings.keys() - known.keys()):
        owners = [method for method, other in METHODS.items() if name in other().get_params()]
        hint = f". It belongs to --method {', '.join(owners)}" if owners else ""
        raise ValueError(f"{job.method} has no setting {name!r}; it has {', '.join(known)}{hint}")
    settings: dict[str, Any] = {"random_state": 0, "verbose": not job.quiet} | job.settings
    check_settings(settings.items())
    if job.preset is None:
        return kind(**settings)
    if not issubclass(kind, Published):
        raise ValueError(f"{job.method} has no presets; choose a paper's method with --method")
    return kind.from_preset(job.preset, **settings)


def _read(job: Job) -> Dataset:
    if job.data.lower() not in BUILT_IN:
        return read_dataset(Path(job.data), job.edges, job.labels)
    attributes, labels = BUILT_IN[job.data.lower()]()
    data = Dataset(job.data.lower(), attributes, labels=labels)
    return with_lists(data, Path(job.edges) if job.edges else None, job.labels)


def _count_classes(data: Dataset) -> int | None:
    """This count is all that training takes from the labels."""
    if data.labels is None or (data.labels == UNLABELLED).all():
        return None
    if data.labels.max() == 0:
        raise ValueError(
            f"the labels of {data.name} have one class (-1 means no label): give the number of "
            "clusters with -k"
        )
    return int(data.labels.max()) + 1


def _source_of_count(job: Job, model: Estimator) -> str:
    return "auto" if model.candidates_ else "given" if "n_clusters" in job.settings else "labels"


@contextmanager
def _logged_warnings() -> Iterator[list[str]]:
    """Print each warning on one line as it comes, and keep it."""
    messages: list[str] = []

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        messages.append(str(message))
        print(f"Warning: {message}", file=sys.stderr)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield messages
