"""One run of an experiment, and the file that keeps its result."""

import json
import warnings
from dataclasses import dataclass, field
from functools import lru_cache, partial
from hashlib import sha256
from pathlib import Path
from timeit import repeat
from typing import Any, NamedTuple, TypedDict, cast

import numpy as np
import torch

from dcpfast import datasets
from dcpfast.cli.resuming import checksum_of
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST
from dcpfast.core.metrics import label_scores
from dcpfast.core.storage import Format
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.catalog import METHODS
from dcpfast.estimators.deep import AttributeEstimator, DeepEstimator, WarmEstimator
from dcpfast.estimators.resources import choose_device
from dcpfast.experiments.epochs import EpochWatcher
from dcpfast.preprocessing.prepared import prepare
from dcpfast.training.context import FitContext

RESULT = Format("dcpfast reproduction result", 1)
LFR_GRID = "lfr"  # among the data sets, it stands for the whole grid of generated graphs
_MAP_NODES, _TIMED_PREDICTIONS = 2000, 3

Scores = dict[str, float]


class Lfr(NamedTuple):
    """A generated data set. Each seed has its own graph."""

    mu: float
    noise: float
    n_nodes: int = 1000

    def __str__(self) -> str:
        return f"lfr-{self.mu}-{self.noise}-{self.n_nodes}"


class Result(TypedDict):
    dataset: str
    checksums: list[str]  # of its attributes, links and labels
    method: str
    seed: int
    settings: dict[str, Any]
    threads: int
    last: Scores  # of the run's own result
    read_outs: dict[str, Scores]  # of the others that the method has, at the last epoch too
    best: dict[str, Scores]  # of each one's best epoch by ACC, with its "epoch"; its own is first
    history: dict[str, list[float]]
    seconds: dict[str, float]  # "pretrain", "train" and "inference"
    n_parameters: int
    sample: dict[str, np.ndarray]  # the "embedding", "clusters" and "labels" of some nodes
    warnings: list[str]


@dataclass(frozen=True)
class Run:
    dataset: str | Lfr
    method: str
    seed: int
    changes: dict[str, Any] = field(default_factory=dict)  # to the preset, or else the defaults
    as_published: bool = True  # or with no preset, and the default start

    def __str__(self) -> str:
        changes = "".join(f", {name}={value}" for name, value in self.changes.items())
        defaults = "" if self.as_published else " with its defaults"
        return f"{self.method}{defaults} on {self.dataset}, seed {self.seed}{changes}"

    @property
    def source(self) -> str:
        """Its data set, as --datasets names it."""
        return LFR_GRID if isinstance(self.dataset, Lfr) else self.dataset

    @property
    def preset(self) -> str | None:
        kind, name = METHODS[self.method], "lfr" if self.source.startswith("lfr") else self.source
        if isinstance(self.dataset, Lfr) and self.dataset.noise == 0.1:
            name = "lfr-10"
        has_one = issubclass(kind, AttributeEstimator) and name in kind._PRESETS
        return name if has_one and self.as_published else None

    @property
    def makes_links(self) -> bool:
        """A preset sets `knn` where the data is a table, and each paper made its own graph."""
        kind, name = METHODS[self.method], self.preset or ""
        return issubclass(kind, AttributeEstimator) and "knn" in kind._PRESETS.get(name, {})

    def estimator(self) -> Estimator:
        kind = METHODS[self.method]
        settings: dict[str, Any] = self.changes | {"random_state": self.seed}
        if self.preset and issubclass(kind, AttributeEstimator):
            return kind.from_preset(self.preset, **settings)
        if self.as_published and issubclass(kind, WarmEstimator):
            settings = kind._PAPER | settings
        return kind(**settings)

    @property
    def settings(self) -> dict[str, Any]:
        model = self.estimator()
        return model.get_params() | {"device": choose_device(model.device, model.backend).type}

    @property
    def file_name(self) -> str:
        """Runs with the same settings share it, whichever experiments ask for them."""
        values = json.loads(json.dumps(self.settings), parse_int=float)  # so that 1 is 1.0
        digest = sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]
        return f"{self.dataset}_{self.method}_{self.seed}_{digest}.safetensors"


def read_result(path: Path) -> Result:
    try:
        return cast(Result, RESULT.read(path))
    except ValueError as error:
        raise ValueError(f"{str(error).rstrip('.')}. Or delete it, to do that run again.") from None


@lru_cache(maxsize=1)
def data_of(dataset: str | Lfr, seed: int) -> tuple[Any, Any, np.ndarray]:
    if isinstance(dataset, Lfr):
        mu, noise, n_nodes = dataset
        return datasets.make_lfr(mu, noise, n_nodes=n_nodes, random_state=seed)
    return datasets.load(dataset)


def checksums_of(run: Run) -> list[str]:
    x, links, labels = data_of(run.dataset, run.seed)
    return [checksum_of(part, SINGLE_PROCESS) for part in (x, links, labels[:, None])]


def perform(run: Run, path: Path) -> Result:
    """The count of the classes is all that the fit takes from the labels."""
    x, links, labels = data_of(run.dataset, run.seed)
    # On the device that the result names, however small the job.
    model = run.estimator().set_params(
        n_clusters=int(labels.max()) + 1, device=run.settings["device"]
    )
    epochs = EpochWatcher()
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        data = prepare(x, None if run.makes_links else links, model.scale, HOST)
        model.fit_prepared(data, FitContext(SINGLE_PROCESS, callbacks=[epochs]))
    last = label_scores(labels, model.labels_)
    read_outs, best = epochs.scores(labels, model, run.seed)
    nodes = np.sort(np.random.default_rng(0).permutation(len(labels))[:_MAP_NODES])
    result = Result(
        dataset=str(run.dataset),
        checksums=checksums_of(run),
        method=run.method,
        seed=run.seed,
        settings=run.settings | {"n_clusters": model.n_clusters},
        threads=torch.get_num_threads(),
        last=last,
        read_outs=read_outs,
        best=best,
        history=model.history_,
        seconds=model.seconds_ | {"inference": _inference_seconds(model, x)},
        n_parameters=_count_parameters(model),
        sample={
            "embedding": model.embedding_[nodes],
            "clusters": model.labels_[nodes],
            "labels": labels[nodes],
        },
        warnings=[str(warning.message) for warning in caught],
    )
    RESULT.write(path, dict(result))
    return result


def _inference_seconds(model: Estimator, x: Any) -> float:
    needs_links = not isinstance(model, DeepEstimator) or model._method.reads_links
    predict = partial(model.predict, x, adjacency=model.adjacency_ if needs_links else None)
    return min(repeat(predict, number=1, repeat=_TIMED_PREDICTIONS))


def _count_parameters(model: Estimator) -> int:
    """Those that training changes after pretraining; 0 for what is not one network."""
    if not isinstance(model, DeepEstimator):
        return 0
    return sum(p.numel() for p in model._method.parameters() if p.requires_grad)
