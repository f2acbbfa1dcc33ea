import torch
from torch import Tensor

from dcpfast.core import arguments


def target_distribution(q: Tensor) -> Tensor:
    """The twin of `ops.target_distribution`."""
    q = arguments.matrix("q", q).detach()
    weights = q**2 / q.sum(dim=0).clamp_min(torch.finfo(q.dtype).tiny)
    return weights / weights.sum(dim=1, keepdim=True)
