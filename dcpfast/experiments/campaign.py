"""The job of `reproduce`: do the runs that have no result yet, then write the tables."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from time import perf_counter
from typing import Any

import torch

from dcpfast import datasets
from dcpfast.cli.run_folder.lock import held_folder
from dcpfast.cli.terminal import say
from dcpfast.estimators.catalog import METHODS
from dcpfast.estimators.settings import check_settings
from dcpfast.experiments import plan
from dcpfast.experiments.pages import PAGE, check_pages, write_pages
from dcpfast.experiments.plan import GRID, STUDIES, Cell, Selection
from dcpfast.experiments.runs import Lfr, Result, Run, checksums_of, perform, read_result
from dcpfast.experiments.tables import Row

_RESULTS = "results"
_DECIDED = {
    "n_clusters": "it follows from the data's classes",
    "random_state": "it follows from --seeds",
    "readout": "the tables have every read-out",
}


@dataclass(frozen=True)
class Campaign:
    """An empty list stands for the default."""

    datasets: Sequence[str]
    methods: Sequence[str]
    studies: Sequence[str]
    seeds: Sequence[int]
    settings: dict[str, Any]
    quick: bool
    out: Path
    quiet: bool


def run(campaign: Campaign) -> None:
    chosen, names = _selection(campaign), _known("--studies", campaign.studies, STUDIES)
    folder, notes = campaign.out / _RESULTS, _notes(campaign)
    if not (studies := {name: cells for name in names if (cells := list(STUDIES[name](chosen)))}):
        raise ValueError(
            f"none of the studies {', '.join(names)} has a run with these data sets and methods; "
            "docs/reproduction.md says which each takes"
        )
    runs = {folder / run.file_name: run for cell in chain(*studies.values()) for run in cell.runs}
    checksums, errors = _fetch(runs.values())
    pending = {path: run for path, run in runs.items() if not _is_done(path, run, checksums)}
    lacking = {name: errors[name] for name in map(_source, pending.values()) if name in errors}
    if lacking and (campaign.datasets or not (checksums or len(pending) < len(runs))):
        raise next(iter(lacking.values()))
    for name, error in lacking.items():
        say(f"Leaving out {name}: {error}", err=True)
        notes.append(f"Runs were left out, because their data was not available: {name}.")

    possible = {path: run for path, run in pending.items() if _source(run) not in lacking}
    with held_folder(campaign.out):
        check_pages(campaign.out, studies)
        folder.mkdir(exist_ok=True)
        notes += (failures := _perform_all(possible, campaign.quiet))
        rows = {name: own for name, cells in studies.items() if (own := _rows(cells, folder))}
        if not rows:
            raise ValueError(f"no run gave a result. {failures[0]}")
        write_pages(campaign.out, rows, notes)
    say(f"The tables and figures are in {campaign.out / PAGE}")


def _known(option: str, given: Sequence[str], known: Iterable[str]) -> list[str]:
    known = list(known)
    for name in given:
        if name not in known:
            raise ValueError(f"{option} takes some of {', '.join(known)}; got {name!r}")
    return list(dict.fromkeys(given)) or known


def _selection(campaign: Campaign) -> Selection:
    methods = _known("--methods", campaign.methods, METHODS)
    names = campaign.datasets or (plan.QUICK_DATASETS if campaign.quick else plan.DATASETS)
    for name in campaign.settings:
        if name in _DECIDED:
            raise ValueError(f"{name} cannot be set: {_DECIDED[name]}")
        if not any(name in METHODS[method]().get_params() for method in methods):
            raise ValueError(f"none of {', '.join(methods)} has a setting {name!r}")
    check_settings(campaign.settings.items())
    return Selection(
        _known("--datasets", names, [*datasets.NAMES, GRID]),
        methods,
        campaign.seeds or range(1 if campaign.quick else 3),
        campaign.settings,
        campaign.quick,
    )


def _notes(campaign: Campaign) -> list[str]:
    quick = "A quick run trains for a few epochs only, so its scores say nothing about the methods."
    changed = ", ".join(f"{name}={value}" for name, value in campaign.settings.items())
    return [quick] * campaign.quick + [f"Set on the command line: {changed}."] * bool(changed)


def _source(run: Run) -> str:
    return GRID if isinstance(run.dataset, Lfr) else run.dataset


def _fetch(runs: Iterable[Run]) -> tuple[dict[str, list[str]], dict[str, Exception]]:
    """Load all data first, so that none is found missing after hours."""
    checksums: dict[str, list[str]] = {}
    errors: dict[str, Exception] = {}
    for name, run in {_source(run): run for run in runs}.items():
        try:
            checksums[name] = checksums_of(run)
        except (OSError, ImportError) as error:
            errors[name] = error
    return checksums, errors


def _is_done(path: Path, run: Run, checksums: dict[str, list[str]]) -> bool:
    """A result stands unless its data is at hand and has changed. A generated graph cannot."""
    if not path.exists():
        return False
    known = read_result(path)["checksums"]
    return isinstance(run.dataset, Lfr) or known == checksums.get(run.dataset, known)


def _perform_all(runs: dict[Path, Run], quiet: bool) -> list[str]:
    """Return a note on each run that diverged or did not fit in memory."""
    notes = []
    for number, (path, run) in enumerate(runs.items(), start=1):
        began = perf_counter()
        try:
            outcome = f"ACC {perform(run, path)['last']['acc']:.3f}"
        except (FloatingPointError, MemoryError, torch.OutOfMemoryError) as error:
            if path.exists():  # it is of other data, and must not pass for this run's
                path.replace(path.with_suffix(".outdated"))
            notes.append(f"Left out: {run}. {error}")
            outcome = str(error)
        except ValueError as error:
            raise ValueError(f"{run}: {error}") from None
        except KeyboardInterrupt:
            raise KeyboardInterrupt("The same command goes on after the finished runs.") from None
        if not quiet:
            seconds = perf_counter() - began
            say(f"{number}/{len(runs)}  {run}: {outcome}, {seconds:.1f} s", err=True)
    return notes


def _rows(cells: list[Cell], folder: Path) -> list[Row]:
    def results(runs: list[Run]) -> list[Result]:
        paths = (folder / run.file_name for run in runs)
        return [read_result(path) for path in paths if path.exists()]

    return [Row(keys, found) for keys, runs in cells if (found := results(runs))]
