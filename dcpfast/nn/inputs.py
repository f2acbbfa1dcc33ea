"""The attributes as a first layer takes them. Training converts them once, not at every step."""

import torch
from torch import Tensor

from dcpfast import ops
from dcpfast.core import workspace
from dcpfast.core.graph import Graph
from dcpfast.core.sparse import SparseMatrix
from dcpfast.nn.stack import Spmm


def first_input(
    graph: Graph, adj: SparseMatrix | None = None, spmm: Spmm = ops.spmm
) -> tuple[Tensor | SparseMatrix, SparseMatrix | None]:
    """Return X and `adj`, or their product and None: A (X W) is (A X) W, and A X is constant."""
    if adj is not None and graph.averages:
        return graph.averaged(adj), None
    x, space = graph.x, workspace.active()
    if space is None or isinstance(x, SparseMatrix):  # a sparse X would fill up
        return x, adj
    dtype: torch.dtype = space.dense_dtype or x.dtype
    if (adj, dtype) not in graph.first_inputs:
        graph.first_inputs[adj, dtype] = (x if adj is None else spmm(adj, x)).to(dtype)
    return graph.first_inputs[adj, dtype], None
