"""The findings of a model in Python, from the objects that `explain` is given."""

import warnings
from collections.abc import Sequence
from typing import Any

import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dcpfast.estimators.base import Estimator
from dcpfast.estimators.coverage import Coverage
from dcpfast.estimators.inputs import has_no_columns, links_source
from dcpfast.estimators.inspection import are_fitted_rows
from dcpfast.explanation.attributes import genes_behind, readable
from dcpfast.explanation.findings import Findings, Outcome
from dcpfast.explanation.user_columns import UserColumns, aligned, index_of, require_rows
from dcpfast.preprocessing.columns import encode
from dcpfast.preprocessing.columns.base import Expression, Readable, is_frame
from dcpfast.preprocessing.columns.roles import IDS, TITLES_NOTE
from dcpfast.preprocessing.containers import len_of, unpack
from dcpfast.preprocessing.containers.values import is_a, plain
from dcpfast.preprocessing.ids import as_text
from dcpfast.preprocessing.links import undirected
from dcpfast.preprocessing.study import Study

_CHECKED = 50_000  # rows
_OTHERS = (
    "To describe the same nodes by other columns, pass those as attributes=...; for new nodes, "
    "call predict"
)


def model_findings(
    model: Estimator,
    X: Any,
    adjacency: Any,
    name: Any,
    compare: Any,
    attributes: Any,
    feature_names: Sequence[str] | None,
) -> Findings:
    if not isinstance(model, Estimator):
        raise TypeError(f"model must be an estimator of dcpfast, got {type(model).__name__}")
    check_is_fitted(model)
    n, cells = len(model.labels_), X if is_a(X, "anndata", "AnnData") else None
    X, attributes = plain(X), _as_columns(attributes)
    graph = next((g for g in (X, adjacency) if is_a(g, "networkx", "Graph")), None)
    if X is not graph and X is not None and cells is None and not _took_attributes(model):
        is_links = getattr(X, "shape", None) == (n, n) and _has_fitted_links(model, X)
        X, attributes = None, X if attributes is None and not is_links else attributes
    x, study = _fitted(model, None if X is graph else X)
    if x is None and graph is not None and not _has_fitted_links(model, graph):
        raise ValueError("the graph must be the fitted one, with its nodes in the same order")
    if attributes is not None:
        attributes = aligned(attributes, index_of(X))
        blocks = _other_attributes(attributes, n)
    else:
        blocks = genes_behind(model, cells) or readable(model._encoding, x)
    if X is None and attributes is None and _took_attributes(model):
        warnings.warn("Without X, the clusters get no markers, and only plain names.", stacklevel=3)
    columns = UserColumns([X, attributes], graph if x is None else None, n)
    roles = {note: column for column, note in model.columns_.items()}
    titles = columns.find(roles.get(TITLES_NOTE)) if name is None else columns.take(name, "name")
    return Findings(
        **vars(Outcome.of(model, Coverage.fit(model, x, study)[1])),
        name="the data",
        summary=_summary(model, blocks, has_links=x is None or adjacency is not None),
        ids=columns.ids(roles.get(IDS)),
        links=model.adjacency_,
        attributes=blocks if feature_names is None else _renamed(blocks, feature_names),
        titles=None if titles is None else as_text(titles),
        study=study,
        compared=columns.compared(compare),
        are_cells=cells is not None,
    )


def _fitted(model: Estimator, X: Any) -> tuple[Any, Study]:
    """Unpack X, and refuse it unless it holds the fitted nodes in their order."""
    if X is None:
        return None, Study(is_spatial=model.spatial)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the fit has shown them
        x, _, study = unpack(X, None, options=model._study_options)
        require_rows(len_of(x), len(model.labels_), "X")
        if x is None or has_no_columns(x):
            return None, study
        try:
            matrix, _ = model._new_columns(x, study, are_fitted=True)
        except ValueError as error:
            cause = str(error).rstrip(".")
            raise ValueError(
                f"X must be what the model was fitted on: {cause}. {_OTHERS}"
            ) from None
    if not are_fitted_rows(model, matrix, step=1 + len(model.labels_) // _CHECKED):
        raise ValueError(
            "X must be what the model was fitted on, but it has other values, or its rows in "
            f"another order. {_OTHERS}"
        )
    return x, study


def _took_attributes(model: Estimator) -> bool:
    return model._encoding is not None or hasattr(model, "n_features_in_")


def _has_fitted_links(model: Estimator, adjacency: Any) -> bool:
    try:
        links = undirected(unpack(None, adjacency).links, len(model.labels_))
    except ValueError:
        return False
    return not (links.sign() != model.adjacency_.sign()).nnz


def _as_columns(attributes: Any) -> Any:
    """One text for each node is a table of one column."""
    if is_a(attributes, "anndata", "Raw"):
        return attributes.to_adata()
    if isinstance(attributes, str):
        raise ValueError(f"attributes must have a row for each node, got {attributes!r}")
    if isinstance(attributes, list | tuple) and all(isinstance(a, str) for a in attributes[:1]):
        attributes = pd.Series(attributes)
    if getattr(attributes := plain(attributes), "ndim", 2) == 1:
        column = pd.Series(attributes)
        return column.to_frame(column.name or "text")
    return attributes


def _other_attributes(attributes: Any, n: int) -> list[Readable]:
    x = unpack(attributes, None).x
    if x is None:
        raise ValueError("attributes must be a matrix, a data frame or an AnnData")
    require_rows(len_of(x), n, "attributes")
    has_columns = is_frame(x) or isinstance(x, Expression)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # they are about how a fit would take them
        return readable(encode(x, True, find_roles=True).encoding if has_columns else None, x)


def _renamed(blocks: list[Readable], names: Sequence[str]) -> list[Readable]:
    if len(blocks) != 1 or len(blocks[0].names) != len(names):
        raise ValueError(
            f"feature_names has {len(names):,} names, but the attributes are no matrix with so "
            "many columns"
        )
    return [blocks[0]._replace(names=[*map(str, names)])]


def _summary(model: Estimator, blocks: list[Readable], has_links: bool) -> dict[str, Any]:
    """What run.json would hold, as far as a model knows it."""
    return {
        "command": None,
        "method": model._NAME,
        "settings": model.get_params(),
        "columns": model.columns_,
        "n_nodes": len(model.labels_),
        "n_attributes": sum(len(block.names) for block in blocks),
        "n_edges": model.adjacency_.nnz // 2,
        "links_from": model._links_from or links_source(model.spatial, has_links),
        "n_clusters": model.n_clusters_,
        "n_clusters_from": "auto" if model.candidates_ else "given",
        "candidates": model.candidates_,
        "metrics": model.quality_,
        "device": str(model._device),
        "seconds": {"total": sum(model.seconds_.values())},
        "history": model.history_,
        "warnings": model._doubts,
    }
