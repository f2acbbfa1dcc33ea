import torch
from torch import Tensor
from torch.nn.functional import mse_loss

from dcpfast.core import arguments
from dcpfast.core.sparse import SparseMatrix
from dcpfast.reference._forms import dense


def adjacency_mse(z: Tensor, adj: SparseMatrix, link: str = "identity") -> Tensor:
    """The twin of `ops.adjacency_mse`."""
    z = arguments.decoder(z, adj, link)
    with torch.autocast(z.device.type, enabled=False):
        products = z @ z.T  # (N, N)
        decoded = products.sigmoid() if link == "sigmoid" else products
        return mse_loss(decoded, dense(adj, z.dtype))
