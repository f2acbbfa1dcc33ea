import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from dcpfast.core import arguments
from dcpfast.core.sparse import SparseMatrix
from dcpfast.reference._forms import dense


def adjacency_bce(z: Tensor, adj: SparseMatrix, pos_weight: float = 1.0) -> Tensor:
    """The twin of `ops.adjacency_bce`."""
    z = arguments.cross_entropy(z, adj, pos_weight)
    with torch.autocast(z.device.type, enabled=False):
        products = z @ z.T  # (N, N)
        return binary_cross_entropy_with_logits(
            products, dense(adj, z.dtype), pos_weight=z.new_full((), pos_weight)
        )
