"""What `train` and `cut` write of a fitted model: its files, and its part of run.json."""

import warnings
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from dcpfast.cli.run_folder.files import LEVELS, REPORT, node_files
from dcpfast.cli.run_folder.manifest import Writers
from dcpfast.cli.terminal import reason
from dcpfast.core.metrics import label_scores
from dcpfast.estimators import GraphClustering
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.stored import MODEL_FILE, save_model
from dcpfast.io.dataset import Dataset
from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.preprocessing.columns.base import Encoded, Readable
from dcpfast.preprocessing.columns.expression import Genes
from dcpfast.preprocessing.containers.cells import expression
from dcpfast.preprocessing.study import StudyOptions
from dcpfast.report import Findings, write_report


def model_names(model: Estimator, report: bool) -> list[str]:
    """The files that `model_files` adds to those of `node_files`. The model may be unfitted."""
    return [MODEL_FILE, *[LEVELS] * isinstance(model, GraphClustering), *[REPORT] * report]


def clusters_summary(model: Estimator, data: Dataset) -> dict[str, Any]:
    """The keys of run.json that depend on the clusters."""
    scores = {} if data.labels is None else label_scores(data.labels, model.labels_)
    return {
        "settings": model.get_params(),
        "n_clusters": model.n_clusters_,
        "levels": [*_levels(model)],
        "candidates": model.candidates_,
        "metrics": model.quality_ | scores,
    }


def model_files(
    model: Estimator,
    extra: dict[str, Any],
    data: Dataset,
    encoded: Encoded,
    summary: dict[str, Any],
    report: bool,
) -> Writers:
    """`extra` is stored beside the model, for `predict` and `cut`."""
    findings = Findings(
        clusters=model.labels_,
        confidence=model.confidence_,
        embedding=model.embedding_,
        levels=_levels(model),
        name=data.name,
        summary=summary,
        ids=data.nodes,
        titles=data.titles,
        links=model.adjacency_,
        attributes=(_genes(model, data) or _readable(data, encoded)) if report else None,
        labels=data.labels,
        class_names=data.class_names,
        study=data.study,
    )
    slowest: Writers = {MODEL_FILE: partial(save_model, model, extra=extra, is_staged=True)}
    if report:
        slowest[REPORT] = partial(write_report, findings=findings)
    return slowest | node_files(data, findings, model.get_params())


def _levels(model: Estimator) -> dict[int, np.ndarray]:
    return model.levels_ if isinstance(model, GraphClustering) else {}


def _genes(model: Estimator, data: Dataset) -> Readable | None:
    """The genes in X, if the clusters come from a representation, whose axes tell nothing."""
    cells = data.cells
    if model.use_rep in (None, "X") or cells is None or cells.X is None or not cells.n_vars:
        return None
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # they would be about values that the fit did not use
            genes = expression(cells, StudyOptions())
            return _readable(replace(data, attributes=genes), Genes.fit(genes, bool(model.scale)))
    except (ValueError, MemoryError) as error:
        warnings.warn(f"The report names no genes: {reason(error).rstrip('.')}.", stacklevel=1)
        return None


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
