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
    """
    return _op(arguments.matrix("q", q).detach())


_op = Op(
    "target_distribution(Tensor q) -> Tensor",
    lambda q: q.new_empty(q.shape),
    lambda _, p, q: launch("target_distribution", q, p),
)
