"""The job of `predict`: assign the nodes of a data set with a saved model."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.cli.own_method import imported_method
from dcpfast.cli.printout import describe_columns, describe_files, logged_warnings
from dcpfast.cli.run_folder.files import node_files
from dcpfast.cli.run_folder.lock import held_folder
from dcpfast.cli.run_folder.results import Results
from dcpfast.cli.terminal import say
from dcpfast.datasets import read_named
from dcpfast.estimators import GraphClustering
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.loading import load_model
from dcpfast.estimators.stored import MODEL_FILE
from dcpfast.io.dataset import Dataset, FittedInputs, Request
from dcpfast.preprocessing.columns.base import is_frame
from dcpfast.preprocessing.columns.roles import IDS
from dcpfast.preprocessing.study import Study
from dcpfast.report import Outcome


def run(
    model_path: Path,
    method: str | None,
    source: str,
    request: Request,
    names: dict[str, str | None],
    device: str,
    out: Path | None,
    overwrite: bool,
    command: str,
) -> None:
    """`names` may replace the model's layer, representation and column of batches."""
    with logged_warnings():
        model, extra = load_model(model_path, device, imported_method(method) if method else None)
    if out and (out / MODEL_FILE).exists():
        raise FileExistsError(f"{out} holds a trained model and its results; choose another --out")
    fitted = _fitted_inputs(model, extra)
    if names["layer"] is not None or names["use_rep"] is not None:
        model.set_params(layer=None, use_rep=None)
    model.set_params(**{name: value for name, value in names.items() if value is not None})
    request = replace(request, study=model._study_options, fitted=fitted, knn=model.knn)
    wanted = out or Path("runs", f"{Path(source).resolve().stem}-predicted")
    with held_folder(wanted, numbered=out is None) as folder, logged_warnings() as warned:
        inputs = [Path(source), model_path, model_path / MODEL_FILE]
        results = Results(folder, [], inputs, overwrite)
        data = read_named(source, request)
        if names["batch_key"] is not None and not data.study.batches:
            raise ValueError(f"--batch-key: {source} has no column {names['batch_key']!r}")
        say(*describe_files(data.readings), *describe_columns(data.notes))
        results.expect(data)
        clusters, confidence, embedding = _assign(model, data, fitted.ids)
        summary = {
            "command": command,
            "data": source,
            "model": str(model_path),
            "reading": data.readings,
            "columns": data.notes,
            "n_nodes": len(clusters),
            "n_clusters": model.n_clusters_,
            "warnings": warned,
        }
        outcome = Outcome(clusters, confidence, embedding, levels={})
        results.write(node_files(data, outcome, model.get_params()), summary)
    say(
        f"{data.name}: {len(clusters):,} nodes in {len(np.unique(clusters))} of the model's "
        f"{model.n_clusters_} clusters",
        f"Results are in {folder}",
    )


def _fitted_inputs(model: Estimator, extra: dict[str, Any]) -> FittedInputs:
    """`extra` is what `train` stored beside the model. It is empty for one saved from Python."""
    id_column = next((name for name, note in model.columns_.items() if note == IDS), None)
    return FittedInputs(
        id_column=extra.get("id_column", id_column),
        ids=extra.get("ids"),
        width=getattr(model, "n_features_in_", len(model.columns_) or None),
        has_attributes=bool(model.columns_) or hasattr(model, "n_features_in_"),
        reading=extra.get("reading", {}),
        columns=getattr(model._encoding, "marks", {}),
    )


def _assign(model: Estimator, data: Dataset, ids: np.ndarray | None) -> list[np.ndarray]:
    """Return the clusters, the confidence and the embedding of the data's nodes."""
    if data.links is not None and getattr(model, "signals_", {}).get("used") == "links":
        return _by_links(model, data, ids)
    return _predict(model, _attributes(model, data), _links(model, data), data.study)


def _predict(model: Estimator, x: Any, links: Any, study: Study) -> list[np.ndarray]:
    found = model._assigned(x, links, study)  # one pass, where predict and transform make two
    return [found.q.argmax(axis=1), found.confidence, found.embedding]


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


def _by_links(model: Estimator, data: Dataset, ids: np.ndarray | None) -> list[np.ndarray]:
    """For a model of links alone: fitted nodes keep their results, and the rest are predicted."""
    n, n_fitted = data.attributes.shape[0], len(model.labels_)
    known = pd.Index((np.arange(n_fitted) if ids is None else ids).astype(str))
    is_first = ~known.duplicated()
    found = known[is_first].get_indexer(data.nodes.astype(str))
    places = np.flatnonzero(is_first)[found]
    n_new = int(np.count_nonzero(found < 0))
    places[found < 0] = n_fitted + np.arange(n_new)

    outcome = [model.labels_, model.confidence_, model.embedding_]
    if n_new:
        new_rows = _new_rows(data.links, places, n_new, n_fitted)
        if n_new == n and not (new_rows.col < n_fitted).any():
            raise ValueError("these clusters come from links alone, and none names a fitted node")
        new = _predict(model, None, new_rows, Study())
        outcome = [*map(np.concatenate, zip(outcome, new, strict=True))]
    return [values[places] for values in outcome]
