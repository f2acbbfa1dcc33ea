from typing import Any

from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.communicator import Communicator
from dcpfast.core.sparse import Csr, SparseMatrix, csr
from dcpfast.core.workspace import empty
from dcpfast.ops._native import launch
from dcpfast.ops._registry import MATRIX, Op, refuse_tangents


def spmm(adj: SparseMatrix, x: Tensor) -> Tensor:
    """Multiply a sparse matrix by a dense one: `adj @ x`.

    Args:
        adj: (M, N), square or not.
        x: (N, d).

    Returns:
        (M, d), differentiable in x.

    Cost:
        O(nnz d) time, and O(M d) memory.

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, ops
        >>> adj = SparseMatrix.from_scipy(sp.csr_array([[0, 1, 1], [1, 0, 0], [1, 0, 0]]))
        >>> ops.spmm(adj, torch.tensor([[1.0], [2.0], [4.0]])).tolist()  # sums over neighbors
        [[6.0], [1.0], [1.0]]
    """
    x = arguments.operand("x", x, adj, square=False)
    refuse_tangents(x)
    return _op(x, *csr(adj, x.dtype), *csr(adj, x.dtype, transpose=True))


def _allocate(x: Tensor, offsets: Tensor, *_: Tensor) -> Tensor:
    return empty(x, offsets.shape[0] - 1, x.shape[1])


def _fill(_: Communicator, y: Tensor, x: Tensor, *matrix: Tensor) -> None:
    launch("spmm", Csr(*matrix[:3]), x, y)


def _save(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[4:], *inputs[1:4])  # the transpose first


def _backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, ...]:
    return (_op(grad_y, *ctx.saved_tensors),)


_op = Op(f"spmm(Tensor x, {MATRIX}) -> Tensor", _allocate, _fill)
_op.differentiate(_save, _backward, twice=True)
