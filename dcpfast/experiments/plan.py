"""Which runs each experiment takes."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

from dcpfast.estimators.catalog import METHODS
from dcpfast.experiments import published
from dcpfast.experiments.runs import Lfr, Run

GRID = "lfr"  # among the data sets, it stands for the whole grid of generated graphs
DATASETS = ("cora", "citeseer", "acm", "dblp", "usps", "pubmed", "hhar", "reuters", GRID)
QUICK_DATASETS = ("digits", GRID)  # they need no download
QUICK_SETTINGS = {"epochs": 5, "pretrain_epochs": 2, "n_init": 2}

_NOISES, _MIXINGS, _QUICK_NODES = (0.1, 0.2, 0.3, 0.4), (0.6, 0.7, 0.8), 300
_WEIGHTS = (0.0, 0.25, 0.5, 0.75, 1.0)
_OF_SCGC: dict[str, Sequence[float]] = {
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
    "scgc": _OF_SCGC,
    "scgc-star": _OF_SCGC,
}


class Cell(NamedTuple):
    """The runs, one for each seed, behind a row of a table."""

    keys: dict[str, Any]
    runs: list[Run]


@dataclass(frozen=True)
class Selection:
    datasets: Sequence[str]
    methods: Sequence[str]
    seeds: Sequence[int]
    settings: dict[str, Any]  # for each method that has them
    quick: bool

    @property
    def real(self) -> list[str]:
        return [name for name in self.datasets if name != GRID]

    def among(self, *methods: str) -> list[str]:
        return [method for method in methods if method in self.methods]

    def runs(self, dataset: str | Lfr, method: str, **changes: Any) -> list[Run]:
        known = METHODS[method]().get_params()
        settings = (QUICK_SETTINGS if self.quick else {}) | self.settings
        changes = {name: value for name, value in settings.items() if name in known} | changes
        return [Run(dataset, method, seed, changes) for seed in self.seeds]


def _real(chosen: Selection, *methods: str) -> Iterator[Cell]:
    for dataset, method in product(chosen.real, chosen.among(*methods or chosen.methods)):
        yield Cell({"dataset": dataset, "method": method}, chosen.runs(dataset, method))


def _first_seed(chosen: Selection) -> Iterator[Cell]:
    return (Cell(keys, runs[:1]) for keys, runs in _real(chosen))


def _lfr(chosen: Selection) -> Iterator[Cell]:
    methods = chosen.among("sdcn", "dfcn", "dcp-dec") if GRID in chosen.datasets else []
    for noise, mu, method in product(_NOISES, _MIXINGS, methods):
        graph = Lfr(mu, noise, _QUICK_NODES) if chosen.quick else Lfr(mu, noise)
        yield Cell({"noise": noise, "mu": mu, "method": method}, chosen.runs(graph, method))


def _layers(chosen: Selection) -> Iterator[Cell]:
    """The paper's table is on usps. In a quick run, the first data set may stand in for it."""
    names = ["usps"] if "usps" in chosen.real else chosen.real[:1] if chosen.quick else []
    rows = published.layers()["layers"].unique()
    for dataset, method, layers in product(names, chosen.among("dcp-dec"), rows):
        *hidden, code = map(int, layers.split("-"))
        runs = chosen.runs(dataset, method, hidden=tuple(hidden), embedding_dim=code)
        yield Cell({"dataset": dataset, "layers": layers, "method": method}, runs)


def _ablation(chosen: Selection) -> Iterator[Cell]:
    for keys, runs in _real(chosen, "dcp-dec"):
        yield Cell(keys | {"gamma": runs[0].settings["gamma"]}, runs)
        yield Cell(keys | {"gamma": 0}, chosen.runs(keys["dataset"], "dcp-dec", gamma=0))


def _sweeps(chosen: Selection) -> Iterator[Cell]:
    for dataset, method in product(chosen.real, chosen.among(*_SWEEPS)):
        for name, values in _SWEEPS[method].items():
            for value in (values[0], values[-1]) if chosen.quick else values:
                keys = {"dataset": dataset, "method": method, "setting": name, "value": value}
                yield Cell(keys, chosen.runs(dataset, method, **{name: value})[:1])


STUDIES: dict[str, Callable[[Selection], Iterator[Cell]]] = {
    "real": _real,
    "times": _real,
    "costs": lambda chosen: _real(chosen, "scgc", "scgc-star", "sdcn", "agcn"),
    "curves": _first_seed,
    "maps": _first_seed,
    "ablation": _ablation,
    "lfr": _lfr,
    "layers": _layers,
    "sweeps": _sweeps,
}
