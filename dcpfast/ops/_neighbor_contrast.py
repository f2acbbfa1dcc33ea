from torch import Tensor

from dcpfast import arguments
from dcpfast.ops._pairwise import register_loss
from dcpfast.sparse import SparseMatrix

_loss = register_loss("neighbor_contrast", "float tau, int hops, bool cumulative")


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
        algorithm: "auto" or "tiled", which is exact. "moments" is reserved.
        degree: Reserved for "moments".

    Returns:
        A scalar, differentiable in z.

    Cost:
        O(N^2 d) time, plus the walks that make the rows of G when hops > 1. O(N d) memory; neither
        e nor G is ever stored.
    """
    z = arguments.contrast(z, adj, tau, hops, algorithm, degree)
    loss = _loss(arguments.with_range_for(tau, z), adj, float(tau), int(hops), bool(cumulative))
    return loss.to(z.dtype)
