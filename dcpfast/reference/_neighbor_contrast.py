import math

import torch
from torch import Tensor

from dcpfast.core import arguments, series
from dcpfast.core.sparse import SparseMatrix
from dcpfast.reference._forms import dense


def neighbor_contrast(
    z: Tensor,
    adj: SparseMatrix,
    tau: float,
    hops: int = 1,
    cumulative: bool = False,
    algorithm: str = "auto",
    degree: int | None = None,
) -> Tensor:
    """The twin of `ops.neighbor_contrast`. Every `algorithm` means this result."""
    z = arguments.contrast(z, adj, tau, hops, algorithm, degree)
    dtype, z = z.dtype, arguments.with_range_for(tau, z)
    with torch.autocast(z.device.type, enabled=False):
        lengths = z.norm(dim=1, keepdim=True)
        units = z / torch.where(lengths == 0, math.inf, lengths)
        cosines = (units @ units.T).fill_diagonal_(0)  # (N, N)
        similarities = torch.exp(tau * cosines)
        influence = dense(adj, z.dtype, hops, cumulative)  # (N, N)
        all_pairs = similarities if degree is None else _polynomial(cosines, tau, degree)
        share = (influence * similarities).sum(dim=1) / all_pairs.sum(dim=1)
        return -torch.log(share + 1e-8).mean().to(dtype)


def _polynomial(cosines: Tensor, tau: float, degree: int) -> Tensor:
    total = torch.zeros_like(cosines)
    for coefficient in reversed(series.coefficients(float(tau), int(degree))):
        total = total * cosines + coefficient
    return total.fill_diagonal_(1)
