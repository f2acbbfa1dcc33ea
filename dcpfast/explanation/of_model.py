"""The findings of a model in Python, from the objects that `explain` is given."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from dcpfast.estimators.base import Estimator
from dcpfast.estimators.coverage import Coverage
from dcpfast.estimators.inputs import has_no_columns, links_source
from dcpfast.estimators.inspection import are_fitted_rows
from dcpfast.explanation.attributes import genes_behind, readable
from dcpfast.explanation.findings import Findings, Outcome
from dcpfast.preprocessing.columns import encode
from dcpfast.preprocessing.columns.base import Expression, Readable, folded, is_frame, listed
from dcpfast.preprocessing.columns.compared import Compared, compared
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
        attributes = _aligned(attributes, _index_of(X))
        blocks = _other_attributes(attributes, n)
    else:
        blocks = genes_behind(model, cells) or readable(model._encoding, x)
    if X is None and attributes is None and _took_attributes(model):
        warnings.warn("Without X, the clusters get no markers, and only plain names.", stacklevel=3)
    columns = _Columns([X, attributes], graph if x is None else None, n)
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
        _require_rows(len_of(x), len(model.labels_), "X")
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


def _index_of(rows: Any) -> pd.Index | None:
    if is_a(rows, "anndata", "AnnData"):
        return rows.obs_names
    return rows.index if isinstance(rows, pd.DataFrame | pd.Series) else None


def _aligned(rows: Any, index: pd.Index | None) -> Any:
    """A frame, a series or cells go by their labels, if they have all of these."""
    own = _index_of(rows)
    if index is None or own is None or not own.is_unique or own.equals(index):
        return rows
    if (places := own.get_indexer(index)).min() < 0:
        return rows
    return rows.iloc[places] if hasattr(rows, "iloc") else rows[places]


def _require_rows(found: int, n: int, argument: str) -> None:
    if found != n:
        raise ValueError(f"{argument} must cover the {n:,} fitted nodes, but it has {found:,}")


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
    _require_rows(len_of(x), n, "attributes")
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


class _Columns:
    """The columns that the user may name: those of frames, of `obs`, or of a graph's nodes."""

    def __init__(self, sources: list[Any], graph: Any, n: int) -> None:
        tables = (s.obs if is_a(s, "anndata", "AnnData") else s for s in sources)
        self._frames, self._n = [*filter(is_frame, tables)], n
        if graph is not None:
            nodes = [*graph] if {*graph} != {*range(n)} else [*range(n)]  # as `fit` orders them
            index = pd.Index(nodes, tupleize_cols=False)
            self._frames.insert(0, pd.DataFrame([graph.nodes[node] for node in nodes], index))

    def find(self, name: object) -> pd.Series | None:
        for form in () if name is None else (str, folded):
            for frame in self._frames:
                for at, column in enumerate(frame.columns.tolist()):
                    if form(column) == form(name):
                        return frame.iloc[:, at]
        return None

    def take(self, wanted: Any, argument: str) -> pd.Series:
        """A column by its name, or the values that are given in its place."""
        if not np.isscalar(wanted):
            index = self._frames[0].index if self._frames else None
            values = pd.Series(wanted) if isinstance(wanted, Mapping) else _aligned(wanted, index)
            if isinstance(values, pd.Series) and index is not None and values.index.is_unique:
                is_labeled = values.index.isin(index).all() and not isinstance(
                    values.index, pd.RangeIndex
                )
                values = values.reindex(index) if is_labeled else values
            values = values if isinstance(values, pd.Series) else pd.Series(plain(values))
            _require_rows(len(values), self._n, argument)
            return values
        if (column := self.find(wanted)) is None:
            names = [name for frame in self._frames for name in frame.columns]
            have = listed(names, 30) or "none"
            raise ValueError(f"{argument}: there is no column {wanted!r}; there are {have}")
        return column

    def ids(self, column: str | None) -> np.ndarray:
        if (found := self.find(column)) is not None:
            return found.to_numpy()
        return self._frames[0].index.to_numpy() if self._frames else np.arange(self._n)

    def compared(self, wanted: Any) -> list[Compared]:
        if is_frame(wanted := plain(wanted) if is_a(wanted, "polars", "DataFrame") else wanted):
            wanted = dict(wanted.items())
        if isinstance(wanted, Mapping) and not all(map(np.isscalar, wanted.values())):
            columns = [self.take(values, "compare").rename(key) for key, values in wanted.items()]
        elif isinstance(wanted, list | tuple) and self._are_names(wanted):
            columns = [self.take(one, "compare") for one in wanted]
        else:
            columns = [] if wanted is None else [self.take(wanted, "compare")]
        return [compared(c.rename("value") if c.name is None else c) for c in columns]

    def _are_names(self, wanted: Sequence[Any]) -> bool:
        return len(wanted) != self._n or all(self.find(one) is not None for one in wanted)
