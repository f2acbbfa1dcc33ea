from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.sparse import SparseMatrix
from dcpfast.ops._pairwise import register_loss

_loss = register_loss("adjacency_bce", "float pos_weight")


def adjacency_bce(z: Tensor, adj: SparseMatrix, pos_weight: float = 1.0) -> Tensor:
    """A graph autoencoder's loss: `binary_cross_entropy_with_logits(z @ z.T, adj, pos_weight)`.

        p[i, j] = sigmoid(z[i] . z[j])
        loss = -mean(pos_weight * adj * log(p) + (1 - adj) * log(1 - p))

    Args:
        z: (N, d) node embeddings.
        adj: (N, N), the targets, diagonal included. It need not be symmetric, or hold only 0 and 1.
        pos_weight: The weight of the links' term, 0 or more and finite.

    Returns:
        A scalar, differentiable in z.

    Cost:
        O(N^2 d) time and O(N d) memory; z @ z.T is never stored.

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, ops
        >>> adj = SparseMatrix.from_scipy(sp.csr_array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]))
        >>> z = torch.tensor([[2.0], [2.0], [-2.0]])  # only linked nodes have a positive product
        >>> round(ops.adjacency_bce(z, adj).item(), 3)
        0.018
    """
    return _loss(
        SINGLE_PROCESS, arguments.cross_entropy(z, adj, pos_weight), adj, float(pos_weight)
    )
