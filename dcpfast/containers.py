"""Takes attributes and links out of other libraries' objects, without importing those libraries."""

import sys
import warnings
from collections.abc import Collection, Mapping
from numbers import Integral
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast import memory
from dcpfast.columns.base import Encoded, Expression, folded, is_id_name
from dcpfast.preprocessing import drop_unknown
from dcpfast.sparse import SparseMatrix

_SAMPLE = 1000
_CELL_LINKS = ("connectivities", "spatial_connectivities")  # in "distances", far means heavy


def unpack(X: Any, adjacency: Any, n_fitted: int = 0) -> tuple[Any, Any]:
    """Return X as None, a matrix, a pandas frame or an `Expression`, and the links as a matrix.

    An explicit `adjacency` wins over the links that X holds. For new nodes, `n_fitted` is the
    number of fitted ones, whose columns the matrix may have too.
    """
    if _is(X, "torch_geometric.data", "HeteroData"):
        raise ValueError("X has several types of nodes or links: pass X.to_homogeneous()")
    if _is(X, "torch_geometric.data", "Data"):
        x = _geometric_attributes(X)
        links = _geometric_links(X, len_of(x)) if adjacency is None else _links(adjacency, x)
        return x, links
    if _is(X, "anndata", "AnnData"):
        links = cell_links(X) if adjacency is None else _links(adjacency, X.obs, n_fitted)
        return expression(X), links
    if _is(X, "networkx", "Graph"):
        return None, _links(X if adjacency is None else adjacency, None, n_fitted)
    x = _plain(X)
    return x, None if adjacency is None else _links(adjacency, x, n_fitted)


def len_of(x: Any) -> int:
    """The rows of unpacked attributes."""
    x = x.matrix if isinstance(x, Encoded) else x
    shape = x.shape if hasattr(x, "shape") else np.asarray(x).shape
    if not shape:
        raise ValueError(f"X must have a row for each node, got {x!r}")
    return shape[0]


def expression(adata: Any) -> Expression:
    """The matrix of an `AnnData`, in memory. It has no columns if there is none."""
    what, remedy = "the expression matrix", "Select fewer cells or genes."
    matrix = adata.X
    if matrix is None:
        return Expression(np.empty((adata.n_obs, 0), np.float32), np.empty(0, object))
    if hasattr(matrix, "to_memory"):  # sparse, on disk
        memory.require(sum(matrix.group[part].nbytes for part in ("data", "indices")), what, remedy)
        matrix = matrix.to_memory()
    elif hasattr(matrix, "compute"):  # dask
        matrix = matrix.compute()
    elif not isinstance(matrix, np.ndarray) and not sp.issparse(matrix):  # dense, on disk
        memory.require(matrix.nbytes, what, remedy)
    # Plain classes, since writing to anything made from a view's own would write to its parent.
    matrix = sp.csr_array(matrix) if sp.issparse(matrix) else np.asarray(matrix)
    return Expression(matrix, adata.var_names.to_numpy(copy=True))


def cell_links(adata: Any) -> Any:
    """The neighbor graph of an `AnnData`, or None."""
    return next((adata.obsp[name] for name in _CELL_LINKS if name in adata.obsp), None)


def _is(value: Any, module: str, name: str) -> bool:
    """No instance can exist of a class that nobody has imported."""
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _plain(value: Any) -> Any:
    if isinstance(value, Encoded | Expression):
        return value
    if isinstance(value, torch.Tensor):
        return _from_tensor(value)
    if isinstance(value, SparseMatrix):
        return value.to_scipy()
    if _is(value, "polars", "DataFrame"):
        import pandas as pd

        return pd.DataFrame({column.name: column.to_numpy() for column in value.get_columns()})
    return np.asarray(value) if isinstance(value, list | tuple | np.matrix) else value


def _from_tensor(tensor: torch.Tensor) -> Any:
    tensor = tensor.detach().cpu()
    if tensor.layout != torch.strided:
        if tensor.ndim == tensor.sparse_dim() == 2:
            # Not coalesced, so that a repeated link counts as it does in scipy's COO format.
            coo = tensor.to_sparse_coo()
            places = tuple(coo._indices().numpy())
            return sp.coo_array((_from_tensor(coo._values()), places), shape=tuple(coo.shape))
        tensor = tensor.to_dense()
    if tensor.is_floating_point() and tensor.element_size() < 4:  # numpy or scipy lacks these
        tensor = tensor.float()
    return tensor.numpy(force=True)


def _geometric_attributes(data: Any) -> Any:
    if data.x is not None:
        x = _plain(data.x)
        return x[:, None] if x.ndim == 1 else x
    # Without this key, `num_nodes` warns that it guesses.
    if "num_nodes" in data or data.edge_index is None:
        return np.empty((data.num_nodes or 0, 0))
    return np.empty((_plain(data.edge_index).max(initial=-1) + 1, 0))


def _geometric_links(data: Any, n_nodes: int) -> Any:
    if data.edge_index is None:
        return _plain(getattr(data, "adj_t", None))
    ends, weights = _plain(data.edge_index), _plain(data.edge_weight)
    if ends.ndim != 2 or len(ends) != 2:
        raise ValueError(f"edge_index must have shape (2, E), got {ends.shape}")
    if weights is None and data.edge_attr is not None:
        # Whole numbers are mostly types of links, and several columns their attributes.
        values = _plain(data.edge_attr)
        if values.dtype.kind == "f" and values.size == ends.shape[1] and (values > 0).all():
            weights = values
    if weights is not None and weights.size != ends.shape[1]:
        raise ValueError(f"edge_weight has {weights.size:,} values for {ends.shape[1]:,} links")
    return _from_index(ends, n_nodes, None if weights is None else weights.ravel())


def _links(adjacency: Any, x: Any, n_fitted: int = 0) -> Any:
    n_nodes = None if x is None else len_of(x)
    labels = x.index if _is(x, "pandas", "DataFrame") else None
    are_names = _is(adjacency, "pandas", "DataFrame") or isinstance(adjacency, list | tuple | set)
    if _is(adjacency, "networkx", "Graph"):
        if n_nodes is None:
            return _from_networkx(adjacency, len(adjacency), None, is_alone=True)
        return _from_networkx(adjacency, n_nodes, _labels_for([*adjacency], x), is_alone=False)
    if _is(adjacency, "pandas", "DataFrame"):
        if adjacency.shape[1] == 3 and folded(adjacency.columns[2]) == "weight":
            ends, weights = adjacency.iloc[:, :2].to_numpy().T, adjacency.iloc[:, 2].to_numpy()
            return _from_ends(ends, x, n_nodes, weights, are_names=True)
        adjacency = _in_order(adjacency, labels)
    elif isinstance(adjacency, Collection) and not hasattr(adjacency, "shape"):
        adjacency = adjacency if isinstance(adjacency, str) else list(adjacency)
    links = _plain(adjacency)
    if sp.issparse(links):
        return links
    links = np.asarray(links)
    if links.shape == (0,):
        links = np.empty((2, 0), np.int64)
    if links.ndim != 2 or 2 not in links.shape or links.dtype == bool:
        return links
    in_pairs = isinstance(adjacency, list) and all(isinstance(p, list | tuple) for p in adjacency)
    if n_nodes is not None or not (in_pairs and links.shape == (2, 2)):
        rows = len(links) if n_nodes is None else n_nodes
        if links.shape in ((rows, rows), (rows, n_fitted + rows)):
            return links
    ends = links.T if links.shape[1] == 2 and (len(links) != 2 or in_pairs) else links
    return _from_ends(ends, x, n_nodes, None, are_names)


def _from_ends(
    ends: np.ndarray, x: Any, n_nodes: int | None, weights: np.ndarray | None, are_names: bool
) -> sp.coo_array:
    """Numbers count rows or are labels, whichever fits more. In a tie, `are_names` decides."""
    labels = _labels_for(ends[:, :_SAMPLE].ravel().tolist(), x)
    if labels is not None and labels.is_unique and ends.size:
        rows = labels.get_indexer(ends.ravel()).reshape(2, -1)
        as_rows = 0.0
        if ends.dtype.kind not in "OU":
            as_rows = ((ends >= 0) & (ends < len(labels))).mean()
        if (rows >= 0).mean() > as_rows or ((rows >= 0).mean() == as_rows and are_names):
            return _matrix(rows, ends, len(labels), weights)
    return _from_index(ends, n_nodes, weights)


def _labels_for(nodes: list[Any], x: Any) -> Any:
    """What names the rows of a frame: its index or, if it has none, a column of ids."""
    if not _is(x, "pandas", "DataFrame"):
        return None
    if x.index.equals(_counting(x.index)):
        for name, column in x.items():
            if is_id_name(name) and column.is_unique and column.isin(nodes).any():
                return sys.modules["pandas"].Index(column)
    return x.index


def _in_order(frame: Any, labels: Any) -> Any:
    """Bring the rows and columns of a matrix that are named after the nodes into their order."""
    labels = frame.index if labels is None else labels
    is_named = all(
        len(axis) == len(labels) and axis.is_unique and axis.isin(labels).all()
        for axis in frame.axes
    )
    return (frame.loc[labels, labels] if is_named else frame).to_numpy()


def _from_index(ends: np.ndarray, n_nodes: int | None, weights: np.ndarray | None) -> sp.coo_array:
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
    rows = np.where((ends >= 0) & (ends < n_nodes), ends, np.int64(-1)).astype(np.int64, copy=False)
    return _matrix(rows, ends, n_nodes, weights)


def _from_networkx(graph: Any, n_nodes: int, labels: Any, is_alone: bool) -> sp.coo_array:
    row_of = _rows_of_nodes(list(graph), n_nodes, labels, is_alone)
    edges = list(graph.edges(data="weight", default=1))
    try:
        weights = np.fromiter((edge[2] for edge in edges), np.float64, len(edges))
    except (TypeError, ValueError) as error:
        raise ValueError(f"each 'weight' in the graph must be a number: {error}") from None
    names = [[edge[side] for edge in edges] for side in (0, 1)]
    rows = np.array([[row_of.get(node, -1) for node in side] for side in names], np.int64)
    return _matrix(rows, names, n_nodes, weights)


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
        "index."
    )


def _counting(labels: Any) -> Any:
    """The index that a frame has if nobody gave it one."""
    return sys.modules["pandas"].RangeIndex(len(labels))


def _matrix(rows: np.ndarray, names: Any, n_nodes: int, weights: np.ndarray | None) -> sp.coo_array:
    def example(side: int, link: int) -> str:
        return str(names[side][link])

    weights = np.ones(rows.shape[1], np.float32) if weights is None else weights
    if not (kept := drop_unknown(rows, "adjacency", example)).all():
        rows, weights = rows[:, kept], weights[kept]
    return sp.coo_array((weights, tuple(rows)), shape=(n_nodes, n_nodes))
