import torch
from torch import Tensor

from dcpfast.core import arguments


def kl_divergence(p: Tensor, q: Tensor) -> Tensor:
    """The twin of `ops.kl_divergence`."""
    p, q = arguments.distributions(p, q)
    absent = p == 0  # 0 log 0 = 0
    ratio = torch.where(absent, 1, p) / torch.where(absent, 1, q)
    return (p * ratio.log()).sum() / len(p)
