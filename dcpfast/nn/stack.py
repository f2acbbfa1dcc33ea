"""Runs layers one after the other, with ReLU between them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from dcpfast import ops
from dcpfast.core import workspace
from dcpfast.core.devices import matmul_precision
from dcpfast.core.sparse import SparseMatrix, transposed
from dcpfast.core.workspace import Workspace, converted, empty, empty_like
from dcpfast.nn.dead_units import live_units, narrow_, picked, spread
from dcpfast.nn.products import pass_back_into, product, where_positive

Spmm = Callable[[SparseMatrix, Tensor], Tensor]


class Layer(NamedTuple):
    """h -> adj (h weight + bias)."""

    weight: Tensor  # (in, out)
    bias: Tensor | None = None
    adj: SparseMatrix | None = None


def run_stack(
    h: Tensor | SparseMatrix,
    layers: Sequence[Layer],
    rectified: bool = False,
    spmm: Spmm = ops.spmm,
) -> Tensor:
    """With `rectified`, a ReLU follows the last layer too."""
    if layers and (space := workspace.active()):
        parameters = (tensor for layer in layers for tensor in layer[:2])
        return _Stack.apply(h, layers, rectified, spmm, space, *parameters)
    for number, (weight, bias, adj) in enumerate(layers, start=1):
        if isinstance(h, SparseMatrix):
            h = spmm(h, weight) if bias is None else spmm(h, weight).add_(bias)
        else:
            h = h @ weight if bias is None else torch.addmm(bias, h, weight)
        if adj is not None:
            h = spmm(adj, h)
        if rectified or number < len(layers):
            h = h.relu_()
    assert isinstance(h, Tensor)
    return h


class _Stack(torch.autograd.Function):
    """The same in a workspace. Each gradient takes the place of its activation.

    Dense products skip the dead units, and run in the workspace's precision. All else, and all
    that leaves, has the parameters' dtype.
    """

    @staticmethod
    def forward(
        ctx: Any,
        h: Any,
        layers: Sequence[Layer],
        rectified: bool,
        spmm: Spmm,
        space: Workspace,
        *_: Tensor | None,
    ) -> Tensor:
        full = layers[0].weight.dtype
        dtype, factors = space.dense_dtype or full, []
        ctx.adjs, ctx.sparse_x, ctx.dtype = [layer.adj for layer in layers], None, dtype
        ctx.tf32 = space.takes_tf32 and layers[0].weight.is_cuda
        ctx.spmm, ctx.units = spmm, [None]  # the units of the input, and of each layer's output
        for number, (weight, bias, adj) in enumerate(layers, start=1):
            ends_in_relu = rectified or number < len(layers)
            fuses_relu = ends_in_relu and adj is None and isinstance(h, Tensor)
            if isinstance(h, SparseMatrix):
                ctx.sparse_x = h
                factors += [None, weight]
                h = ops.spmm(h, weight) if bias is None else ops.spmm(h, weight).add_(bias)
            else:
                h, weight = converted(h, dtype), converted(weight, dtype)
                factors += [h, weight]
                out = empty(h, len(h), weight.shape[1])
                with _precision(ctx):
                    h = product(h, picked(weight, ctx.units[-1], None), out, bias, fuses_relu)
            if adj is not None:
                h = spmm(adj, converted(h, full))
            if ends_in_relu and not fuses_relu:
                h.relu_()
            # A unit takes part in two products of its layer's backward pass, and three of the next.
            later = layers[number].weight.shape[1] if number < len(layers) else 0
            ctx.units.append(live_units(h, 2 * len(weight) + 3 * later) if fuses_relu else None)
            h = narrow_(h, ctx.units[-1]) if later else h
        h = converted(h, full)
        ctx.save_for_backward(h if rectified else None, *factors)
        return h

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        (output, *factors), full = ctx.saved_tensors, grad.dtype
        if output is not None:
            grad = where_positive(grad, output, empty_like(output))
            if ctx.units[-1] is not None:
                grad = narrow_(converted(grad, ctx.dtype), ctx.units[-1])
        grad_x, grads = None, []
        for at, adj in reversed(list(enumerate(ctx.adjs))):
            (h, weight), (inputs, outputs) = factors[2 * at : 2 * at + 2], ctx.units[at : at + 2]
            if adj is not None:
                grad = ctx.spmm(transposed(adj), converted(grad, full))
            has_bias = ctx.needs_input_grad[5 + 2 * at + 1]
            sums = grad.sum(dim=0).to(full) if has_bias else None
            if sums is not None and outputs is not None:
                sums = sums.new_zeros(weight.shape[1]).index_copy_(0, outputs, sums)
            grads.append(sums)
            if h is None:
                grads.append(ops.spmm(transposed(ctx.sparse_x), converted(grad, full)))
                continue
            grad, live = converted(grad, ctx.dtype), picked(weight, inputs, outputs)
            part = empty_like(weight) if live is weight else torch.empty_like(live)
            with _precision(ctx):
                part = product(h.T, grad, part)
                if at > 0:
                    grad = pass_back_into(h, grad, live)
                elif ctx.needs_input_grad[0]:
                    grad_x = converted(product(grad, live.T, empty_like(h)), full)
            grads.append(converted(spread(part, weight, inputs, outputs), full))
        return grad_x, None, None, None, None, *reversed(grads)


def _precision(ctx: Any) -> AbstractContextManager[None]:
    return matmul_precision(tf32=True) if ctx.tf32 else nullcontext()
