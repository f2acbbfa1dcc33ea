"""What the commands write of their clusters: the files, and their part of run.json."""

from functools import partial
from typing import Any

import numpy as np

from dcpfast.cli.run_folder.files import LEVELS, REPORT, cluster_files, node_files
from dcpfast.cli.run_folder.manifest import Writers
from dcpfast.core.metrics import label_scores
from dcpfast.estimators import GraphClustering
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.stored import MODEL_FILE, save_model
from dcpfast.explanation.attributes import genes_behind, readable
from dcpfast.explanation.findings import Findings, Outcome
from dcpfast.explanation.profiles import Profiles
from dcpfast.io.dataset import Dataset
from dcpfast.preprocessing.columns.base import Expression


def model_names(model: Estimator, report: bool) -> list[str]:
    """The files that a fit adds to those on its nodes. The model may be unfitted."""
    return [MODEL_FILE, *[LEVELS] * isinstance(model, GraphClustering), *[REPORT] * report]


def clusters_summary(model: Estimator, data: Dataset) -> dict[str, Any]:
    """The keys of run.json that depend on the clusters."""
    scores = {} if data.labels is None else label_scores(data.labels, model.labels_)
    return {
        "settings": model.get_params(),
        "n_clusters": model.n_clusters_,
        "levels": [*getattr(model, "levels_", {})],
        "candidates": model.candidates_,
        "metrics": model.quality_ | scores,
    }


def fitted_profiles(
    model: Estimator, data: Dataset, summary: dict[str, Any], typicality: np.ndarray | None = None
) -> Profiles:
    outcome, links = Outcome.of(model, typicality), model.adjacency_
    return Profiles(findings_of(model, data, summary, outcome, data.attributes, links))


def findings_of(
    model: Estimator, data: Dataset, summary: dict[str, Any], outcome: Outcome, x: Any, links: Any
) -> Findings:
    """x are the data's attributes as the model takes them, and the links are undirected."""
    genes = genes_behind(model, data.cells)
    return Findings(
        **vars(outcome),
        name=data.name,
        summary=summary,
        ids=data.nodes,
        links=links,
        attributes=genes or readable(model._encoding, x, data.attribute_names),
        titles=data.titles,
        labels=data.labels,
        class_names=data.class_names,
        study=data.study,
        compared=data.compared,
        are_cells=isinstance(data.attributes, Expression),
    )


def model_files(
    model: Estimator, extra: dict[str, Any], data: Dataset, profiles: Profiles | None, report: bool
) -> Writers:
    """`extra` is stored beside the model, with the clusters' names, for `predict` and `cut`."""
    extra = extra | {"names": profiles and profiles.chosen.names}
    writers: Writers = {MODEL_FILE: partial(save_model, model, extra=extra, is_staged=True)}
    if profiles:
        writers |= cluster_files(profiles, report)
    outcome = profiles.findings if profiles else Outcome.of(model)
    return writers | node_files(data, outcome, model.get_params())  # the slowest come first
