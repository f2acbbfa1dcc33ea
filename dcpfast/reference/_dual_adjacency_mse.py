import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from dcpfast.core import arguments
from dcpfast.core.sparse import SparseMatrix
from dcpfast.reference._forms import dense


def dual_adjacency_mse(z: Tensor, w: Tensor, adj: SparseMatrix) -> Tensor:
    """The twin of `ops.dual_adjacency_mse`."""
    z, w = arguments.dual_decoder(z, w, adj)
    with torch.autocast(z.device.type, enabled=False):
        decoded = (z @ z.T).sigmoid() + (w @ w.T).sigmoid()  # (N, N)
        return mse_loss(decoded, dense(adj, z.dtype))
