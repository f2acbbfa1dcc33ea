import math

import torch
from torch import Tensor

from dcpfast import arguments
from dcpfast.reference._forms import dense
from dcpfast.sparse import SparseMatrix


def neighbor_contrast(
    z: Tensor,
    adj: SparseMatrix,
    tau: float,
    hops: int = 1,
    cumulative: bool = False,
    algorithm: str = "auto",
    degree: int | None = None,
) -> Tensor:
    """The twin of `ops.neighbor_contrast`."""
    z = arguments.contrast(z, adj, tau, hops, algorithm, degree)
    dtype, z = z.dtype, arguments.with_range_for(tau, z)
    with torch.autocast(z.device.type, enabled=False):
        lengths = z.norm(dim=1, keepdim=True)
        units = z / torch.where(lengths == 0, math.inf, lengths)
        cosines = (units @ units.T).fill_diagonal_(0)  # (N, N)
        similarities = torch.exp(tau * cosines)
        influence = dense(adj, z.dtype, hops, cumulative)  # (N, N)
        share = (influence * similarities).sum(dim=1) / similarities.sum(dim=1)
        return -torch.log(share + 1e-8).mean().to(dtype)
