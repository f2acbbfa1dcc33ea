import torch
from torch import Tensor

from dcpfast import arguments
from dcpfast.reference._forms import coo
from dcpfast.sparse import SparseMatrix


def spmm(adj: SparseMatrix, x: Tensor) -> Tensor:
    """The twin of `ops.spmm`. Like the papers' code, it leaves the product to torch.sparse."""
    x = arguments.operand("x", x, adj, square=False)
    with torch.autocast(x.device.type, enabled=False):
        return torch.sparse.mm(coo(adj, x.dtype), x)
