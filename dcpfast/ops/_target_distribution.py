from torch import Tensor

from dcpfast.core import arguments
from dcpfast.ops._native import launch
from dcpfast.ops._registry import Op


def target_distribution(q: Tensor) -> Tensor:
    """Sharpen soft assignments into DEC's target.

        w[i, k] = q[i, k]^2 / sum_j q[j, k]
        p[i, k] = w[i, k] / sum_l w[i, l]

    Args:
        q: (N, K) soft assignments. A column of zeros stays zero.

    Returns:
        p: (N, K), rows summing to 1. A constant for autograd.

    Cost:
        O(N K) time and memory.

    Example:
        >>> import torch
        >>> from dcpfast import ops
        >>> ops.target_distribution(torch.tensor([[0.75, 0.25], [0.25, 0.75]]))
        tensor([[0.9000, 0.1000],
                [0.1000, 0.9000]])
    """
    return _op(arguments.matrix("q", q).detach())


_op = Op(
    "target_distribution(Tensor q) -> Tensor",
    lambda q: q.new_empty(q.shape),
    lambda _, p, q: launch("target_distribution", q, p),
)
