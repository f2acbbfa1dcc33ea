"""What the losses over pairs of nodes share.

One sweep gives the loss and its gradient, so the forward pass computes both, and the backward pass
only scales the gradient.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dcpfast.core.sparse import Csr, csr
from dcpfast.core.workspace import empty
from dcpfast.ops._native import launch
from dcpfast.ops._registry import MATRIX, refuse_tangents, register, register_backward


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output[1:])


def _backward(ctx: Any, grad_loss: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    return tuple(None if grad_loss is None else grad_loss * grad for grad in ctx.saved_tensors)


def register_loss(
    kernel: str,
    settings_schema: str = "",
    prepare: Callable[..., tuple[Any, ...]] = lambda z, *rest: rest,
    embeddings: tuple[str, ...] = ("z",),
) -> Callable[..., Tensor]:
    """Define an op for a kernel, and return it as `loss(*embeddings, adj, *settings)`.

    `prepare(z, a, a_t, *settings)` gives the kernel's inputs after the embeddings, of which z is
    the first. Tracing does not see it.
    """
    count = len(embeddings)

    def allocate(*arguments: Any) -> tuple[Tensor, ...]:
        zs, with_grad = arguments[:count], arguments[count]
        grads = (empty(z, *z.shape) if with_grad else z.new_empty(0) for z in zs)
        return zs[0].new_empty(()), *grads

    def fill(outputs: tuple[Tensor, ...], *arguments: Any) -> None:
        zs, (with_grad, *rest) = arguments[:count], arguments[count:]
        inputs = prepare(zs[0], Csr(*rest[:3]), Csr(*rest[3:6]), *rest[6:])
        grads = (grad if with_grad else None for grad in outputs[1:])
        launch(kernel, *zs, *inputs, outputs[0], *grads)

    fields = [*(f"Tensor {name}" for name in embeddings), "bool with_grad", MATRIX, settings_schema]
    schema = f"{kernel}({', '.join(filter(None, fields))}) -> (Tensor{', Tensor' * count})"
    op = register(schema, allocate, fill)
    register_backward(op, _save, _backward)

    def loss(*arguments: Any) -> Tensor:
        zs, (adj, *settings) = arguments[:count], arguments[count:]
        refuse_tangents(*zs)
        with_grad = any(z.requires_grad for z in zs) and torch.is_grad_enabled()
        dtype = zs[0].dtype
        return op(*zs, with_grad, *csr(adj, dtype), *csr(adj, dtype, True), *settings)[0]

    return loss
