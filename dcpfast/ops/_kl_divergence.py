from typing import Any

from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.workspace import empty
from dcpfast.ops._native import launch
from dcpfast.ops._registry import Op, refuse_tangents


def kl_divergence(p: Tensor, q: Tensor) -> Tensor:
    """The mean over rows of KL(p || q): `(p * (p / q).log()).sum() / N`.

    Args:
        p: (N, K) distributions. An entry of 0 adds nothing to the loss or to either gradient.
        q: (N, K) distributions, with the dtype and device of p.

    Returns:
        A scalar, differentiable in p and q.

    Cost:
        O(N K) time and memory.

    Example:
        >>> import torch
        >>> from dcpfast import ops
        >>> p, q = torch.tensor([[1.0, 0.0]]), torch.tensor([[0.5, 0.5]])
        >>> ops.kl_divergence(p, q)  # log(2)
        tensor(0.6931)
    """
    p, q = arguments.distributions(p, q)
    refuse_tangents(p, q)
    return _op(p, q)


def _save(ctx: Any, inputs: tuple[Tensor, Tensor], output: Tensor) -> None:
    ctx.save_for_backward(*inputs)


def _backward(ctx: Any, grad_loss: Tensor) -> tuple[Tensor, Tensor]:
    return _backward_op(*ctx.saved_tensors, grad_loss)


_op = Op(
    "kl_divergence(Tensor p, Tensor q) -> Tensor",
    lambda p, q: p.new_empty(()),
    lambda _, loss, p, q: launch("kl_divergence", p, q, loss),
)
_backward_op = Op(
    "kl_divergence_backward(Tensor p, Tensor q, Tensor grad_loss) -> (Tensor, Tensor)",
    lambda p, q, _: (empty(p, *p.shape), empty(q, *q.shape)),
    lambda _, grads, *inputs: launch("kl_divergence_backward", *inputs, *grads),
)
_op.differentiate(_save, _backward)
