"""Registers kernels as `torch.ops.dcpfast.*`, so that autograd and torch.compile know them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.nn import Parameter

# How a SparseMatrix appears in a schema: its rows, then those of its transpose.
MATRIX = (
    "Tensor offsets, Tensor columns, Tensor values, "
    "Tensor t_offsets, Tensor t_columns, Tensor t_values"
)


class Op:
    """A registered op. The dispatcher takes longer than a small kernel, so plain calls skip it."""

    def __init__(self, registered: Any, run: Callable[..., Any]) -> None:
        self.registered, self._run = registered, run
        self._differentiable = run

    def __call__(self, *arguments: Any) -> Any:
        if torch.compiler.is_compiling() or _is_watched(arguments):
            return self.registered(*arguments)
        return (self._differentiable if torch.is_grad_enabled() else self._run)(*arguments)

    def differentiate(self, save: Callable[..., None], backward: Callable[..., Any]) -> None:
        torch.library.register_autograd(self.registered, backward, setup_context=save)

        def forward(ctx: Any, *arguments: Any) -> Any:
            save(ctx, arguments, outputs := self._run(*arguments))
            return outputs

        passes = {"forward": staticmethod(forward), "backward": staticmethod(backward)}
        function: Any = type(self.registered.name(), (torch.autograd.Function,), passes)
        self._differentiable = function.apply


def _is_watched(arguments: tuple[Any, ...]) -> bool:
    """Whether a mode, a tracer or a tensor without plain memory has to see the call."""
    if torch._C._len_torch_dispatch_stack() or torch._C._are_functorch_transforms_active():
        return True
    return torch._C._is_tracing() or not all(
        _is_plain(x) for x in arguments if isinstance(x, Tensor)
    )


def _is_plain(x: Tensor) -> bool:
    """Batched, lazily negated and implicitly zero tensors are of the usual type too."""
    is_lazy = x.is_meta or x.is_neg() or x._is_zerotensor()
    return type(x) in (Tensor, Parameter) and not is_lazy and torch._C._has_storage(x)


def register(schema: str, allocate: Callable[..., Any], fill: Callable[..., None]) -> Op:
    """Define an op and return it.

    `allocate(*arguments)` makes its empty outputs, which is all that tracing needs.
    `fill(outputs, *arguments)` runs the kernel, on contiguous arguments.
    """
    name, signature = schema.split("(", 1)

    def run(*arguments: Any) -> Any:
        arguments = tuple([a.contiguous() if isinstance(a, Tensor) else a for a in arguments])
        outputs = allocate(*arguments)
        fill(outputs, *arguments)
        return outputs

    torch.library.define(f"dcpfast::{name}", f"({signature}", tags=[torch.Tag.pt2_compliant_tag])
    torch.library.impl(f"dcpfast::{name}", "default", run)
    torch.library.register_fake(f"dcpfast::{name}", allocate)
    return Op(getattr(torch.ops.dcpfast, name).default, run)


def refuse_tangents(*tensors: Tensor) -> None:
    """In forward mode, torch would take a registered op as a constant."""
    if not torch.compiler.is_compiling() and any(
        unpack_dual(tensor).tangent is not None for tensor in tensors
    ):
        raise NotImplementedError("dcpfast.ops has no forward-mode derivatives")


def register_backward(
    op: Op, save: Callable[..., None], backward: Callable[..., tuple[Tensor | None, ...]]
) -> None:
    """Give an op a backward pass that cannot itself be differentiated.

    `backward` returns the gradients of the leading arguments; the rest have none.
    """

    def once(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
        if torch.is_grad_enabled():
            raise NotImplementedError(
                f"{op.registered.name()} has no second derivative (create_graph=True); its twin in "
                "dcpfast.reference has"
            )
        leading = backward(ctx, *grads)
        return leading + (None,) * (len(ctx.needs_input_grad) - len(leading))

    op.differentiate(save, once)
