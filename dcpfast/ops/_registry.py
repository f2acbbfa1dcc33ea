"""Registers kernels as `torch.ops.dcpfast.*`, so that autograd and torch.compile know them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

# How a SparseMatrix appears in a schema: its rows, then those of its transpose.
MATRIX = (
    "Tensor offsets, Tensor columns, Tensor values, "
    "Tensor t_offsets, Tensor t_columns, Tensor t_values"
)


def register(
    schema: str, allocate: Callable[..., Any], fill: Callable[..., None]
) -> Callable[..., Any]:
    """Define an op and return it.

    `allocate(*arguments)` makes its empty outputs, which is all that tracing needs.
    `fill(outputs, *arguments)` runs the kernel, on contiguous arguments.
    """
    name, signature = schema.split("(", 1)

    def run(*arguments: Any) -> Any:
        arguments = tuple(a.contiguous() if isinstance(a, Tensor) else a for a in arguments)
        outputs = allocate(*arguments)
        fill(outputs, *arguments)
        return outputs

    torch.library.define(f"dcpfast::{name}", f"({signature}", tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"dcpfast::{name}", "default", run)
    torch.library.register_fake(f"dcpfast::{name}", allocate)
    return getattr(torch.ops.dcpfast, name).default


def refuse_tangents(*tensors: Tensor) -> None:
    """In forward mode, torch would take a registered op as a constant."""
    if not torch.compiler.is_compiling() and any(
        unpack_dual(tensor).tangent is not None for tensor in tensors
    ):
        raise NotImplementedError("dcpfast.ops has no forward-mode derivatives")


def register_backward(
    op: Any, save: Callable[..., None], backward: Callable[..., tuple[Tensor | None, ...]]
) -> None:
    """Give an op a backward pass that cannot itself be differentiated.

    `backward` returns the gradients of the leading arguments; the rest have none.
    """

    def once(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError(
                f"{op.name()} has no second derivative (create_graph=True); its twin in "
                "dcpfast.reference has"
            )
        leading = backward(ctx, *grads)
        return leading + (None,) * (len(ctx.needs_input_grad) - len(leading))

    torch.library.register_autograd(op, once, setup_context=save)
