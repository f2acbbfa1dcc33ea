"""What `cut` does: get other clusters from a run's model, and write them as a run of their own."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from dcpfast.cli.export.formats import check_exports, export_writers
from dcpfast.cli.job import Job
from dcpfast.cli.outputs import clusters_summary, fitted_profiles, model_files, model_names
from dcpfast.cli.printout import describe, logged_warnings
from dcpfast.cli.rereading import DataSearch, Reread, without_data
from dcpfast.cli.run_folder.files import CLUSTERS, MARKERS
from dcpfast.cli.run_folder.lock import held_folder
from dcpfast.cli.run_folder.results import Results
from dcpfast.cli.run_folder.trained import TrainedRun
from dcpfast.cli.terminal import say
from dcpfast.estimators import GraphClustering
from dcpfast.io.assemble import with_shown_columns
from dcpfast.ops import _native

_OPTIONS = {"n_clusters": "-k", "within": "--within"}  # by the arguments of the estimator's `cut`


class Cut(NamedTuple):
    run_dir: Path
    n_clusters: int
    within: int | None
    out: Path | None
    overwrite: bool
    report: bool
    name: str | None
    compare: tuple[str, ...]
    exports: tuple[Path, ...]
    command: str  # the line that repeats the cut

    @property
    def explains(self) -> bool:
        return bool(self.report or self.name or self.compare or self.exports)


def run(cut: Cut, job_of_command: Callable[[str], Job]) -> None:
    """`job_of_command` parses the command line of `train` that the run has recorded."""
    began, run_dir, out = perf_counter(), cut.run_dir, cut.out
    if out and run_dir.exists() and out.resolve().exists() and out.resolve().samefile(run_dir):
        raise FileExistsError(f"{out} is the run to cut, which always stays; choose another --out")
    with logged_warnings():
        trained = TrainedRun.load(run_dir)
    search = DataSearch(trained, job_of_command(trained.training["command"]))
    wanted = out or Path("runs", f"{run_dir.resolve().name}-cut")
    with held_folder(wanted, numbered=out is None) as folder, logged_warnings() as warned:
        inputs = [*run_dir.iterdir(), *search.named_paths()]
        names = [*model_names(trained.model, cut.report), *[CLUSTERS, MARKERS] * cut.explains]
        results = Results(folder, names, inputs, cut.overwrite, exports=cut.exports)
        cut_began = perf_counter()
        model = _cut(trained.model, cut)
        cut_seconds = perf_counter() - cut_began

        found = _data(search, cut)
        data, title = found.data, cut.name or trained.extra.get("title_column")
        compared = [*trained.extra.get("compared", ()), *cut.compare]
        if data.table or cut.name or cut.compare:
            data = with_shown_columns(data, title, compared)
        extra = trained.extra | {"title_column": title, "compared": compared}
        results.expect(data)
        check_exports(cut.exports, replace(data, links=model.adjacency_))
        for message in data.study.doubts(model.labels_):
            warnings.warn(message, stacklevel=1)
        total = perf_counter() - began
        seconds = {"read": total - cut_seconds, "pretrain": cut_seconds, "train": 0, "total": total}
        summary = _summary(cut, trained, model, found) | {"seconds": seconds, "warnings": warned}
        profiles = fitted_profiles(model, data, summary) if cut.explains else None
        writers = model_files(model, extra, data, profiles, cut.report)
        results.write(
            writers, summary, export_writers(cut.exports, data, profiles) if profiles else {}
        )
    say(*describe(data, summary, profiles, folder, cut.exports))


def _cut(model: GraphClustering, cut: Cut) -> GraphClustering:
    """An error about an argument names its option."""
    try:
        return model.cut(cut.n_clusters, cut.within)
    except ValueError as error:
        name, _, rest = str(error).partition(" ")
        if name not in _OPTIONS:
            raise
        raise ValueError(f"{_OPTIONS[name]} {rest}") from None


def _data(search: DataSearch, cut: Cut) -> Reread:
    """Read the run's data, if a result needs it and it is as it was."""
    trained = search.trained
    needs = {
        "markers": cut.explains,
        "scores against labels": trained.had_labels,
        "copy of the .h5ad file": trained.had_cells,
    }
    if wanted := [what for what, is_needed in needs.items() if is_needed]:
        try:
            return search.read()
        except ValueError as error:
            if cut.exports or cut.name or cut.compare:
                needs_it = "--export, --name and --compare need it as it was"
                raise ValueError(f"the run's data {error}; {needs_it}") from None
            warnings.warn(
                f"The run's data {error}. The clusters come from the model and are complete, but "
                f"the results have no {' and no '.join(wanted)}.",
                stacklevel=1,
            )
    return without_data(trained)


def _summary(
    cut: Cut, trained: TrainedRun, model: GraphClustering, found: Reread
) -> dict[str, Any]:
    """What the run recorded of its data and its training stays true."""
    summary = trained.summary | clusters_summary(model, found.data)
    for key in ("format_version", "directory", "exports", "files", "checksum"):
        summary.pop(key, None)
    return summary | {
        "command": cut.command,
        "n_clusters_from": "cut",
        "cut": {"run": str(cut.run_dir), "k": cut.n_clusters, "within": cut.within},
        "training": trained.training | {"directory": found.directory},
        "device": str(model._device),
        "kernels": _native.kernels_for(model._device),
        "batch_size": None,
        "ranks": 1,
    }
