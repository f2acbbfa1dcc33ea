"""What `train` does: read a data set, fit an estimator, score it and write the results."""

import warnings
from dataclasses import replace
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

from dcpfast.cli.export.formats import check_exports, export_writers
from dcpfast.cli.job import Job
from dcpfast.cli.outputs import clusters_summary, fitted_profiles, model_files, model_names
from dcpfast.cli.printout import describe, describe_columns, describe_files, logged_warnings
from dcpfast.cli.resuming import (
    data_checksums,
    differences,
    former_defaults,
    identity_of,
    resumable,
)
from dcpfast.cli.run_folder.exports import is_on_record
from dcpfast.cli.run_folder.files import CHECKPOINT, CLUSTERS, MARKERS
from dcpfast.cli.run_folder.lock import held_folder
from dcpfast.cli.run_folder.results import Results, finished_run
from dcpfast.cli.sharding import shard_of, without_values
from dcpfast.cli.terminal import say
from dcpfast.core.communicator import Communicator
from dcpfast.core.distributed import has_ranks, joined_ranks
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.catalog import METHODS
from dcpfast.estimators.coverage import Coverage
from dcpfast.estimators.inputs import links_source
from dcpfast.estimators.resources import choose_device
from dcpfast.explanation.profiles import Profiles
from dcpfast.io.dataset import Dataset
from dcpfast.ops import _native
from dcpfast.preprocessing.columns.base import Encoding, Expression
from dcpfast.preprocessing.prepared import Prepared
from dcpfast.training.checkpoints import Checkpoint
from dcpfast.training.context import FitContext


class _Run(NamedTuple):
    """What the results need of a job and its data. The links and the shard are not in it."""

    job: Job
    model: Estimator
    data: Dataset
    encoding: Encoding | None
    width: int  # of the encoded attributes
    entries: int | None  # of the given links
    identity: dict[str, Any]


def run(job: Job) -> None:
    began = perf_counter()
    model = job.estimator()
    # One process chooses for "auto" once it knows the job. Ranks need their device to join.
    device = choose_device(model.device, model.backend, is_long=has_ranks(), tries_out=False)
    if job.resume and job.out is None:
        raise ValueError("--resume needs --out, with the folder of the run to continue")
    with joined_ranks(device) as comm:
        choose_device(device, model.backend)  # on this rank's own GPU, and before reading
        if comm.size > 1 and not (model._SUPPORTS_SHARDING and model.backend == "native"):
            able = ", ".join(name for name, kind in METHODS.items() if kind._SUPPORTS_SHARDING)
            raise ValueError(f"several ranks can train {able} on the native backend, and no other")
        former = comm.broadcast({} if comm.rank else former_defaults(job))
        job = replace(job, settings=former | job.settings)
        may_be_done = job.resume and not job.overwrite and comm.rank == 0
        finished = finished_run(job.out) if may_be_done and job.out else None
        if comm.broadcast(finished is not None):
            _confirm(_load_quietly(job, model, comm)[0], finished, comm)
        elif comm.rank == 0:
            _lead(job, model, comm, began)
        else:
            _follow(*_load_quietly(job, model, comm), comm)


def _lead(job: Job, model: Estimator, comm: Communicator, began: float) -> None:
    """The whole job, for a single process or the first rank."""
    method = job.method.rpartition(":")[2]  # of a user's own, the class
    wanted = job.out or Path("runs", f"{Path(job.data).resolve().stem}-{method}")
    with held_folder(wanted, numbered=job.out is None) as folder, logged_warnings() as warned:
        names = [*model_names(model, job.report), CLUSTERS, MARKERS, CHECKPOINT]
        results = Results(folder, names, [Path(job.data)], job.overwrite, job.resume, job.exports)
        data = job.read(model, comm.size)
        say(*describe_files(data.readings))
        results.expect(data)
        check_exports(job.exports, data)
        run, shard = _load(job, data, comm)
        del data
        read_seconds = perf_counter() - began
        say(*describe_columns(_notes(run)))
        with resumable(job, results, comm.broadcast(run.identity), comm) as checkpoint:
            _fit(run.model, shard, FitContext(comm, checkpoint))
            del shard
            seconds = {"read": read_seconds, **run.model.seconds_, "total": perf_counter() - began}
            summary = _summary(run) | {"ranks": comm.size, "seconds": seconds, "warnings": warned}
            profiles = _write(run, results, summary | {"history": run.model.history_})
    say(*describe(run.data, summary, profiles, folder, job.exports))


def _follow(run: _Run, shard: Prepared, comm: Communicator) -> None:
    """The other ranks write nothing, and print only an error."""
    if comm.broadcast(run.identity) != run.identity:
        raise ValueError(f"rank {comm.rank} has other settings than the first")
    checkpoint = Checkpoint("", run.identity, run.job.resume, comm, verbose=False)
    with warnings.catch_warnings(), checkpoint.on_signals():
        warnings.simplefilter("ignore")
        _fit(run.model, shard, FitContext(comm, checkpoint))


def _confirm(run: _Run, finished: dict[str, Any] | None, comm: Communicator) -> None:
    """Refuse, unless this is the run that has finished. Only the first rank has its summary."""
    job, entries = run.job, run.entries
    asked: dict[str, Any] = {"method": job.method, "settings": run.model.get_params()}
    if finished is None or "checksums" in finished:
        asked["checksums"] = data_checksums(run.data, run.identity)
    else:  # version 1 has the data's name and sizes alone
        finished["data"], asked["data"] = Path(finished["data"]).name, Path(job.data).name
        asked |= _sizes(run) | ({"n_edges": entries // 2} if entries else {})
        if "max_clusters" not in job.settings and finished["settings"].get("max_clusters") == 50:
            del asked["settings"]["max_clusters"]  # that was its default
    if found := comm.broadcast(finished and differences(finished, asked)):
        raise ValueError(
            f"{job.out} holds another run, which is finished: {'; '.join(found)}. Pass --overwrite "
            "to replace it, or choose another --out"
        )
    if finished and (missing := [p for p in job.exports if not is_on_record(p, finished)]):
        raise ValueError(
            f"the run in {job.out} is finished, and {missing[0]} is not its export. Pass "
            "--overwrite in place of --resume, or export with cut"
        )
    if comm.rank == 0:
        say(f"The run in {job.out} is finished, so there is nothing to resume.")


def _load(job: Job, data: Dataset, comm: Communicator) -> tuple[_Run, Prepared]:
    model = job.estimator_for(data)
    shard = shard_of(data, model, comm)
    if comm.rank:
        data = without_values(data)
    elif not job.exports:
        data = replace(data, table=None)
    width = shard.matrix.shape[1]
    entries = None if shard.links is None else comm.all_reduce(shard.links.nnz)
    identity = identity_of(job.method, model, shard, comm)
    return _Run(
        job, model, replace(data, links=None), shard.encoding, width, entries, identity
    ), shard


def _load_quietly(job: Job, model: Estimator, comm: Communicator) -> tuple[_Run, Prepared]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return _load(job, job.read(model, comm.size), comm)


def _fit(model: Estimator, shard: Prepared, context: FitContext) -> None:
    model.fit_prepared(shard, context)
    context.comm.all_reduce(0)  # no rank leaves before the first has the whole model


def _notes(run: _Run) -> dict[str, str]:
    return run.data.notes | (run.encoding.notes if run.encoding else {})


def _summary(run: _Run) -> dict[str, Any]:
    job, model, data, *_, entries, identity = run
    signals = getattr(model, "signals_", {})
    searched = entries is None or model.spatial or signals.get("link_share", 1) < 1
    searched = searched or data.reading.get("holds") == "distances"
    if not searched and job.settings.keys() & {"knn", "knn_metric"}:
        warnings.warn("--knn has no effect: only the data's links are used.", stacklevel=1)
    device, counted_by = model._device, "given" if "n_clusters" in job.settings else "labels"
    return {
        "command": job.command,
        "directory": str(Path.cwd()),
        "data": job.data,
        "method": job.method,
        "preset": job.preset,
        "reading": data.readings,
        "columns": _notes(run),
        **_sizes(run),
        "n_edges": model.adjacency_.nnz // 2,
        **clusters_summary(model, data),
        "n_clusters_from": "auto" if model.candidates_ else counted_by,
        "signals": signals,
        "device": str(device),
        "backend": model.backend,
        "kernels": _native.kernels_for(device) if model.backend == "native" else "torch",
        "epochs": len(model.history_["total"]),
        "batch_size": model.batch_size_,
        "checksums": data_checksums(data, identity),
    }


def _sizes(run: _Run) -> dict[str, Any]:
    attributes = run.data.attributes
    is_reduced = isinstance(attributes, Expression)  # its attributes are still its genes
    return {
        "n_nodes": attributes.shape[0],
        "n_attributes": attributes.shape[1] if is_reduced else run.width,
        "links_from": links_source(run.model.spatial, bool(run.entries)),
    }


def _write(run: _Run, results: Results, summary: dict[str, Any]) -> Profiles:
    job, model, data, *_ = run
    coverage, typicality = Coverage.fit(model, data.attributes, data.study)
    extra = {
        "ids": data.ids,
        "id_column": data.id_column,
        "title_column": data.title_column,
        "compared": [column.column for column in data.compared],
        "reading": data.reading,
        "coverage": coverage and coverage.state(),
    }
    profiles = fitted_profiles(model, data, summary, typicality)
    writers = model_files(model, extra, data, profiles, job.report)
    results.write(writers, summary, export_writers(job.exports, data, profiles))
    return profiles
