"""The job of `predict`: assign the nodes of a data set with a saved model."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.cli.export.formats import check_exports, export_writers
from dcpfast.cli.outputs import findings_of
from dcpfast.cli.own_method import imported_method
from dcpfast.cli.printout import (
    describe_columns,
    describe_files,
    describe_new,
    describe_places,
    logged_warnings,
)
from dcpfast.cli.run_folder.files import CLUSTERS, MARKERS, REPORT, cluster_files, node_files
from dcpfast.cli.run_folder.lock import held_folder
from dcpfast.cli.run_folder.results import Results
from dcpfast.cli.terminal import say
from dcpfast.datasets import read_named
from dcpfast.estimators import GraphClustering
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.coverage import Coverage
from dcpfast.estimators.inputs import links_source
from dcpfast.estimators.inspection import typicality
from dcpfast.estimators.loading import load_model
from dcpfast.estimators.stored import MODEL_FILE
from dcpfast.explanation.findings import Outcome, Trained
from dcpfast.explanation.profiles import Profiles
from dcpfast.io.dataset import Dataset, FittedInputs, Request
from dcpfast.preprocessing.columns.base import is_frame
from dcpfast.preprocessing.columns.roles import IDS
from dcpfast.preprocessing.links import undirected
from dcpfast.preprocessing.study import Study


class Prediction(NamedTuple):
    model_path: Path
    method: str | None
    source: str
    request: Request
    names: dict[str, str | None]  # they may replace the model's layer, representation and batches
    device: str
    out: Path | None
    overwrite: bool
    report: bool
    exports: tuple[Path, ...]
    command: str  # the line that repeats it


def run(job: Prediction) -> None:
    model_path, source, out, exports = job.model_path, job.source, job.out, job.exports
    model, extra = _model(job)
    fitted = _fitted_inputs(model, extra)
    request = replace(job.request, study=model._study_options, fitted=fitted, knn=model.knn)
    wanted = out or Path("runs", f"{Path(source).resolve().stem}-predicted")
    with held_folder(wanted, numbered=out is None) as folder, logged_warnings() as warned:
        inputs = [Path(source), model_path, model_path / MODEL_FILE]
        names = [CLUSTERS, MARKERS, *[REPORT] * job.report]
        results = Results(folder, names, inputs, job.overwrite, exports=exports)
        data = read_named(source, request)
        if job.names["batch_key"] is not None and not data.study.batches:
            raise ValueError(f"--batch-key: {source} has no column {job.names['batch_key']!r}")
        say(*describe_files(data.readings), *describe_columns(data.notes))
        results.expect(data)
        check_exports(exports, data)
        new = _assign(model, data, extra)
        summary = {
            "command": job.command,
            "data": source,
            "model": str(model_path),
            "reading": data.readings,
            "columns": data.notes,
            "n_nodes": len(new.clusters),
            "n_clusters": model.n_clusters_,
            "links_from": links_source(model.spatial, data.links is not None),
            "warnings": warned,
        }
        profiles = _profiles(model, data, summary, new, extra)
        writers = node_files(data, profiles.findings, model.get_params())
        writers |= cluster_files(profiles, job.report)
        results.write(writers, summary, export_writers(exports, data, profiles))
    say(*describe_new(profiles), *describe_places(folder, exports))


def _model(job: Prediction) -> tuple[Estimator, dict[str, Any]]:
    with logged_warnings():
        method = imported_method(job.method) if job.method else None
        model, extra = load_model(job.model_path, job.device, method)
    if job.out and (job.out / MODEL_FILE).exists():
        raise FileExistsError(
            f"{job.out} holds a trained model and its results; choose another --out"
        )
    if job.names["layer"] is not None or job.names["use_rep"] is not None:
        model.set_params(layer=None, use_rep=None)
    model.set_params(**{name: value for name, value in job.names.items() if value is not None})
    return model, extra


def _profiles(
    model: Estimator, data: Dataset, summary: dict[str, Any], new: Outcome, extra: dict[str, Any]
) -> Profiles:
    """Of the new nodes and the links among them, with the names that the training gave."""
    n = len(new.clusters)
    links = sp.csr_array((n, n))
    if data.links is not None:
        links = undirected(sp.csr_array(data.links)[:n, :n], n)
    x, is_new = _attributes(model, data), np.ones(n, bool)
    if _goes_by_links(model, data):  # the model did not read x, which may hold anything
        x, is_known = None, _fitted_places(model, data, extra.get("ids")) >= 0
        is_new = ~is_known | is_known.all()
    names = extra.get("names") or [f"cluster {cluster}" for cluster in range(model.n_clusters_)]
    sizes = np.bincount(model.labels_, minlength=model.n_clusters_)
    knows_attributes = bool(extra.get("coverage")) or isinstance(model, GraphClustering)
    trained = Trained(sizes, names, is_new, knows_attributes)
    findings = findings_of(model, data, summary, new, x, links)
    return Profiles(replace(findings, trained=trained))


def _fitted_inputs(model: Estimator, extra: dict[str, Any]) -> FittedInputs:
    """`extra` is what `train` stored beside the model. It is empty for one saved from Python."""
    id_column = next((name for name, note in model.columns_.items() if note == IDS), None)
    return FittedInputs(
        id_column=extra.get("id_column", id_column),
        title_column=extra.get("title_column"),
        ids=extra.get("ids"),
        width=getattr(model, "n_features_in_", len(model.columns_) or None),
        has_attributes=bool(model.columns_) or hasattr(model, "n_features_in_"),
        reading=extra.get("reading", {}),
        columns=getattr(model._encoding, "marks", {}),
    )


def _assign(model: Estimator, data: Dataset, extra: dict[str, Any]) -> Outcome:
    if _goes_by_links(model, data):
        return _by_links(model, data, extra.get("ids"))
    coverage = Coverage.restore(extra["coverage"]) if extra.get("coverage") else None
    return _predict(model, _attributes(model, data), _links(model, data), data.study, coverage)


def _goes_by_links(model: Estimator, data: Dataset) -> bool:
    return data.links is not None and getattr(model, "signals_", {}).get("used") == "links"


def _fitted_places(model: Estimator, data: Dataset, ids: np.ndarray | None) -> np.ndarray:
    """Each node's number among the fitted ones, or -1."""
    known = pd.Index((np.arange(len(model.labels_)) if ids is None else ids).astype(str))
    is_first = ~known.duplicated()
    found = known[is_first].get_indexer(data.nodes.astype(str))
    return np.where(found < 0, -1, np.flatnonzero(is_first)[found])


def _predict(
    model: Estimator, x: Any, links: Any, study: Study, coverage: Coverage | None = None
) -> Outcome:
    found = model._assigned(x, links, study)  # one pass, where predict and transform make two
    scores = coverage.typicality(model, x, study) if coverage else typicality(model, found)
    return Outcome(found.q.argmax(axis=1), found.confidence, scores, found.embedding, {})


def _attributes(model: Estimator, data: Dataset) -> Any:
    """A model that was fitted on plain numbers has no encoding to find its columns."""
    x = data.attributes
    if not is_frame(x) or model.columns_ or not x.shape[1]:
        return x
    names = getattr(model, "feature_names_in_", None)
    if names is None:
        return x.drop(columns=[*data.notes], errors="ignore").to_numpy()
    return x[names] if {*names} <= {*x.columns} else x


def _links(model: Estimator, data: Dataset) -> Any:
    """Return the new nodes' links. If any leads to a fitted node, those nodes are columns too."""
    n, n_fitted = data.attributes.shape[0], len(model.labels_)
    if data.links is None or data.links.shape[0] == n:
        return data.links
    new_rows = _new_rows(data.links, n_fitted + np.arange(n), n, n_fitted)
    is_inner = new_rows.col >= n_fitted
    if not is_inner.all():
        if isinstance(model, GraphClustering):
            return new_rows
        message = f"Dropped {(~is_inner).sum():,} links to fitted nodes, which only auto can use."
        warnings.warn(message, stacklevel=1)
    ends = new_rows.row[is_inner], new_rows.col[is_inner] - n_fitted
    return sp.coo_array((new_rows.data[is_inner], ends), shape=(n, n))


def _new_rows(links: Any, places: np.ndarray, n_new: int, n_fitted: int) -> sp.coo_array:
    """Return the new nodes' rows in the graph of the fitted nodes followed by the new ones.

    `places` has the numbers that the data's nodes have in that graph.
    """
    links = sp.coo_array(links)
    ends = np.r_[places, np.arange(n_fitted)][np.stack(links.coords)]
    rows, columns = ends.max(axis=0) - n_fitted, ends.min(axis=0)
    kept = rows >= 0  # the model has the links between fitted nodes
    shape = n_new, n_fitted + n_new
    return sp.coo_array((links.data[kept], (rows[kept], columns[kept])), shape=shape)


def _by_links(model: Estimator, data: Dataset, ids: np.ndarray | None) -> Outcome:
    """For a model of links alone: fitted nodes keep their results, and the rest are predicted."""
    n, n_fitted = data.attributes.shape[0], len(model.labels_)
    places = _fitted_places(model, data, ids)
    n_new = int(np.count_nonzero(places < 0))
    places[places < 0] = n_fitted + np.arange(n_new)

    parts = [Outcome.of(model)]
    if n_new:
        new_rows = _new_rows(data.links, places, n_new, n_fitted)
        if n_new == n and not (new_rows.col < n_fitted).any():
            raise ValueError("these clusters come from links alone, and none names a fitted node")
        parts.append(_predict(model, None, new_rows, Study()))
    names = "clusters", "confidence", "typicality", "embedding"
    joined = {name: np.concatenate([getattr(part, name) for part in parts]) for name in names}
    return Outcome(**{name: values[places] for name, values in joined.items()}, levels={})
