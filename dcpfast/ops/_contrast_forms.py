"""The registered ops of `neighbor_contrast`: its mean, with a number or a tensor for tau, and its
loss for each node.

The mean gets its gradients in the forward pass. Those of the nodes' losses depend on how each is
weighted, so their backward pass runs the kernel again, with the incoming gradient as the weights.
"""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.communicator import Communicator
from dcpfast.core.sparse import Csr, SparseMatrix, csr
from dcpfast.core.workspace import empty
from dcpfast.ops._native import launch
from dcpfast.ops._pairwise import register_loss
from dcpfast.ops._registry import MATRIX, Op, refuse_tangents
from dcpfast.ops._routes import choose, widened

_SETTINGS = "int hops, bool cumulative, str algorithm, int? degree"
_NODE_INPUTS = f"Tensor z, Tensor? learned_tau, {MATRIX}, float tau, {_SETTINGS}"
_LEAST_TAU = 1e-12  # at 0 a series is a constant, and gives no gradient to tau


class _Buffers(NamedTuple):
    """The kernel's arguments after its route."""

    weights: Tensor | None = None
    losses: Tensor | None = None
    loss: Tensor | None = None
    grad: Tensor | None = None
    grad_tau: Tensor | None = None


def _run(
    comm: Communicator,
    z: Tensor,
    tau: float | Tensor,
    a: Csr,
    a_t: Csr,
    settings: tuple[Any, ...],
    buffers: _Buffers,
) -> None:
    """A tensor's value is read here, where tracing does not see it."""
    if not isinstance(tau, Tensor):
        route = choose(comm, z, a, a_t, tau, *settings)
        return launch("neighbor_contrast", z, *route, *buffers, comm=comm)
    value = max(arguments.tau_value(tau, degree=settings[-1]), _LEAST_TAU)
    wide, held = arguments.with_range_for(value, z.detach()), buffers
    if wide.dtype != z.dtype:
        a, a_t = widened(a, a_t)
        held = _Buffers(*(x if x is None else x.double() for x in buffers))
    route = choose(comm, wide, a, a_t, value, *settings, is_learned=True)  # type: ignore[misc]
    if buffers.grad_tau is None:
        route = route._replace(tau_series=None)
    launch("neighbor_contrast", wide, *route, *held, comm=comm)
    for output, result in zip(buffers[1:], held[1:], strict=True):
        if output is not None and result is not None and result is not output:
            output.copy_(result)
    return None


def _run_mean(comm: Communicator, z: Tensor, a: Csr, a_t: Csr, tau: float, *rest: Any) -> None:
    _run(comm, z, tau, a, a_t, rest[:-2], _Buffers(None, None, *rest[-2:]))


def _run_learned(comm: Communicator, z: Tensor, tau: Tensor, a: Csr, a_t: Csr, *rest: Any) -> None:
    _run(comm, z, tau, a, a_t, rest[:-3], _Buffers(None, None, *rest[-3:]))


mean_loss = register_loss("neighbor_contrast", f"float tau, {_SETTINGS}", _run_mean)
learned_mean_loss = register_loss("learned_contrast", _SETTINGS, _run_learned, ("z", "tau"))


def node_losses(z: Tensor, adj: SparseMatrix, tau: float | Tensor, *settings: Any) -> Tensor:
    learned, fixed = (tau, 0.0) if isinstance(tau, Tensor) else (None, tau)
    refuse_tangents(z, *([] if learned is None else [learned]))
    matrix = *csr(adj, z.dtype), *csr(adj, z.dtype, transpose=True)
    return _node_op(z, learned, *matrix, fixed, *settings)


def _run_nodes(
    comm: Communicator, buffers: _Buffers, z: Tensor, learned: Tensor | None, *rest: Any
) -> None:
    tau = rest[6] if learned is None else learned
    buffers = buffers._replace(loss=z.new_empty(()))
    _run(comm, z, tau, Csr(*rest[:3]), Csr(*rest[3:6]), rest[7:], buffers)


def _allocate_grads(_: Tensor, z: Tensor, learned: Tensor | None, *__: Any) -> tuple[Tensor, ...]:
    return empty(z, *z.shape), z.new_empty(0 if learned is None else ())


def _fill_grads(
    comm: Communicator, grads: tuple[Tensor, Tensor], grad_losses: Tensor, *inputs: Any
) -> None:
    # With weights up to 1, the kernel's rates stay in the range that they have for the mean.
    scale = grad_losses.abs().max().clamp_min(torch.finfo(grad_losses.dtype).tiny)
    grad, grad_tau = grads[0], None if inputs[1] is None else grads[1]
    _run_nodes(comm, _Buffers(grad_losses / scale, grad=grad, grad_tau=grad_tau), *inputs)
    for of_the_mean in grads:
        of_the_mean.mul_(len(grad)).mul_(scale)


def _save(ctx: Any, inputs: tuple[Any, ...], output: Tensor) -> None:
    ctx.save_for_backward(*inputs[:8])
    ctx.settings = inputs[8:]


def _backward(ctx: Any, grad_losses: Tensor) -> tuple[Tensor, Tensor | None]:
    z, learned, *matrix = ctx.saved_tensors
    grad, grad_tau = _node_backward_op(grad_losses, z, learned, *matrix, *ctx.settings)
    return grad, None if learned is None else grad_tau


_node_op = Op(
    f"node_contrast({_NODE_INPUTS}) -> Tensor",
    lambda z, *_: empty(z, z.shape[0]),
    lambda comm, losses, *inputs: _run_nodes(comm, _Buffers(losses=losses), *inputs),
)
_node_backward_op = Op(
    f"node_contrast_backward(Tensor grad_losses, {_NODE_INPUTS}) -> (Tensor, Tensor)",
    _allocate_grads,
    _fill_grads,
)
_node_op.differentiate(_save, _backward)
