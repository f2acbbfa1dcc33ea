"""The job of `predict`: assign the nodes of a data set with a saved model."""

import warnings
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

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


def run(
    model_path: Path,
    source: str,
    request: Request,
    device: str,
    out: Path | None,
    overwrite: bool,
    command: str,
) -> None:
    with logged_warnings():
        model, extra = load_model(model_path, device)
    if out and (out / MODEL_FILE).exists():
        raise FileExistsError(f"{out} holds a trained model and its results; choose another --out")
    fitted = FittedInputs(
        extra.get(
            "id_column", next((n for n, note in model.columns_.items() if note == IDS), None)
        ),
        extra.get("ids"),
        getattr(model, "n_features_in_", len(model.columns_) or None),
        bool(model.columns_) or hasattr(model, "n_features_in_"),
        extra.get("reading", {}),
        getattr(model._encoding, "marks", {}),
    )
    is_spatial = extra.get("spatial") and not request.edges and ".h5ad" in source.lower()
    spatial = model.knn if is_spatial else None
    request = replace(request, spatial=spatial, fitted=fitted, knn=model.knn)
    wanted = out or Path("runs", f"{Path(source).resolve().stem}-predicted")
    with held_folder(wanted, numbered=out is None) as folder, logged_warnings() as warned:
        results = Results(
            folder, [], [Path(source), model_path, model_path / MODEL_FILE], overwrite
        )
        data = read_named(source, request)
        say(*describe_files(data.readings), *describe_columns(data.notes))
        results.expect(data)
        if getattr(model, "signals_", {}).get("used") == "links":
            clusters, confidence, embedding = _by_links(model, data, fitted.ids)
        else:
            clusters, confidence, embedding = _assigned(
                model, _attributes(model, data), _links(model, data)
            )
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
        results.write(node_files(data, clusters, confidence, embedding), summary)
    say(
        f"{data.name}: {len(clusters):,} nodes in {len(np.unique(clusters))} of the model's "
        f"{model.n_clusters_} clusters",
        f"Results are in {folder}",
    )


def _assigned(model: Estimator, x: Any, links: Any) -> list[np.ndarray]:
    embedding, _, q = model._apply(x, links)  # one pass, where predict and transform make two
    return [q.argmax(axis=1), q.max(axis=1), embedding]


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
    """Return the links among the new nodes; with the fitted nodes' columns if any leads there."""
    n, n_fitted = data.attributes.shape[0], len(model.labels_)
    if data.links is None or data.links.shape[0] == n:
        return data.links
    joining = _joining(data.links, n_fitted + np.arange(n), n, n_fitted)
    is_inner = joining.col >= n_fitted
    if not is_inner.all():
        if isinstance(model, GraphClustering):
            return joining
        message = f"Dropped {(~is_inner).sum():,} links to fitted nodes, which only auto can use."
        warnings.warn(message, stacklevel=1)
    ends = joining.row[is_inner], joining.col[is_inner] - n_fitted
    return sp.coo_array((joining.data[is_inner], ends), shape=(n, n))


def _joining(links: Any, places: np.ndarray, n_new: int, n_fitted: int) -> sp.coo_array:
    """Return the new nodes' rows of the joined graph, in which the data's nodes have `places`."""
    links = sp.coo_array(links)
    ends = np.r_[places, np.arange(n_fitted)][np.stack(links.coords)]
    rows, columns = ends.max(axis=0) - n_fitted, ends.min(axis=0)
    kept = rows >= 0  # the model has the links between fitted nodes
    shape = n_new, n_fitted + n_new
    return sp.coo_array((links.data[kept], (rows[kept], columns[kept])), shape=shape)


def _by_links(model: Estimator, data: Dataset, ids: np.ndarray | None) -> list[np.ndarray]:
    """On links alone, a node that the model knows keeps its place, and the others join those."""
    n, n_fitted = data.attributes.shape[0], len(model.labels_)
    if data.links is None:
        return _assigned(model, _attributes(model, data), None)
    known = pd.Index((np.arange(n_fitted) if ids is None else ids).astype(str))
    is_first = ~known.duplicated()
    found = known[is_first].get_indexer(data.nodes.astype(str))
    places = np.flatnonzero(is_first)[found]
    n_new = int(np.count_nonzero(found < 0))
    places[found < 0] = n_fitted + np.arange(n_new)

    outcome = [model.labels_, model.confidence_, model.embedding_]
    if n_new:
        joining = _joining(data.links, places, n_new, n_fitted)
        if n_new == n and not (joining.col < n_fitted).any():
            raise ValueError("these clusters come from links alone, and none names a fitted node")
        outcome = [*map(np.concatenate, zip(outcome, _assigned(model, None, joining), strict=True))]
    return [values[places] for values in outcome]
