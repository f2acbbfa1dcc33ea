"""Links in any form, as a matrix whose rows are those of the attributes."""

import warnings
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.preprocessing.columns import roles
from dcpfast.preprocessing.columns.base import is_frame, is_id_name, listed
from dcpfast.preprocessing.columns.edge_lists import find_ends, find_weight, link_weights
from dcpfast.preprocessing.columns.names import end_columns, names_strength, surely_ends
from dcpfast.preprocessing.containers.values import is_a, len_of, plain
from dcpfast.preprocessing.distances import holds_distances
from dcpfast.preprocessing.ids import UNKNOWN, IdColumn, NodeIndex, as_text, id_ranks, link_matrix
from dcpfast.preprocessing.links import repeats_added

_SAMPLE, _WIDEST_LIST = 1000, 8  # links; columns
_SPLIT = (
    "If X is a part of the nodes, as in cross-validation, the links were not split with it. Keep "
    "all N rows in each fit with cv=[(range(N), range(N))], or pass X as a data frame with a "
    "column of ids, and the links as a frame that names those."
)


def links_of(adjacency: Any, x: Any, n_fitted: int = 0) -> Any:
    """For new nodes, `n_fitted` is the number of fitted ones, whose columns a matrix may have."""
    n_nodes = None if x is None else len_of(x)
    if is_a(adjacency, "networkx", "Graph"):
        return _from_networkx(adjacency, x)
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
            return _from_frame(links, x)
        links = _in_order(links, x.index if is_frame(x) else None)
    if sp.issparse(links):
        return _unsplit(links, n_nodes, n_fitted)
    links = np.asarray(links)
    if links.shape == (0,):
        links = np.empty((2, 0), np.int64)
    if links.ndim != 2 or 2 not in links.shape or links.dtype == bool:
        return _refuse_distances(_unsplit(links, n_nodes, n_fitted))
    is_list = isinstance(adjacency, list)
    in_pairs = is_list and all(isinstance(pair, list | tuple) for pair in adjacency)
    if n_nodes is not None or not (in_pairs and links.shape == (2, 2)):
        rows = len(links) if n_nodes is None else n_nodes
        if links.shape in ((rows, rows), (rows, n_fitted + rows)):
            return links
    by_line = links.shape[1] == 2 and (len(links) != 2 or in_pairs)
    ends = links.T if by_line else links
    matrix = _from_ends(ends, x, np.ones(ends.shape[1], np.float32), prefer_ids=is_list)
    return repeats_added(matrix) if is_list and by_line else matrix


def _unsplit(matrix: Any, n_nodes: int | None, n_fitted: int) -> Any:
    """Refuse a matrix of which cross-validation has taken some rows, but all columns."""
    if not n_fitted and matrix.ndim == 2 and n_nodes == matrix.shape[0] < matrix.shape[1]:
        raise ValueError(
            f"adjacency must have shape ({n_nodes}, {n_nodes}), got {matrix.shape}. {_SPLIT}"
        )
    return matrix


def _refuse_distances(matrix: np.ndarray) -> np.ndarray:
    is_square = matrix.ndim == 2 and len(matrix) == matrix.shape[1]
    if is_square and matrix.dtype.kind in "iuf" and holds_distances(matrix):
        raise ValueError(
            "adjacency looks like distances, so far pairs would get the strongest links. For "
            "distances D, pass sklearn.neighbors.kneighbors_graph(D, 10, metric='precomputed'). "
            "If it holds strengths, pass it as a sparse matrix."
        )
    return matrix


def _is_matrix(frame: pd.DataFrame, n_nodes: int | None) -> bool:
    """Whether it has a row for each node. The names of a list's few columns overrule that."""
    n, width = frame.shape
    if n_nodes not in (None, n) or width < n or (n_nodes is None and width > n):
        return False
    names = [*map(str, frame.columns[:_WIDEST_LIST])]
    is_named = surely_ends(names) or any(map(names_strength, names))
    return not is_named or width > _WIDEST_LIST or frame.columns.isin(frame.index).all()


def _from_frame(frame: pd.DataFrame, x: Any) -> sp.coo_array:
    """Its ends and its weights are found as those of a file are."""
    frame = frame.rename(columns=str)
    strengths = [name for name in frame if names_strength(name) or name.lower() == "value"]
    n_others = frame.shape[1] - len(strengths)
    if frame.shape[1] < 2 or (n_others > 2 and not end_columns(frame.columns)):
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
    return repeats_added(_from_ends(sides, x, weights, prefer_ids=True))


def _from_ends(ends: np.ndarray, x: Any, weights: np.ndarray, prefer_ids: bool) -> sp.coo_array:
    """The (2, E) `ends` are row numbers or ids, whichever all fit. If both, `prefer_ids` decides.

    If neither, they are ids only where they cannot be the row numbers of a larger X, or where
    `prefer_ids` is set and the ids are more than pandas' own index.
    """
    if not (is_frame(x) and ends.size):
        return from_index(ends, None if x is None else len_of(x), weights)
    is_text = ends.dtype.kind in "OU"
    as_rows = 0 if is_text else ((ends >= 0) & (ends < len(x))).mean()
    if as_rows == 1 and not prefer_ids:
        return from_index(ends, len(x), weights)
    labels = _row_labels(x, IdColumn(pd.Series((ends[:, :_SAMPLE] if is_text else ends).ravel())))
    if (nodes := _node_index(labels)).repeated() is not None:
        return from_index(ends, len(x), weights)
    columns = [IdColumn(pd.Series(side, copy=False)) for side in ends]
    rows = np.stack([nodes.rows(column) for column in columns])
    if (is_known := rows != UNKNOWN).all():
        are_ids = True
    elif is_text:  # "7" may find the row 7 by chance
        are_ids = not (_is_automatic(labels) and is_known.any())
    else:
        least = 1 if prefer_ids and not _is_automatic(labels) else 0.5
        are_ids = as_rows < least and is_known.any()
    return _matrix(rows, weights, len(x), columns) if are_ids else from_index(ends, len(x), weights)


def _row_labels(x: pd.DataFrame, listed_ids: IdColumn) -> pd.Index:
    """What names the rows of a frame: its index or, if it has none of its own, a column of ids."""

    def share(labels: pd.Index | pd.Series) -> float:
        return _node_index(labels).share_of([listed_ids])

    is_own = not _is_default(x.index) and (not _is_automatic(x.index) or share(x.index) == 1)
    frame = x.copy(deep=False)
    frame.columns = x.columns.map(str)
    if is_own or not frame.columns.is_unique:
        return x.index
    # The key that holds most of the listed ids. One that looks like no id must beat row numbers.
    shares = {name: share(frame[name]) for name in id_ranks(frame) if roles.is_key(frame, name)}
    usual, by_rows = roles.id_column(frame), max(0.5, share(pd.RangeIndex(len(x))))
    likely = [name for name in shares if shares[name] > 0 and (name == usual or is_id_name(name))]
    named = max(likely, key=shares.__getitem__, default=None)
    likely += [name for name in shares if shares[name] >= by_rows]
    if (best := max(likely, key=shares.__getitem__, default=None)) is None:
        return x.index
    if named not in (None, best) and shares[named] > 0.5 and not _is_default(pd.Index(frame[best])):
        raise ValueError(
            f"most of the linked nodes are in the column {named!r} of X, but more are in {best!r}. "
            "Make the one that holds the ids the index, with X.set_index(...)"
        )
    return pd.Index(frame[best])


def _node_index(labels: pd.Index | pd.Series) -> NodeIndex:
    ids = labels.to_numpy()
    nodes = NodeIndex(ids if ids.dtype.kind in "iu" else as_text(pd.Series(ids)))
    return nodes if nodes.repeated() is None else NodeIndex(ids)  # spaces may tell them apart


def _is_default(labels: pd.Index) -> bool:
    """Whether they are the index that a frame has if nobody gave it one."""
    return labels.equals(pd.RangeIndex(len(labels)))


def _is_automatic(labels: pd.Index) -> bool:
    """Whether they may be what is left of the index that pandas gave a larger frame."""
    return labels.name is None and labels.dtype.kind in "iu"


def _in_order(frame: pd.DataFrame, labels: pd.Index | None) -> np.ndarray:
    """Bring the rows and columns of a matrix that are named after the nodes into their order."""
    labels = frame.index if labels is None else labels
    is_named = all(
        len(axis) == len(labels) and axis.is_unique and axis.isin(labels).all()
        for axis in frame.axes
    )
    return (frame.loc[labels, labels] if is_named else frame).to_numpy()


def from_index(ends: np.ndarray, n_nodes: int | None, weights: np.ndarray) -> sp.coo_array:
    """The (2, E) `ends` are row numbers."""
    is_whole = ends.dtype.kind == "f" and (np.isfinite(ends) & (ends == ends.round())).all()
    if not (is_whole or ends.dtype.kind in "iu"):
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
    return sp.coo_array((weights, tuple(ends.astype(np.int64, copy=False))), (n_nodes, n_nodes))


def _from_networkx(graph: Any, x: Any) -> sp.coo_array:
    n_nodes = len(graph) if x is None else len_of(x)
    row_of = dict(zip(graph, _rows_of_nodes(list(graph), x, n_nodes), strict=True))
    edges = list(graph.edges(data="weight", default=1))
    try:
        weights = np.fromiter((edge[2] for edge in edges), np.float64, len(edges))
    except (TypeError, ValueError) as error:
        raise ValueError(f"each 'weight' in the graph must be a number: {error}") from None
    ends = [[edge[side] for edge in edges] for side in (0, 1)]
    rows = np.array([[row_of[node] for node in side] for side in ends], np.int64)
    columns = [IdColumn(pd.Series(side, dtype=object)) for side in ends]
    return repeats_added(_matrix(rows, weights, n_nodes, columns))


def _rows_of_nodes(nodes: list[Any], x: Any, n_nodes: int) -> list[int]:
    """A graph's nodes go by the labels of a frame, else by their numbers, else by their order."""
    rows = np.full(len(nodes), UNKNOWN)
    if is_frame(x):
        column = IdColumn(pd.Series(nodes))
        labels = _row_labels(x, column)
        if not _is_default(labels) and (index := _node_index(labels)).repeated() is None:
            rows = index.rows(column)
    are_numbered = all(isinstance(node, Integral) and 0 <= int(node) < n_nodes for node in nodes)
    if are_numbered and UNKNOWN in rows:
        return nodes
    if not nodes or (rows != UNKNOWN).any():
        return rows.tolist()
    if len(nodes) != n_nodes:
        raise ValueError(
            f"cannot match the graph's {len(nodes):,} nodes, such as {nodes[0]!r}, to the "
            f"{n_nodes:,} rows of X. Number them from 0 as the rows are, or pass a data frame that "
            f"has them as its index. {_SPLIT}"
        )
    if x is not None:
        warnings.warn(
            "Nothing in X names the graph's nodes, so they are matched to its rows in the graph's "
            f"own order, which begins with {nodes[0]!r}.",
            stacklevel=1,
        )
    return list(range(n_nodes))


def _matrix(rows: np.ndarray, weights: np.ndarray, n: int, ends: list[IdColumn]) -> sp.coo_array:
    try:
        return link_matrix(rows, weights, n, "adjacency", ends)
    except ValueError as error:
        raise ValueError(f"{error} In cross-validation, take more folds.") from None
