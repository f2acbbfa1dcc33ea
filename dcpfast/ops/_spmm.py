from typing import Any

from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.communicator import Communicator
from dcpfast.core.sparse import Csr, SparseMatrix, csr
from dcpfast.core.workspace import empty
from dcpfast.ops._native import launch
from dcpfast.ops._registry import MATRIX, Op, refuse_tangents
from dcpfast.ops._sampled import weighted_product


def spmm(adj: SparseMatrix, x: Tensor, values: Tensor | None = None) -> Tensor:
    """Multiply a sparse matrix by a dense one: `adj @ x`.

    Args:
        adj: (M, N), square or not.
        x: (N, d).
        values: (nnz,), with the dtype and device of x. They take the place of adj's own, one for
            each entry in CSR order, which is that of `adj.indices()`.

    Returns:
        (M, d), differentiable in x and values.

    Cost:
        O(nnz d) time, and O(M d) memory. Values add O(nnz), and never an (nnz, d) array. With
        them, the first backward pass on a matrix sorts its entries.

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, ops
        >>> adj = SparseMatrix.from_scipy(sp.csr_array([[0, 1, 1], [1, 0, 0], [1, 0, 0]]))
        >>> ops.spmm(adj, torch.tensor([[1.0], [2.0], [4.0]])).tolist()  # sums over neighbors
        [[6.0], [1.0], [1.0]]
        >>> values = torch.tensor([0.5, 0.25, 1.0, 1.0], requires_grad=True)
        >>> y = ops.spmm(adj, torch.tensor([[1.0], [2.0], [4.0]]), values)
        >>> y.sum().backward()
        >>> y.tolist(), values.grad.tolist()
        ([[2.0], [1.0], [1.0]], [2.0, 4.0, 1.0, 1.0])
    """
    x = arguments.operand("x", x, adj, square=False)
    if values is not None:
        values = arguments.entry_values(values, adj, x)
        refuse_tangents(x, values)
        return weighted_product(adj, x, values)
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
