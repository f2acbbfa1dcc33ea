"""Links in any form, as a matrix whose rows are those of the attributes."""

import sys
import warnings
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.preprocessing.columns.base import is_frame, is_id_name, listed
from dcpfast.preprocessing.containers.values import is_a, len_of, plain
from dcpfast.preprocessing.links import drop_unknown, repeats_added
from dcpfast.preprocessing.neighbors.distances import holds_distances

_SAMPLE, _WIDEST_LIST = 1000, 8
_SPLIT = (
    "If X is a part of the nodes, as in cross-validation, the links were not split with it. Keep "
    "all N rows in each fit with cv=[(range(N), range(N))], or pass X as a data frame with a "
    "column of ids, and the links as a frame that names those."
)


def links_of(adjacency: Any, x: Any, n_fitted: int = 0) -> Any:
    """For new nodes, `n_fitted` is the number of fitted ones, whose columns a matrix may have."""
    n_nodes = None if x is None else len_of(x)
    if is_a(adjacency, "networkx", "Graph"):
        if n_nodes is None:
            return _from_networkx(adjacency, len(adjacency), None, is_alone=True)
        return _from_networkx(adjacency, n_nodes, _labels_for([*adjacency], x), is_alone=False)
    if isinstance(adjacency, Collection) and not hasattr(adjacency, "shape"):
        adjacency = adjacency if isinstance(adjacency, str) else list(adjacency)
        if any(isinstance(item, Mapping) for item in adjacency[:1]):
            raise ValueError(
                "adjacency lists mappings, which is what cross-validation makes of a networkx "
                f"graph: pass networkx.to_pandas_edgelist(graph). {_SPLIT}"
            )
    links = plain(adjacency)
    if is_frame(links):
        if not _is_matrix(links, n_nodes):
            return _from_frame(links, x, n_nodes)
        links = _in_order(links, x.index if is_frame(x) else None)
    if sp.issparse(links):
        return _whole(links, n_nodes, n_fitted)
    links = np.asarray(links)
    if links.shape == (0,):
        links = np.empty((2, 0), np.int64)
    if links.ndim != 2 or 2 not in links.shape or links.dtype == bool:
        return _strengths(_whole(links, n_nodes, n_fitted))
    is_list = isinstance(adjacency, list)
    in_pairs = is_list and all(isinstance(pair, list | tuple) for pair in adjacency)
    if n_nodes is not None or not (in_pairs and links.shape == (2, 2)):
        rows = len(links) if n_nodes is None else n_nodes
        if links.shape in ((rows, rows), (rows, n_fitted + rows)):
            return links
    by_line = links.shape[1] == 2 and (len(links) != 2 or in_pairs)
    matrix = _from_ends(links.T if by_line else links, x, n_nodes, None, are_names=is_list)
    return repeats_added(matrix) if is_list and by_line else matrix


def _whole(matrix: Any, n_nodes: int | None, n_fitted: int) -> Any:
    if not n_fitted and matrix.ndim == 2 and n_nodes == matrix.shape[0] < matrix.shape[1]:
        raise ValueError(
            f"adjacency must have shape ({n_nodes}, {n_nodes}), got {matrix.shape}. {_SPLIT}"
        )
    return matrix


def _strengths(matrix: np.ndarray) -> np.ndarray:
    """Refuse a full matrix of distances."""
    if matrix.ndim != 2 or len(matrix) != matrix.shape[1] or matrix.dtype.kind not in "iuf":
        return matrix
    if holds_distances(matrix):
        raise ValueError(
            "adjacency looks like distances, so far pairs would get the strongest links. For "
            "distances D, pass sklearn.neighbors.kneighbors_graph(D, 10, metric='precomputed'). "
            "If it holds strengths, pass it as a sparse matrix."
        )
    return matrix


def _is_matrix(frame: Any, n_nodes: int | None) -> bool:
    """Whether it has a row for each node. The names of a list's few columns overrule that."""
    n, width = frame.shape
    if n_nodes not in (None, n) or width < n or (n_nodes is None and width > n):
        return False
    from dcpfast.preprocessing.columns.names import (
        names_strength,  # these import pandas
        surely_ends,
    )

    names = [*map(str, frame.columns[:_WIDEST_LIST])]
    is_named = surely_ends(names) or any(map(names_strength, names))
    return not is_named or width > _WIDEST_LIST or frame.columns.isin(frame.index).all()


def _from_frame(frame: Any, x: Any, n_nodes: int | None) -> sp.coo_array:
    """Its ends and its weights are found as those of a file are."""
    from dcpfast.preprocessing.columns.ends import (
        find_ends,  # these import pandas
        find_weight,
        link_weights,
    )
    from dcpfast.preprocessing.columns.names import end_columns, names_strength

    frame = frame.rename(columns=str)
    strengths = [name for name in frame if names_strength(name) or name.lower() == "value"]
    if frame.shape[1] < 2 or (
        frame.shape[1] > 2 + len(strengths) and not end_columns(frame.columns)
    ):
        raise ValueError(
            f"adjacency, of shape {frame.shape}, must have a row and a column for each node, or "
            f"the columns source, target and maybe weight; it has {listed([*frame])}"
        )
    weight = find_weight(frame, ends := find_ends(frame))
    rest = frame.drop(columns=[*ends]).select_dtypes("number")
    if weight not in strengths and (unsure := [name for name in rest if not is_id_name(name)]):
        raise ValueError(
            f"adjacency's column {unsure[0]!r} may or may not be the strength of a link. If it is, "
            "rename it to 'weight'. If it is not, drop it."
        )
    weights, sides = link_weights(frame, weight), np.stack([frame[end].to_numpy() for end in ends])
    if not len(frame):  # whose columns have no type
        sides = sides.astype(np.int64)
    return repeats_added(_from_ends(sides, x, n_nodes, weights, are_names=True))


def _from_ends(
    ends: np.ndarray, x: Any, n_nodes: int | None, weights: np.ndarray | None, are_names: bool
) -> sp.coo_array:
    """Numbers count rows or are labels, whichever they all fit. If both, `are_names` decides.

    If neither, they are labels only where they cannot be the row numbers of a larger X, or where
    both the links and the labels are plainly names.
    """
    labels = _labels_for(ends[:, :_SAMPLE].ravel().tolist(), x)
    if labels is None or not labels.is_unique or not ends.size:
        return from_index(ends, n_nodes, weights)
    rows = labels.get_indexer(ends.ravel()).reshape(2, -1)
    as_rows = 0 if ends.dtype.kind in "OU" else ((ends >= 0) & (ends < len(labels))).mean()
    if (rows >= 0).all():
        are_labels = as_rows < 1 or are_names
    else:
        are_labels = as_rows < (1 if are_names and not _is_automatic(labels) else 0.5)
        are_labels &= (rows >= 0).any() or ends.dtype.kind in "OU"
    if are_labels:
        return _matrix(rows, ends, len(labels), weights)
    return from_index(ends, n_nodes, weights)


def _labels_for(nodes: list[Any], x: Any) -> Any:
    """What names the rows of a frame: its index or, if it has none of its own, a column of ids."""
    if not is_frame(x):
        return None
    is_counting = x.index.equals(_counting(x.index))
    if is_counting or (_is_automatic(x.index) and not {*nodes} <= {*x.index}):
        from dcpfast.preprocessing.columns.roles import column_naming

        named = x.copy(deep=False)
        named.columns = x.columns.map(str)
        if named.columns.is_unique and (key := column_naming(named, nodes)) is not None:
            return sys.modules["pandas"].Index(named[key])
    return x.index


def _is_automatic(labels: Any) -> bool:
    """Whether they may be what is left of the index that pandas gave a larger frame."""
    return labels.name is None and labels.dtype.kind in "iu"


def _in_order(frame: Any, labels: Any) -> Any:
    """Bring the rows and columns of a matrix that are named after the nodes into their order."""
    labels = frame.index if labels is None else labels
    is_named = all(
        len(axis) == len(labels) and axis.is_unique and axis.isin(labels).all()
        for axis in frame.axes
    )
    return (frame.loc[labels, labels] if is_named else frame).to_numpy()


def from_index(ends: np.ndarray, n_nodes: int | None, weights: np.ndarray | None) -> sp.coo_array:
    kind = ends.dtype.kind
    if kind not in "iuf" or (
        kind == "f" and not (np.isfinite(ends) & (ends == ends.round())).all()
    ):
        raise ValueError(
            "adjacency has the shape of an edge index, so it must hold row numbers; or labels "
            "from the index of X, if that is a data frame. Other names need a networkx graph"
        )
    if n_nodes is None:
        n_nodes = int(ends.max(initial=0)) + 1
        if n_nodes > np.iinfo(np.int32).max:
            raise ValueError(f"an edge index holds row numbers, and {n_nodes - 1:,} is too large")
    if ends.size and not 0 <= ends.min() <= ends.max() < n_nodes:
        raise ValueError(
            f"the links hold row numbers from {int(ends.min()):,} to {int(ends.max()):,}, but the "
            f"rows of X are 0 to {n_nodes - 1:,}, so links would land on the wrong rows. {_SPLIT}"
        )
    return _matrix(ends.astype(np.int64, copy=False), ends, n_nodes, weights)


def _from_networkx(graph: Any, n_nodes: int, labels: Any, is_alone: bool) -> sp.coo_array:
    row_of = _rows_of_nodes(list(graph), n_nodes, labels, is_alone)
    edges = list(graph.edges(data="weight", default=1))
    try:
        weights = np.fromiter((edge[2] for edge in edges), np.float64, len(edges))
    except (TypeError, ValueError) as error:
        raise ValueError(f"each 'weight' in the graph must be a number: {error}") from None
    names = [[edge[side] for edge in edges] for side in (0, 1)]
    rows = np.array([[row_of.get(node, -1) for node in side] for side in names], np.int64)
    return repeats_added(_matrix(rows, names, n_nodes, weights))


def _rows_of_nodes(
    nodes: list[Any], n_nodes: int, labels: Any, is_alone: bool
) -> Mapping[Any, int]:
    labeled: dict[Any, int] = {}
    if labels is not None and labels.is_unique and not labels.equals(_counting(labels)):
        # Also as text, since one file's 7 is another's "7".
        rows = {key: row for row, label in enumerate(labels) for key in (str(label), label)}
        found = ((node, rows.get(node, rows.get(str(node)))) for node in nodes)
        labeled = {node: row for node, row in found if row is not None}
    if len(labeled) == len(nodes):
        return labeled
    if all(isinstance(node, Integral) and 0 <= int(node) < n_nodes for node in nodes):
        return {node: int(node) for node in nodes}
    if labeled:
        return labeled
    if len(nodes) == n_nodes:
        if not is_alone:
            warnings.warn(
                f"Nothing in X names the graph's nodes, so they are matched to its rows in the "
                f"graph's own order, which begins with {nodes[0]!r}.",
                stacklevel=1,
            )
        return {node: row for row, node in enumerate(nodes)}
    raise ValueError(
        f"cannot match the graph's {len(nodes):,} nodes, such as {nodes[0]!r}, to the {n_nodes:,} "
        "rows of X. Number them from 0 as the rows are, or pass a data frame that has them as its "
        f"index. {_SPLIT}"
    )


def _counting(labels: Any) -> Any:
    """The index that a frame has if nobody gave it one."""
    return sys.modules["pandas"].RangeIndex(len(labels))


def _matrix(rows: np.ndarray, names: Any, n_nodes: int, weights: np.ndarray | None) -> sp.coo_array:
    def example(side: int, link: int) -> str:
        return str(names[side][link])

    weights = np.ones(rows.shape[1], np.float32) if weights is None else weights
    try:
        kept = drop_unknown(rows, "adjacency", example)
    except ValueError as error:
        raise ValueError(f"{error} In cross-validation, take more folds.") from None
    if not kept.all():
        rows, weights = rows[:, kept], weights[kept]
    return sp.coo_array((weights, tuple(rows)), shape=(n_nodes, n_nodes))
