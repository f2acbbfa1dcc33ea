from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.sparse import SparseMatrix
from dcpfast.ops._pairwise import register_loss

mse_loss = register_loss("adjacency_mse", "bool sigmoid")


def adjacency_mse(z: Tensor, adj: SparseMatrix, link: str = "identity") -> Tensor:
    """The inner-product decoder's loss: `((link(z @ z.T) - adj) ** 2).mean()`.

    Args:
        z: (N, d) node embeddings.
        adj: (N, N), the matrix to reconstruct, diagonal included. It need not be symmetric.
        link: "identity" or "sigmoid".

    Returns:
        A scalar, differentiable in z.

    Cost:
        O(N d^2 + nnz d) time for the identity and O(N^2 d) for the sigmoid. O(N d + d^2) memory;
        z @ z.T is never stored.

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, ops
        >>> adj = SparseMatrix.from_scipy(sp.csr_array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]))
        >>> z = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])  # z @ z.T equals adj
        >>> round(ops.adjacency_mse(z, adj).item(), 3)
        0.0
        >>> round(ops.adjacency_mse(z, adj, link="sigmoid").item(), 3)
        0.151
    """
    return mse_loss(SINGLE_PROCESS, arguments.decoder(z, adj, link), adj, link == "sigmoid")
