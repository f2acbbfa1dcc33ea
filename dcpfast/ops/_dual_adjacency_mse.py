from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.sparse import SparseMatrix
from dcpfast.ops._pairwise import register_loss

_loss = register_loss("dual_adjacency_mse", embeddings=("z", "w"))


def dual_adjacency_mse(z: Tensor, w: Tensor, adj: SparseMatrix) -> Tensor:
    """DFCN's decoder loss: `((sigmoid(z @ z.T) + sigmoid(w @ w.T) - adj) ** 2).mean()`.

    Args:
        z: (N, d1) node embeddings.
        w: (N, d2), a second embedding of the same nodes, with the dtype and device of z.
        adj: (N, N), the matrix to reconstruct, diagonal included. It need not be symmetric.

    Returns:
        A scalar, differentiable in z and w.

    Cost:
        O(N^2 (d1 + d2)) time and O(N (d1 + d2)) memory; neither product is ever stored.

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, ops
        >>> adj = SparseMatrix.from_scipy(sp.csr_array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]))
        >>> z, w = torch.zeros(3, 2), torch.zeros(3, 5)  # they predict 1 for every pair
        >>> ops.dual_adjacency_mse(z, w, adj)  # which is wrong for 4 of the 9
        tensor(0.4444)
    """
    return _loss(SINGLE_PROCESS, *arguments.dual_decoder(z, w, adj), adj)
