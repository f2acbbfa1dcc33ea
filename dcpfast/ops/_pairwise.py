"""What the two losses over pairs of nodes share.

One sweep gives the loss and its gradient, so the forward pass computes both, and the backward pass
only scales the gradient.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dcpfast._native import launch
from dcpfast.ops._registry import MATRIX, refuse_tangents, register, register_backward
from dcpfast.sparse import Csr, SparseMatrix, csr
from dcpfast.workspace import empty


def _allocate(z: Tensor, with_grad: bool, *_: Any) -> tuple[Tensor, Tensor]:
    return z.new_empty(()), empty(z, *z.shape) if with_grad else z.new_empty(0)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.mark_non_differentiable(output[1])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(output[1])


def _backward(ctx: Any, grad_loss: Tensor | None, _: None) -> tuple[Tensor | None]:
    return (None if grad_loss is None else grad_loss * ctx.saved_tensors[0],)


def register_loss(
    kernel: str,
    settings_schema: str,
    prepare: Callable[..., tuple[Any, ...]] = lambda z, *rest: rest,
) -> Callable[..., Tensor]:
    """Define an op for a kernel, and return it as `loss(z, adj, *settings)`.

    `prepare(z, a, a_t, *settings)` gives the kernel's inputs after z. Tracing does not see it.
    """

    def fill(outputs: tuple[Tensor, Tensor], z: Tensor, with_grad: bool, *rest: Any) -> None:
        inputs = prepare(z, Csr(*rest[:3]), Csr(*rest[3:6]), *rest[6:])
        launch(kernel, z, *inputs, outputs[0], outputs[1] if with_grad else None)

    schema = f"{kernel}(Tensor z, bool with_grad, {MATRIX}, {settings_schema}) -> (Tensor, Tensor)"
    op = register(schema, _allocate, fill)
    register_backward(op, _save, _backward)

    def loss(z: Tensor, adj: SparseMatrix, *settings: float | str | None) -> Tensor:
        refuse_tangents(z)
        with_grad = z.requires_grad and torch.is_grad_enabled()
        return op(z, with_grad, *csr(adj, z.dtype), *csr(adj, z.dtype, True), *settings)[0]

    return loss
