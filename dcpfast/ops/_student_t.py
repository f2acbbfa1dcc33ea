from typing import Any

from torch import Tensor

from dcpfast.core import arguments
from dcpfast.ops._cluster_kl import assignment_backward
from dcpfast.ops._native import launch
from dcpfast.ops._registry import Op, refuse_tangents


def student_t(z: Tensor, centers: Tensor, dof: float = 1.0) -> Tensor:
    """Share each node out among the centers by Student's t distribution.

        q[i, k] is proportional to (1 + |z[i] - centers[k]|^2 / dof) ** (-(dof + 1) / 2)

    Args:
        z: (N, d) node embeddings.
        centers: (K, d) cluster centers, with the dtype and device of z.
        dof: Degrees of freedom, positive and finite.

    Returns:
        q: (N, K), rows summing to 1. Differentiable in z and centers.

    Cost:
        O(N K d) time, and O(N K) memory.

    Example:
        >>> import torch
        >>> from dcpfast import ops
        >>> z, centers = torch.tensor([[0.0], [1.5], [3.0]]), torch.tensor([[0.0], [3.0]])
        >>> ops.student_t(z, centers)  # the second node lies halfway
        tensor([[0.9091, 0.0909],
                [0.5000, 0.5000],
                [0.0909, 0.9091]])
    """
    z, centers = arguments.assignment(z, centers, dof)
    refuse_tangents(z, centers)
    return _op(z, centers, float(dof))


def _save(ctx: Any, inputs: tuple[Tensor, Tensor, float], output: Tensor) -> None:
    z, centers, ctx.dof = inputs
    ctx.save_for_backward(z, centers)


def _backward(ctx: Any, grad_q: Tensor) -> tuple[Tensor, Tensor]:
    return assignment_backward(*ctx.saved_tensors, None, None, None, grad_q, ctx.dof)


_op = Op(
    "student_t(Tensor z, Tensor centers, float dof) -> Tensor",
    lambda z, centers, _: z.new_empty(z.shape[0], centers.shape[0]),
    lambda _, q, *inputs: launch("student_t", *inputs, q),
)
_op.differentiate(_save, _backward)
