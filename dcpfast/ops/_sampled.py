"""The two products on the places of a sparse matrix, whose gradients are made of each other.

weighted:  y[i] = sum over the entries e = (i, j) of values[e] x[j], or the transpose of that
sampled:   products[e] = left[i] . right[j] for each entry e = (i, j)

Values and products are in CSR order. No array has a row of width d for each entry.
"""

from typing import Any

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from dcpfast.core.communicator import Communicator
from dcpfast.core.sparse import Csr, SparseMatrix, structure, transposing_order
from dcpfast.core.workspace import empty
from dcpfast.ops._native import launch
from dcpfast.ops._registry import Op

_PLACES = "Tensor offsets, Tensor columns, Tensor t_offsets, Tensor t_columns"
_orders: WeakIdKeyDictionary = WeakIdKeyDictionary()  # by a matrix's offsets, as routes are kept


def weighted_product(adj: SparseMatrix, x: Tensor, values: Tensor) -> Tensor:
    """`ops.spmm` with values, for checked arguments."""
    return _weighted(x, values, False, *structure(adj))


def sampled_product(adj: SparseMatrix, left: Tensor, right: Tensor) -> Tensor:
    """`left @ right.T` at the entries of adj (M, N), for left (M, d) and right (N, d)."""
    return _sampled(left, right, *structure(adj))


def _allocate_weighted(x: Tensor, _: Tensor, transpose: bool, *places: Tensor) -> Tensor:
    return empty(x, places[2 if transpose else 0].shape[0] - 1, x.shape[1])


def _fill_weighted(
    _: Communicator, y: Tensor, x: Tensor, values: Tensor, transpose: bool, *places: Tensor
) -> None:
    offsets, columns, t_offsets, t_columns = places
    if not transpose:
        return launch("spmm", Csr(offsets, columns, values), x, y)
    if offsets not in _orders:
        _orders[offsets] = transposing_order(*places)
    t_values = empty(values, len(values))
    torch.index_select(values.detach(), 0, _orders[offsets], out=t_values)
    return launch("spmm", Csr(t_offsets, t_columns, t_values), x, y)


def _save_weighted(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    x, values, ctx.transpose, *places = inputs
    ctx.save_for_backward(x, values, *places)


def _weighted_backward(ctx: Any, grad_y: Tensor) -> tuple[Tensor | None, Tensor | None]:
    x, values, *places = ctx.saved_tensors
    grad_y = grad_y.contiguous()  # once for both products
    ends = (x, grad_y) if ctx.transpose else (grad_y, x)
    return (
        _weighted(grad_y, values, not ctx.transpose, *places) if ctx.needs_input_grad[0] else None,
        _sampled(*ends, *places) if ctx.needs_input_grad[1] else None,
    )


def _allocate_sampled(left: Tensor, right: Tensor, *places: Tensor) -> Tensor:
    return empty(left, places[1].shape[0])


def _fill_sampled(
    _: Communicator, products: Tensor, left: Tensor, right: Tensor, *places: Tensor
) -> None:
    if len(products):
        launch("sddmm", Csr(places[0], places[1], products), left, right, products)


def _save_sampled(ctx: Any, inputs: tuple[Tensor, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _sampled_backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None]:
    left, right, *places = ctx.saved_tensors
    return (
        _weighted(right, grad, False, *places) if ctx.needs_input_grad[0] else None,
        _weighted(left, grad, True, *places) if ctx.needs_input_grad[1] else None,
    )


_weighted = Op(
    f"weighted_spmm(Tensor x, Tensor values, bool transpose, {_PLACES}) -> Tensor",
    _allocate_weighted,
    _fill_weighted,
)
_sampled = Op(
    f"sddmm(Tensor left, Tensor right, {_PLACES}) -> Tensor", _allocate_sampled, _fill_sampled
)
_weighted.differentiate(_save_weighted, _weighted_backward, twice=True)
_sampled.differentiate(_save_sampled, _sampled_backward, twice=True)
