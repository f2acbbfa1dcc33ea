from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.sparse import SparseMatrix
from dcpfast.ops._pairwise import register_loss
from dcpfast.ops._routes import choose

_loss = register_loss(
    "neighbor_contrast", "float tau, int hops, bool cumulative, str algorithm, int? degree", choose
)


def neighbor_contrast(
    z: Tensor,
    adj: SparseMatrix,
    tau: float,
    hops: int = 1,
    cumulative: bool = False,
    algorithm: str = "auto",
    degree: int | None = None,
) -> Tensor:
    """SCGC's contrastive loss, which draws a node's neighbors nearer than the other nodes.

        e[i, j] = exp(tau * cosine(z[i], z[j])), but e[i, i] = 1
        loss = -mean_i log(sum_j G[i, j] e[i, j] / sum_j e[i, j] + 1e-8)

    Args:
        z: (N, d) node embeddings. A zero row has cosine 0 with every row, and no gradient.
        adj: (N, N) non-negative link weights, usually row-normalized.
        tau: Multiplies the cosines; from 0 to 500.
        hops: G is adj to this power.
        cumulative: G is adj + adj^2 + ... + adj^hops instead.
        algorithm: "tiled" visits every pair. "moments" puts a polynomial in place of the
            exponential, of a degree that keeps the float32 gradient within 2e-5 unless all rows
            are nearly parallel; where none is feasible, it warns and uses tiles. "auto" takes
            the cheaper.
        degree: Asks for an approximate denominator, by moments of this degree.

    Returns:
        A scalar, differentiable in z.

    Cost:
        O(N^2 d) time in tiles. O((N + hops nnz) M) by moments, for M monomials: 3,003 at d = 10 and
        tau = 0.25. Memory is linear in N: e is never stored, and G only while it is sparse.
        Numerators by moments first need G's diagonal, once, which visits each node's neighborhood
        of hops / 2 links.

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, ops
        >>> pairs = sp.coo_array(([1, 1, 1, 1], ([0, 1, 2, 3], [1, 0, 3, 2])))  # 0 - 1 and 2 - 3
        >>> adj = SparseMatrix.from_scipy(pairs).normalized("row")
        >>> z = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.0, 1.0]])
        >>> round(ops.neighbor_contrast(z, adj, tau=1.0).item(), 2)  # neighbors are alike
        1.12
        >>> round(ops.neighbor_contrast(z[[0, 2, 1, 3]], adj, tau=1.0).item(), 2)  # they differ
        1.74
    """
    z = arguments.contrast(z, adj, tau, hops, algorithm, degree)
    return contrast_of_rows(SINGLE_PROCESS, z, adj, tau, hops, cumulative, algorithm, degree)


def contrast_of_rows(
    comm: Communicator,
    z: Tensor,
    adj: SparseMatrix,
    tau: float,
    hops: int,
    cumulative: bool,
    algorithm: str,
    degree: int | None,
) -> Tensor:
    """The same for checked arguments, which hold this rank's rows."""
    settings = float(tau), int(hops), bool(cumulative), algorithm, degree and int(degree)
    return _loss(comm, arguments.with_range_for(tau, z), adj, *settings).to(z.dtype)
