from torch import Tensor

from dcpfast.core import arguments
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.sparse import SparseMatrix
from dcpfast.ops._contrast_forms import learned_mean_loss, mean_loss, node_losses


def neighbor_contrast(
    z: Tensor,
    adj: SparseMatrix,
    tau: float | Tensor,
    hops: int = 1,
    cumulative: bool = False,
    algorithm: str = "auto",
    degree: int | None = None,
    reduction: str = "mean",
) -> Tensor:
    """SCGC's contrastive loss, which draws a node's neighbors nearer than the other nodes.

        e[i, j] = exp(tau * cosine(z[i], z[j])), but e[i, i] = 1
        loss[i] = -log(sum_j G[i, j] e[i, j] / sum_j e[i, j] + 1e-8)

    Args:
        z: (N, d) node embeddings. A zero row has cosine 0 with every row, and no gradient.
        adj: (N, N) non-negative link weights, usually row-normalized.
        tau: Multiplies the cosines; from 0 to 500. A 0-D tensor gets a gradient. Its value is read
            on each call, which waits for a GPU, so a CUDA graph cannot capture that call.
        hops: G is adj to this power.
        cumulative: G is adj + adj^2 + ... + adj^hops instead.
        algorithm: "tiled" visits every pair. "moments" puts a polynomial in place of the
            exponential, of a degree that keeps the float32 gradient within 2e-5 unless all rows
            are nearly parallel; where none is feasible, it warns and uses tiles. "auto" takes
            the cheaper.
        degree: Asks for an approximate denominator, by moments of this degree.
        reduction: "mean" over the nodes, or "none" for each node's loss.

    Returns:
        A scalar, or (N,) with reduction="none". Differentiable in z, and in a tensor tau.

    Cost:
        O(N^2 d) time in tiles. O((N + hops nnz) M) by moments, for M monomials: 3,003 at d = 10 and
        tau = 0.25. Memory is linear in N: e is never stored, and G only while it is sparse.
        Numerators by moments first need G's diagonal, once, which visits each node's neighborhood
        of hops / 2 links. With reduction="none", the backward pass repeats the forward sums.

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
        >>> tau = torch.tensor(1.0, requires_grad=True)
        >>> losses = ops.neighbor_contrast(z, adj, tau, reduction="none")
        >>> losses[:2].mean().backward()  # the loss of the first two nodes falls as tau grows
        >>> losses.shape, round(tau.grad.item(), 2)
        (torch.Size([4]), -0.26)
    """
    z = arguments.contrast(z, adj, tau, hops, algorithm, degree, reduction)
    settings = hops, cumulative, algorithm, degree, reduction
    return contrast_of_rows(SINGLE_PROCESS, z, adj, tau, *settings)


def contrast_of_rows(
    comm: Communicator,
    z: Tensor,
    adj: SparseMatrix,
    tau: float | Tensor,
    hops: int,
    cumulative: bool,
    algorithm: str,
    degree: int | None,
    reduction: str = "mean",
) -> Tensor:
    """The same for checked arguments, which hold this rank's rows."""
    settings = int(hops), bool(cumulative), algorithm, degree and int(degree)
    if comm.size > 1 and (isinstance(tau, Tensor) or reduction != "mean"):
        raise NotImplementedError("a tensor tau and reduction='none' run in one process only")
    if isinstance(tau, Tensor):
        if reduction == "none":
            return node_losses(z, adj, tau.to(z), *settings)
        return learned_mean_loss(comm, z, tau.to(z), adj, *settings)
    wide = arguments.with_range_for(tau, z)
    if reduction == "none":
        return node_losses(wide, adj, float(tau), *settings).to(z.dtype)
    return mean_loss(comm, wide, adj, float(tau), *settings).to(z.dtype)
