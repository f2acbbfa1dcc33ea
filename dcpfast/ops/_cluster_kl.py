from typing import Any

from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.workspace import empty
from dcpfast.ops._native import launch
from dcpfast.ops._registry import Op, refuse_tangents


def cluster_kl(
    z: Tensor, centers: Tensor, target: Tensor | None = None, dof: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Soft assignment, target and KL divergence in one op.

        q = student_t(z, centers, dof)
        loss = kl_divergence(target_distribution(q) if target is None else target, q)

    Args:
        z: (N, d) node embeddings.
        centers: (K, d) cluster centers, with the dtype and device of z.
        target: (N, K) distributions. Given or not, the target is a constant for autograd.
        dof: Degrees of freedom, positive and finite.

    Returns:
        The scalar loss and q (N, K). Both are differentiable in z and centers.

    Cost:
        O(N K d) time. Of size N x K, only q is stored; nothing has size N x K x d.

    Example:
        >>> import torch
        >>> from dcpfast import ops
        >>> z, centers = torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([[0.0], [3.0]])
        >>> loss, q = ops.cluster_kl(z, centers)
        >>> round(loss.item(), 3), q.argmax(dim=1).tolist()
        (0.052, [0, 0, 1])
    """
    z, centers = arguments.assignment(z, centers, dof)
    refuse_tangents(z, centers)
    if target is not None:
        target = arguments.target(target, z, centers)
    loss, q, _ = cluster_kl_op(z, centers, target, float(dof))
    return loss, q


def _allocate(z: Tensor, centers: Tensor, *_: Any) -> tuple[Tensor, Tensor, Tensor]:
    n, k = z.shape[0], centers.shape[0]
    return z.new_empty(()), empty(z, n, k), z.new_empty(k)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, Tensor, Tensor]) -> None:
    z, centers, target, ctx.dof = inputs
    frequencies = output[2]
    ctx.mark_non_differentiable(frequencies)
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(z, centers, target, frequencies)


def _backward(
    ctx: Any, grad_loss: Tensor | None, grad_q: Tensor | None, _: None
) -> tuple[Tensor, Tensor]:
    return assignment_backward(*ctx.saved_tensors, grad_loss, grad_q, ctx.dof)


cluster_kl_op = Op(
    "cluster_kl(Tensor z, Tensor centers, Tensor? target, float dof) -> (Tensor, Tensor, Tensor)",
    _allocate,
    lambda comm, outputs, *inputs: launch("cluster_kl", *inputs, *outputs, comm=comm),
)
assignment_backward = Op(
    "cluster_kl_backward(Tensor z, Tensor centers, Tensor? target, Tensor? frequencies, "
    "Tensor? grad_loss, Tensor? grad_q, float dof) -> (Tensor, Tensor)",
    lambda z, centers, *_: (empty(z, *z.shape), centers.new_empty(centers.shape)),
    lambda _, grads, *inputs: launch("cluster_kl_backward", *inputs, *grads),
)
cluster_kl_op.differentiate(_save, _backward)
