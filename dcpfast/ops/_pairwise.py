"""What the losses over pairs of nodes share.

One sweep gives the loss and its gradient, so the forward pass computes both, and the backward pass
only scales the gradient.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from dcpfast.core.communicator import Communicator
from dcpfast.core.sparse import Csr, csr
from dcpfast.core.workspace import empty
from dcpfast.ops._native import launch
from dcpfast.ops._registry import MATRIX, Op, refuse_tangents


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output[1:])


def _backward(ctx: Any, grad_loss: Tensor | None, *_: None) -> tuple[Tensor | None, ...]:
    return tuple(None if grad_loss is None else grad_loss * grad for grad in ctx.saved_tensors)


def register_loss(
    name: str,
    settings_schema: str = "",
    run: Callable[..., None] | None = None,
    embeddings: tuple[str, ...] = ("z",),
) -> Callable[..., Tensor]:
    """Define an op for a kernel, and return it as `loss(comm, *embeddings, adj, *settings)`.

    The kernel of that name gets `(*embeddings, a, a_t, *settings, loss, *grads)`. A `run` takes its
    place, and gets `comm` before those. Tracing does not see it.
    """
    count = len(embeddings)

    def allocate(*arguments: Any) -> tuple[Tensor, ...]:
        zs, with_grad = arguments[:count], arguments[count]
        grads = (empty(z, *z.shape) if with_grad else z.new_empty(0) for z in zs)
        return zs[0].new_empty(()), *grads

    def fill(comm: Communicator, outputs: tuple[Tensor, ...], *arguments: Any) -> None:
        zs, (with_grad, *rest) = arguments[:count], arguments[count:]
        grads = (grad if with_grad else None for grad in outputs[1:])
        views = *zs, Csr(*rest[:3]), Csr(*rest[3:6]), *rest[6:], outputs[0], *grads
        return run(comm, *views) if run else launch(name, *views, comm=comm)

    fields = [*(f"Tensor {z}" for z in embeddings), "bool with_grad", MATRIX, settings_schema]
    schema = f"{name}({', '.join(filter(None, fields))}) -> (Tensor{', Tensor' * count})"
    op = Op(schema, allocate, fill)
    op.differentiate(_save, _backward)

    def loss(comm: Communicator, *arguments: Any) -> Tensor:
        zs, (adj, *settings) = arguments[:count], arguments[count:]
        refuse_tangents(*zs)
        with_grad = any(z.requires_grad for z in zs) and torch.is_grad_enabled()
        matrix = *csr(adj, zs[0].dtype), *csr(adj, zs[0].dtype, transpose=True)
        return op.on_rows(comm, *zs, with_grad, *matrix, *settings)[0]

    return loss
