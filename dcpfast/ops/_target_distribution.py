from torch import Tensor

from dcpfast.core import arguments
from dcpfast.ops._native import launch
from dcpfast.ops._registry import register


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


def _allocate(q: Tensor) -> Tensor:
    return q.new_empty(q.shape)


def _fill(p: Tensor, q: Tensor) -> None:
    launch("target_distribution", q, p)


_op = register("target_distribution(Tensor q) -> Tensor", _allocate, _fill)
