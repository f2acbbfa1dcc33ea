import torch
from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.sparse import SparseMatrix
from dcpfast.reference._forms import coo


def spmm(adj: SparseMatrix, x: Tensor) -> Tensor:
    """The twin of `ops.spmm`. Like the papers' code, it leaves the product to torch.sparse."""
    x = arguments.operand("x", x, adj, square=False)
    with torch.autocast(x.device.type, enabled=False):
        return torch.sparse.mm(coo(adj, x.dtype), x)
