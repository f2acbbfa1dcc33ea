"""The job of `reproduce`: do the runs that have no result yet, then write the tables."""

from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from time import perf_counter

import torch

from dcpfast.cli.run_folder.lock import held_folder
from dcpfast.cli.terminal import say
from dcpfast.experiments.pages import PAGE, check_pages, write_pages
from dcpfast.experiments.plan import STUDIES, PlannedRow, Selection
from dcpfast.experiments.runs import Lfr, Result, Run, checksums_of, perform, read_result
from dcpfast.experiments.tables import ResultRow


def run_studies(chosen: Selection, out: Path, quiet: bool) -> None:
    plans = {name: plan for name in chosen.studies if (plan := list(STUDIES[name](chosen)))}
    if not plans:
        raise ValueError(
            f"none of the studies {', '.join(chosen.studies)} has a run with these data sets and "
            "methods; docs/reproduction.md says which each takes"
        )
    folder, notes = out / "results", _notes(chosen)
    every = (run for row in chain(*plans.values()) for run in row.all_runs)
    runs = {folder / run.file_name: run for run in every}
    checksums, errors = _load_data(runs.values())
    pending = {path: run for path, run in runs.items() if not _is_done(path, run, checksums)}

    # A default data set may be missing, as long as there is anything else to show.
    missing = {run.source: errors[run.source] for run in pending.values() if run.source in errors}
    if missing and not (chosen.has_default_datasets and (checksums or len(pending) < len(runs))):
        raise next(iter(missing.values()))
    for name, error in missing.items():
        say(f"Leaving out {name}: {error}", err=True)
        notes.append(f"Runs were left out, because their data was not available: {name}.")

    possible = {path: run for path, run in pending.items() if run.source not in missing}
    with held_folder(out):
        check_pages(out, plans)
        folder.mkdir(exist_ok=True)
        failures = _perform_all(possible, quiet)
        results = {name: rows for name in plans if (rows := _read_rows(plans[name], folder))}
        if not results:
            raise ValueError(f"no run gave a result. {failures[0]}")
        write_pages(out, results, notes + failures)
    say(f"The tables and figures are in {out / PAGE}")


def _notes(chosen: Selection) -> list[str]:
    """What a reader of the page must know about the options."""
    quick = "A quick run trains for a few epochs only, so its scores say nothing about the methods."
    notes = [quick] if chosen.quick else []
    if changed := ", ".join(f"{name}={value}" for name, value in chosen.settings.items()):
        notes.append(f"Set on the command line: {changed}.")
    return notes


def _load_data(runs: Iterable[Run]) -> tuple[dict[str, list[str]], dict[str, Exception]]:
    """Return each source's checksums, or its error, so that none is found missing after hours."""
    checksums: dict[str, list[str]] = {}
    errors: dict[str, Exception] = {}
    for name, run in {run.source: run for run in runs}.items():
        try:
            checksums[name] = checksums_of(run)
        except (OSError, ImportError) as error:
            errors[name] = error
    return checksums, errors


def _is_done(path: Path, run: Run, checksums: dict[str, list[str]]) -> bool:
    """A result is valid unless its data is available and has changed. Generated graphs never do."""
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
            if path.exists():  # from before the data changed, so it must stay out of the tables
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


def _read_rows(plan: list[PlannedRow], folder: Path) -> list[ResultRow]:
    """Runs without a result are left out, and so are rows without any."""

    def read(runs: Iterable[Run]) -> list[Result]:
        paths = (folder / run.file_name for run in runs)
        return [read_result(path) for path in paths if path.exists()]

    rows = (ResultRow(row.keys, *map(read, (row.runs, row.defaults, row.starts))) for row in plan)
    return [row for row in rows if row.results]
