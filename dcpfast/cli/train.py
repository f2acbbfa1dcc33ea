"""The main job: read a data set, fit an estimator, score it and write the results."""

import warnings
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from dcpfast.cli.printout import describe, describe_columns, describe_files, logged_warnings
from dcpfast.cli.resuming import data_checksums, differences, identity_of, resumable
from dcpfast.cli.run_folder.files import CHECKPOINT, REPORT, node_files
from dcpfast.cli.run_folder.lock import held_folder
from dcpfast.cli.run_folder.results import Results, finished_run
from dcpfast.cli.sharding import shared_out, without_values
from dcpfast.cli.terminal import say
from dcpfast.core.communicator import Communicator
from dcpfast.core.distributed import has_ranks, joined_ranks
from dcpfast.core.metrics import UNLABELLED, label_scores
from dcpfast.datasets import read_named
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.catalog import METHODS
from dcpfast.estimators.deep import AttributeEstimator
from dcpfast.estimators.inputs import Prepared
from dcpfast.estimators.resources import choose_device
from dcpfast.estimators.settings import check_settings
from dcpfast.estimators.stored import MODEL_FILE, save_model
from dcpfast.io.dataset import Dataset, Request
from dcpfast.ops import _native
from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.preprocessing.columns.base import Encoded, Expression, Readable, is_frame
from dcpfast.report import Findings, write_report
from dcpfast.training.checkpoints import checkpointing


@dataclass(frozen=True)
class Job:
    data: str
    request: Request  # less what the estimator's settings decide
    spatial: bool
    method: str
    preset: str | None
    settings: dict[str, Any]  # the estimator parameters that the user gave
    out: Path | None
    resume: bool
    overwrite: bool
    report: bool
    quiet: bool
    command: str  # the line that repeats the run


def run(job: Job) -> None:
    began = perf_counter()
    model = _estimator(job)
    # One process chooses for "auto" once it knows the job. Ranks need their device to join.
    device = choose_device(model.device, model.backend, is_long=has_ranks(), tries_out=False)
    if job.resume and job.out is None:
        raise ValueError("--resume needs --out, with the folder of the run to continue")
    with joined_ranks(device) as comm:
        choose_device(device, model.backend)  # on this rank's own GPU, and before reading
        if comm.size > 1 and not (model._SUPPORTS_SHARDING and model.backend == "native"):
            able = ", ".join(name for name, kind in METHODS.items() if kind._SUPPORTS_SHARDING)
            raise ValueError(f"several ranks can train {able} on the native backend, and no other")
        may_be_done = job.resume and not job.overwrite and comm.rank == 0
        finished = finished_run(job.out) if may_be_done and job.out else None
        if comm.broadcast(finished is not None):
            _confirm(job, model, comm, finished)
        elif comm.rank == 0:
            _lead(job, model, comm, began)
        else:
            _follow(job, model, comm)


def _confirm(
    job: Job, model: Estimator, comm: Communicator, finished: dict[str, Any] | None
) -> None:
    """Refuse, unless this is the run that has finished. Only the first rank has its summary."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        data, encoded, part = _shared(job, model, comm, _read(job, model, comm))
    identity, entries = identity_of(job.method, model, part), _count_entries(part)
    asked: dict[str, Any] = {"method": job.method, "settings": model.get_params()}
    if finished is None or "checksums" in finished:
        asked["checksums"] = data_checksums(data, identity)
    else:  # version 1 has the data's name and sizes alone
        finished["data"], asked["data"] = Path(finished["data"]).name, Path(job.data).name
        asked |= _sizes(job, data, encoded, entries) | (
            {"n_edges": entries // 2} if entries else {}
        )
    if found := comm.broadcast(finished and differences(finished, asked)):
        raise ValueError(
            f"{job.out} holds another run, which is finished: {'; '.join(found)}. Pass --overwrite "
            "to replace it, or choose another --out"
        )
    if comm.rank == 0:
        say(f"The run in {job.out} is finished, so there is nothing to resume.")


def _lead(job: Job, model: Estimator, comm: Communicator, began: float) -> None:
    wanted = job.out or Path("runs", f"{Path(job.data).resolve().stem}-{job.method}")
    with held_folder(wanted, numbered=job.out is None) as folder, logged_warnings() as warned:
        names = [MODEL_FILE, CHECKPOINT, *[REPORT] * job.report]
        results = Results(folder, names, [Path(job.data)], job.overwrite, job.resume)
        data = _read(job, model, comm)
        say(*describe_files(data.readings))
        results.expect(data)
        data, encoded, part = _shared(job, model, comm, data)
        read_seconds = perf_counter() - began
        say(*describe_columns(_notes(data, encoded)))
        identity = comm.broadcast(identity_of(job.method, model, part))
        with resumable(results, identity, job.resume, job.command, job.quiet, comm):
            entries = _fit(model, part)
            del part
            summary = _summary(job, model, data, encoded, entries) | {
                "checksums": data_checksums(data, identity),
                "ranks": comm.size,
                "seconds": {
                    "read": read_seconds,
                    **model.seconds_,
                    "total": perf_counter() - began,
                },
                "warnings": warned,
                "history": model.history_,
            }
            _write(job, results, data, encoded, model, summary)
    say(*describe(data, summary, folder))


def _follow(job: Job, model: Estimator, comm: Communicator) -> None:
    """The other ranks write nothing, and print only an error."""
    model.verbose = False
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        part = _shared(job, model, comm, _read(job, model, comm))[2]
        identity = identity_of(job.method, model, part)
        if comm.broadcast(identity) != identity:
            raise ValueError(f"rank {comm.rank} has other settings than the first")
        with checkpointing("", identity, job.resume, verbose=False, comm=comm):
            _fit(model, part)


def _read(job: Job, model: Estimator, comm: Communicator) -> Dataset:
    request = replace(
        job.request,
        knn=model.knn,
        spatial=model.knn if job.spatial else None,
        mapped=comm.size > 1 or bool(model._SUPPORTS_SHARDING and model.get_params()["batch_size"]),
    )
    return read_named(job.data, request)


def _shared(
    job: Job, model: Estimator, comm: Communicator, data: Dataset
) -> tuple[Dataset, Encoded, Prepared]:
    """Return what the results need of the whole, and this rank's part."""
    if is_frame(data.attributes) and model.scale == "auto":
        model.scale = True  # the same for a table, and what its checkpoints and run.json have
    encoded, part = shared_out(data, model, comm)
    if "n_clusters" not in job.settings:
        model.n_clusters = _count_classes(data) or "auto"
    if comm.rank or not job.report:
        data, encoded = without_values(data, encoded)
    return replace(data, links=None), encoded, part


def _fit(model: Estimator, part: Prepared) -> int | None:
    """Return the entries of the given links. No rank leaves before the first has the model."""
    model.fit(part)
    return _count_entries(part)


def _count_entries(part: Prepared) -> int | None:
    entries = part.comm.all_reduce(0 if part.links is None else part.links.nnz)
    return None if part.links is None else entries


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
    if not issubclass(kind, AttributeEstimator):
        raise ValueError(f"{job.method} has no presets; choose a paper's method with --method")
    return kind.from_preset(job.preset, **settings)


def _count_classes(data: Dataset) -> int | None:
    """This count is all that training takes from the labels."""
    if data.labels is None or not data.labels_set_k or (data.labels == UNLABELLED).all():
        return None
    if data.labels.max() == 0:
        raise ValueError(
            f"the labels of {data.name} have one class (-1 means no label): give the number of "
            "clusters with -k"
        )
    return int(data.labels.max()) + 1


def _notes(data: Dataset, encoded: Encoded) -> dict[str, str]:
    return data.notes | (encoded.encoding.notes if encoded.encoding else {})


def _summary(
    job: Job, model: Estimator, data: Dataset, encoded: Encoded, entries: int | None
) -> dict[str, Any]:
    signals = getattr(model, "signals_", {})
    searched = entries is None or job.spatial or signals.get("link_share", 1) < 1
    searched = searched or data.reading.get("holds") == "distances"
    if not searched and job.settings.keys() & {"knn", "knn_metric"}:
        warnings.warn("--knn has no effect: only the data's links are used.", stacklevel=1)
    device = model._device
    scores = {} if data.labels is None else label_scores(data.labels, model.labels_)
    return {
        "command": job.command,
        "data": job.data,
        "method": job.method,
        "preset": job.preset,
        "settings": model.get_params(),
        "reading": data.readings,
        "columns": _notes(data, encoded),
        **_sizes(job, data, encoded, entries),
        "n_edges": model.adjacency_.nnz // 2,
        "n_clusters": model.n_clusters_,
        "n_clusters_from": _source_of_count(job, model),
        "candidates": model.candidates_,
        "signals": signals,
        "device": str(device),
        "backend": model.backend,
        "kernels": _native.kernels_for(device) if model.backend == "native" else "torch",
        "epochs": len(model.history_["total"])
        if isinstance(model, AttributeEstimator)
        else model.epochs,
        "batch_size": model.batch_size_,
        "metrics": model.quality_ | scores,
    }


def _sizes(job: Job, data: Dataset, encoded: Encoded, entries: int | None) -> dict[str, Any]:
    is_reduced = isinstance(data.attributes, Expression)  # its attributes are still its genes
    n_nodes, n_attributes = (data.attributes if is_reduced else encoded.matrix).shape
    links_from = "spatial" if job.spatial else "given" if entries else "neighbors"
    return {"n_nodes": n_nodes, "n_attributes": n_attributes, "links_from": links_from}


def _source_of_count(job: Job, model: Estimator) -> str:
    return "auto" if model.candidates_ else "given" if "n_clusters" in job.settings else "labels"


def _write(
    job: Job,
    results: Results,
    data: Dataset,
    encoded: Encoded,
    model: Estimator,
    summary: dict[str, Any],
) -> None:
    writers = node_files(data, model.labels_, model.confidence_, model.embedding_)
    extra = {
        "ids": data.ids,
        "id_column": data.id_column,
        "spatial": job.spatial,
        "reading": data.reading,
    }
    writers[MODEL_FILE] = partial(save_model, model, extra=extra)
    if job.report:
        findings = Findings(
            name=data.name,
            summary=summary,
            ids=data.nodes,
            titles=data.titles,
            clusters=model.labels_,
            confidence=model.confidence_,
            embedding=model.embedding_,
            links=model.adjacency_,
            attributes=_readable(data, encoded),
            labels=data.labels,
            class_names=data.class_names,
        )
        writers[REPORT] = partial(write_report, findings=findings)
    results.write(writers, summary)


def _readable(data: Dataset, encoded: Encoded) -> Readable | None:
    if not (width := encoded.matrix.shape[1]):
        return None
    if encoded.encoding is None:
        names = data.attribute_names or [f"attribute {column}" for column in range(width)]
        try:
            return Readable(as_attributes(encoded.matrix), names)
        except MemoryError:  # the fit may have held only this rank's rows
            warnings.warn("The attributes do not fit in memory for the report.", stacklevel=1)
            return None
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they were shown when the table was encoded
        return encoded.encoding.readable(data.attributes)
