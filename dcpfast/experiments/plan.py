"""Which runs each experiment takes."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any, NamedTuple

from dcpfast.core.names import DATASET_NAMES
from dcpfast.core.settings import check_settings
from dcpfast.estimators.catalog import METHODS
from dcpfast.estimators.deep import WarmEstimator
from dcpfast.experiments import published
from dcpfast.experiments.runs import LFR_GRID, Lfr, Run

DATASETS = ("cora", "citeseer", "acm", "dblp", "usps", "pubmed", "hhar", "reuters", LFR_GRID)
QUICK_DATASETS = ("digits", LFR_GRID)  # they need no download
QUICK_SETTINGS = {"epochs": 5, "pretrain_epochs": 2, "n_init": 2}
_OF_THE_START = (
    "n_init",
    "knn",
    "knn_metric",
    "scale",
    "backend",
    "precision",
    "device",
    "batch_size",
)
_NOT_SETTABLE = {
    "n_clusters": "it follows from the data's classes",
    "random_state": "it follows from --seeds",
    "readout": "the tables have every read-out",
}

_NOISES, _MIXINGS, _QUICK_NODES = (0.1, 0.2, 0.3, 0.4), (0.6, 0.7, 0.8), 300
_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)
_SCGC_SWEEPS: dict[str, Sequence[float]] = {
    "tau": (0.25, 0.5, 1, 1.5, 2.25),
    "alpha": (0.5, 1, 2, 3, 4),
    "hops": (1, 2, 3, 4),
    "learning_rate": (1e-4, 3e-4, 1e-3, 3e-3, 1e-2),
}
_SWEEPS: dict[str, dict[str, Sequence[float]]] = {
    "dcp-dec": {
        "embedding_dim": (16, 32, 64, 128, 256),
        "alpha": _WEIGHTS,
        "beta": _WEIGHTS,
        "gamma": _WEIGHTS,
    },
    "scgc": _SCGC_SWEEPS,
    "scgc-star": _SCGC_SWEEPS,
}


class PlannedRow(NamedTuple):
    """The runs, one for each seed, behind a row of a table."""

    keys: dict[str, Any]
    runs: list[Run]
    defaults: Sequence[Run] = ()  # the same method without its paper's procedure
    starts: Sequence[Run] = ()  # what those start from

    @property
    def all_runs(self) -> list[Run]:
        return [*self.runs, *self.defaults, *self.starts]


@dataclass
class Selection:
    """What the command line asks for. An empty list is replaced by the default."""

    datasets: Sequence[str]
    methods: Sequence[str]
    studies: Sequence[str]
    seeds: Sequence[int]
    settings: dict[str, Any]  # for each method that has them
    quick: bool

    def __post_init__(self) -> None:
        self.methods = _known("--methods", self.methods, METHODS)
        for name in self.settings:
            if name in _NOT_SETTABLE:
                raise ValueError(f"{name} cannot be set: {_NOT_SETTABLE[name]}")
            if not any(name in METHODS[method]().get_params() for method in self.methods):
                raise ValueError(f"none of {', '.join(self.methods)} has a setting {name!r}")
        check_settings(self.settings.items())
        self.has_default_datasets = not self.datasets
        names = self.datasets or (QUICK_DATASETS if self.quick else DATASETS)
        self.datasets = _known("--datasets", names, [*DATASET_NAMES, LFR_GRID])
        self.studies = _known("--studies", self.studies, STUDIES)
        self.seeds = self.seeds or range(1 if self.quick else 3)

    @property
    def real(self) -> list[str]:
        return [name for name in self.datasets if name != LFR_GRID]

    def among(self, *methods: str) -> list[str]:
        return [method for method in methods if method in self.methods]

    def runs(self, dataset: str | Lfr, method: str, **changes: Any) -> list[Run]:
        known = METHODS[method]().get_params()
        settings = (QUICK_SETTINGS if self.quick else {}) | self.settings
        changes = {name: value for name, value in settings.items() if name in known} | changes
        return [Run(dataset, method, seed, changes) for seed in self.seeds]


def _known(option: str, given: Sequence[str], known: Collection[str]) -> list[str]:
    """Return the given names without repeats, or all known ones if none are given."""
    for name in given:
        if name not in known:
            raise ValueError(f"{option} takes some of {', '.join(known)}; got {name!r}")
    return list(dict.fromkeys(given or known))


def _real(chosen: Selection, *methods: str) -> Iterator[PlannedRow]:
    for dataset, method in product(chosen.real, chosen.among(*methods or chosen.methods)):
        yield PlannedRow({"dataset": dataset, "method": method}, chosen.runs(dataset, method))


def _first_seed(chosen: Selection) -> Iterator[PlannedRow]:
    return (PlannedRow(row.keys, row.runs[:1]) for row in _real(chosen))


def _with_defaults(rows: Iterator[PlannedRow]) -> Iterator[PlannedRow]:
    """A warm start is the default method's result for that seed, with its own network."""

    def start_of(run: Run) -> Run:
        changes = {name: value for name, value in run.changes.items() if name in _OF_THE_START}
        return Run(run.dataset, "auto", run.seed, changes)

    for row in rows:
        if issubclass(METHODS[row.keys["method"]], WarmEstimator):
            changes = {k: v for k, v in row.runs[0].changes.items() if k != "init"}
            defaults = [replace(run, changes=changes, as_published=False) for run in row.runs]
            yield row._replace(defaults=defaults, starts=[*map(start_of, row.runs)])
        else:
            yield row


def _lfr(chosen: Selection) -> Iterator[PlannedRow]:
    methods = chosen.among("sdcn", "dfcn", "dcp-dec") if LFR_GRID in chosen.datasets else []
    for noise, mu, method in product(_NOISES, _MIXINGS, methods):
        graph = Lfr(mu, noise, _QUICK_NODES) if chosen.quick else Lfr(mu, noise)
        yield PlannedRow({"noise": noise, "mu": mu, "method": method}, chosen.runs(graph, method))


def _layers(chosen: Selection) -> Iterator[PlannedRow]:
    """The paper's table is on usps. In a quick run, the first data set may stand in for it."""
    names = ["usps"] if "usps" in chosen.real else chosen.real[:1] if chosen.quick else []
    rows = published.layers()["layers"].unique()
    for dataset, method, layers in product(names, chosen.among("dcp-dec"), rows):
        *hidden, code = map(int, layers.split("-"))
        runs = chosen.runs(dataset, method, hidden=tuple(hidden), embedding_dim=code)
        yield PlannedRow({"dataset": dataset, "layers": layers, "method": method}, runs)


def _ablation(chosen: Selection) -> Iterator[PlannedRow]:
    for keys, runs, *_ in _real(chosen, "dcp-dec"):
        yield PlannedRow(keys | {"gamma": runs[0].settings["gamma"]}, runs)
        yield PlannedRow(keys | {"gamma": 0}, chosen.runs(keys["dataset"], "dcp-dec", gamma=0))


def _sweeps(chosen: Selection) -> Iterator[PlannedRow]:
    for dataset, method in product(chosen.real, chosen.among(*_SWEEPS)):
        for name, values in _SWEEPS[method].items():
            for value in (values[0], values[-1]) if chosen.quick else values:
                keys = {"dataset": dataset, "method": method, "setting": name, "value": value}
                yield PlannedRow(keys, chosen.runs(dataset, method, **{name: value})[:1])


STUDIES: dict[str, Callable[[Selection], Iterator[PlannedRow]]] = {
    "real": lambda chosen: _with_defaults(_real(chosen)),
    "times": _real,
    "costs": lambda chosen: _real(chosen, "scgc", "scgc-star", "sdcn", "agcn"),
    "curves": _first_seed,
    "maps": _first_seed,
    "ablation": _ablation,
    "lfr": lambda chosen: _with_defaults(_lfr(chosen)),
    "layers": _layers,
    "sweeps": _sweeps,
}
