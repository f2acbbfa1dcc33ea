"""Registers kernels as `torch.ops.dcpfast.*`, so that autograd and torch.compile know them."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual
from torch.nn import Parameter

from dcpfast.core.communicator import SINGLE_PROCESS, Communicator

# How a SparseMatrix appears in a schema: its rows, then those of its transpose.
MATRIX = (
    "Tensor offsets, Tensor columns, Tensor values, "
    "Tensor t_offsets, Tensor t_columns, Tensor t_values"
)


class Op:
    """A registered op. The dispatcher takes longer than a small kernel, so plain calls skip it.

    `allocate(*arguments)` makes its empty outputs, which is all that tracing needs.
    `fill(comm, outputs, *arguments)` runs the kernel, on contiguous arguments.
    """

    def __init__(
        self, schema: str, allocate: Callable[..., Any], fill: Callable[..., None]
    ) -> None:
        name, signature = schema.split("(", 1)
        self._allocate, self._fill = allocate, fill
        self._differentiable: Callable[..., Any] = self._run
        torch.library.define(
            f"dcpfast::{name}", f"({signature}", tags=[torch.Tag.pt2_compliant_tag]
        )
        torch.library.impl(f"dcpfast::{name}", "default", lambda *a: self._run(*a, SINGLE_PROCESS))
        torch.library.register_fake(f"dcpfast::{name}", allocate)
        self.registered = getattr(torch.ops.dcpfast, name).default

    def __call__(self, *arguments: Any) -> Any:
        return self.on_rows(SINGLE_PROCESS, *arguments)

    def on_rows(self, comm: Communicator, *arguments: Any) -> Any:
        """Call it on this rank's rows. The dispatcher cannot pass on a communicator."""
        if comm.size == 1 and (torch.compiler.is_compiling() or _is_watched(arguments)):
            return self.registered(*arguments)
        return (self._differentiable if torch.is_grad_enabled() else self._run)(*arguments, comm)

    def _run(self, *arguments: Any) -> Any:
        *inputs, comm = [a.contiguous() if isinstance(a, Tensor) else a for a in arguments]
        outputs = self._allocate(*inputs)
        self._fill(comm, outputs, *inputs)
        return outputs

    def differentiate(
        self, save: Callable[..., None], backward: Callable[..., Any], twice: bool = False
    ) -> None:
        """`backward` returns the gradients of the leading arguments; the rest have none."""

        def forward(ctx: Any, *arguments: Any) -> Any:
            save(ctx, arguments[:-1], outputs := self._run(*arguments))
            return outputs

        def padded(ctx: Any, *grads: Tensor | None) -> tuple[Tensor | None, ...]:
            if torch.is_grad_enabled() and not twice:
                raise NotImplementedError(
                    f"{self.registered.name()} has no second derivative (create_graph=True); its "
                    "counterpart in dcpfast.reference has"
                )
            leading = backward(ctx, *grads)
            return leading + (None,) * (len(ctx.needs_input_grad) - len(leading))

        torch.library.register_autograd(self.registered, padded, setup_context=save)
        passes = {"forward": staticmethod(forward), "backward": staticmethod(padded)}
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


def refuse_tangents(*tensors: Tensor) -> None:
    """In forward mode, torch would take a registered op as a constant."""
    if not torch.compiler.is_compiling() and any(
        unpack_dual(tensor).tangent is not None for tensor in tensors
    ):
        raise NotImplementedError("dcpfast.ops has no forward-mode derivatives")
