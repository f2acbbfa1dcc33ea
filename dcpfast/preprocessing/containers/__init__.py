"""Takes attributes and links out of other libraries' objects, without importing those libraries."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core import memory
from dcpfast.preprocessing.columns.base import Expression
from dcpfast.preprocessing.containers import geometric
from dcpfast.preprocessing.containers.links import links_of
from dcpfast.preprocessing.containers.values import is_a, plain
from dcpfast.preprocessing.containers.values import len_of as len_of

_CELL_LINKS = ("connectivities", "spatial_connectivities")  # in "distances", far means heavy


def unpack(X: Any, adjacency: Any, n_fitted: int = 0) -> tuple[Any, Any]:
    """Return X as None, a matrix, a pandas frame or an `Expression`, and the links as a matrix.

    An explicit `adjacency` wins over the links that X holds. For new nodes, `n_fitted` is the
    number of fitted ones, whose columns the matrix may have too.
    """
    if is_a(X, "torch_geometric.data", "HeteroData"):
        raise ValueError("X has several types of nodes or links: pass X.to_homogeneous()")
    if is_a(X, "torch_geometric.data", "Data"):
        x = geometric.attributes(X)
        return x, geometric.links(X, x) if adjacency is None else links_of(adjacency, x, n_fitted)
    if is_a(X, "anndata", "AnnData"):
        links = cell_links(X) if adjacency is None else links_of(adjacency, X.obs, n_fitted)
        return expression(X), links
    if is_a(X, "networkx", "Graph"):
        return None, links_of(X if adjacency is None else adjacency, None, n_fitted)
    x = plain(X)
    return x, None if adjacency is None else links_of(adjacency, x, n_fitted)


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
