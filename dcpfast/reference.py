"""The formulas of `dcpfast.ops` in plain torch, to check against the papers by eye.

Each function takes the arguments of the op of its name. The pairwise losses hold several N x N
arrays.
"""

import math
from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, mse_loss

from dcpfast.core import arguments, series
from dcpfast.core.sparse import SparseMatrix, entries, to_dense

__all__ = [
    "adjacency_bce",
    "adjacency_mse",
    "cluster_kl",
    "dual_adjacency_mse",
    "kl_divergence",
    "neighbor_contrast",
    "spmm",
    "student_t",
    "target_distribution",
]


def student_t(z: Tensor, centers: Tensor, dof: float = 1.0) -> Tensor:
    """Softly assign each node to the centers, by way of all (N, K, d) differences.

    The arguments are those of `dcpfast.ops.student_t`.

    Returns:
        q: (N, K), rows summing to 1.

    Example:
        >>> import torch
        >>> from dcpfast import reference
        >>> z, centers = torch.tensor([[0.0], [1.5], [3.0]]), torch.tensor([[0.0], [3.0]])
        >>> reference.student_t(z, centers)  # the second node lies halfway
        tensor([[0.9091, 0.0909],
                [0.5000, 0.5000],
                [0.0909, 0.9091]])
    """
    z, centers = arguments.assignment(z, centers, dof)
    squared_distances = (z[:, None] - centers).square().sum(dim=2)  # (N, K), from (N, K, d)
    weights = (1 + squared_distances / dof) ** (-(dof + 1) / 2)
    return weights / weights.sum(dim=1, keepdim=True)


def target_distribution(q: Tensor) -> Tensor:
    """Sharpen soft assignments into DEC's target.

    The arguments are those of `dcpfast.ops.target_distribution`.

    Returns:
        p: (N, K), rows summing to 1. A constant for autograd.

    Example:
        >>> import torch
        >>> from dcpfast import reference
        >>> reference.target_distribution(torch.tensor([[0.75, 0.25], [0.25, 0.75]]))
        tensor([[0.9000, 0.1000],
                [0.1000, 0.9000]])
    """
    q = arguments.matrix("q", q).detach()
    weights = q**2 / q.sum(dim=0).clamp_min(torch.finfo(q.dtype).tiny)
    return weights / weights.sum(dim=1, keepdim=True)


def kl_divergence(p: Tensor, q: Tensor) -> Tensor:
    """The mean over rows of KL(p || q).

    The arguments are those of `dcpfast.ops.kl_divergence`.

    Returns:
        A scalar.

    Example:
        >>> import torch
        >>> from dcpfast import reference
        >>> p, q = torch.tensor([[1.0, 0.0]]), torch.tensor([[0.5, 0.5]])
        >>> reference.kl_divergence(p, q)  # log(2)
        tensor(0.6931)
    """
    p, q = arguments.distributions(p, q)
    absent = p == 0  # 0 log 0 = 0
    ratio = torch.where(absent, 1, p) / torch.where(absent, 1, q)
    return (p * ratio.log()).sum() / len(p)


def cluster_kl(
    z: Tensor, centers: Tensor, target: Tensor | None = None, dof: float = 1.0
) -> tuple[Tensor, Tensor]:
    """Soft assignment, target and KL divergence, one after the other.

    The arguments are those of `dcpfast.ops.cluster_kl`.

    Returns:
        The scalar loss and q (N, K).

    Example:
        >>> import torch
        >>> from dcpfast import reference
        >>> z, centers = torch.tensor([[0.0], [1.0], [3.0]]), torch.tensor([[0.0], [3.0]])
        >>> loss, q = reference.cluster_kl(z, centers)
        >>> round(loss.item(), 3), q.argmax(dim=1).tolist()
        (0.052, [0, 0, 1])
    """
    z, centers = arguments.assignment(z, centers, dof)
    q = student_t(z, centers, dof)
    p = target_distribution(q) if target is None else arguments.target(target, z, centers)
    return kl_divergence(p, q), q


def spmm(adj: SparseMatrix, x: Tensor, values: Tensor | None = None) -> Tensor:
    """Multiply a sparse matrix by a dense one with torch.sparse, as the papers' code does.

    The arguments are those of `dcpfast.ops.spmm`. With `values`, it gathers a row of x for each
    entry and scatters them, on (nnz, d) arrays.

    Returns:
        (M, d), the product `adj @ x`.

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, reference
        >>> adj = SparseMatrix.from_scipy(sp.csr_array([[0, 1, 1], [1, 0, 0], [1, 0, 0]]))
        >>> reference.spmm(adj, torch.tensor([[1.0], [2.0], [4.0]])).tolist()  # sums over neighbors
        [[6.0], [1.0], [1.0]]
    """
    x = arguments.operand("x", x, adj, square=False)
    if values is None:
        with torch.autocast(x.device.type, enabled=False):
            return torch.sparse.mm(_coo(adj, x.dtype), x)
    values = arguments.entry_values(values, adj, x)
    rows, columns = _indices(adj)
    messages = values[:, None] * x.index_select(0, columns)  # (nnz, d)
    return x.new_zeros(adj.shape[0], x.shape[1]).index_add_(0, rows, messages)


def adjacency_mse(z: Tensor, adj: SparseMatrix, link: str = "identity") -> Tensor:
    """The mean squared error of link(z @ z.T) against adj, on N x N arrays.

    The arguments are those of `dcpfast.ops.adjacency_mse`.

    Returns:
        A scalar.

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, reference
        >>> adj = SparseMatrix.from_scipy(sp.csr_array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]))
        >>> z = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0]])  # z @ z.T equals adj
        >>> round(reference.adjacency_mse(z, adj).item(), 3)
        0.0
    """
    z = arguments.decoder(z, adj, link)
    with torch.autocast(z.device.type, enabled=False):
        products = z @ z.T  # (N, N)
        decoded = products.sigmoid() if link == "sigmoid" else products
        return mse_loss(decoded, _dense(adj, z.dtype))


def adjacency_bce(z: Tensor, adj: SparseMatrix, pos_weight: float = 1.0) -> Tensor:
    """The cross-entropy of sigmoid(z @ z.T) against adj, on N x N arrays.

    The arguments are those of `dcpfast.ops.adjacency_bce`.

    Returns:
        A scalar.

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, reference
        >>> adj = SparseMatrix.from_scipy(sp.csr_array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]))
        >>> z = torch.tensor([[2.0], [2.0], [-2.0]])  # only linked nodes have a positive product
        >>> round(reference.adjacency_bce(z, adj).item(), 3)
        0.018
    """
    z = arguments.cross_entropy(z, adj, pos_weight)
    with torch.autocast(z.device.type, enabled=False):
        products = z @ z.T  # (N, N)
        return binary_cross_entropy_with_logits(
            products, _dense(adj, z.dtype), pos_weight=z.new_full((), pos_weight)
        )


def dual_adjacency_mse(z: Tensor, w: Tensor, adj: SparseMatrix) -> Tensor:
    """The mean squared error of sigmoid(z @ z.T) + sigmoid(w @ w.T) against adj, on N x N arrays.

    The arguments are those of `dcpfast.ops.dual_adjacency_mse`.

    Returns:
        A scalar.

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, reference
        >>> adj = SparseMatrix.from_scipy(sp.csr_array([[1, 1, 0], [1, 1, 0], [0, 0, 1]]))
        >>> z, w = torch.zeros(3, 2), torch.zeros(3, 5)  # they predict 1 for every pair
        >>> reference.dual_adjacency_mse(z, w, adj)  # which is wrong for 4 of the 9
        tensor(0.4444)
    """
    z, w = arguments.dual_decoder(z, w, adj)
    with torch.autocast(z.device.type, enabled=False):
        decoded = (z @ z.T).sigmoid() + (w @ w.T).sigmoid()  # (N, N)
        return mse_loss(decoded, _dense(adj, z.dtype))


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
    """SCGC's contrastive loss, on N x N arrays.

    The arguments are those of `dcpfast.ops.neighbor_contrast`. Every `algorithm` gives the
    same result here, which is exact unless `degree` is given.

    Returns:
        A scalar, or (N,) with reduction="none".

    Example:
        >>> import scipy.sparse as sp
        >>> import torch
        >>> from dcpfast import SparseMatrix, reference
        >>> pairs = sp.coo_array(([1, 1, 1, 1], ([0, 1, 2, 3], [1, 0, 3, 2])))  # 0 - 1 and 2 - 3
        >>> adj = SparseMatrix.from_scipy(pairs).normalized("row")
        >>> z = torch.tensor([[1.0, 0.0], [1.0, 0.0], [0.0, 1.0], [0.0, 1.0]])
        >>> round(reference.neighbor_contrast(z, adj, tau=1.0).item(), 2)  # neighbors are alike
        1.12
    """
    z = arguments.contrast(z, adj, tau, hops, algorithm, degree, reduction)
    value = arguments.tau_value(tau, degree) if isinstance(tau, Tensor) else float(tau)
    dtype, z = z.dtype, arguments.with_range_for(value, z)
    tau = tau.to(z) if isinstance(tau, Tensor) else tau
    with torch.autocast(z.device.type, enabled=False):
        lengths = z.norm(dim=1, keepdim=True)
        units = z / torch.where(lengths == 0, math.inf, lengths)
        cosines = (units @ units.T).fill_diagonal_(0)  # (N, N)
        similarities = torch.exp(tau * cosines)
        influence = _dense(adj, z.dtype, hops, cumulative)  # (N, N)
        all_pairs = similarities if degree is None else _polynomial(cosines, tau, value, degree)
        share = (influence * similarities).sum(dim=1) / all_pairs.sum(dim=1)
        losses = -torch.log(share + 1e-8)
        return (losses.mean() if reduction == "mean" else losses).to(dtype)


def _polynomial(cosines: Tensor, tau: float | Tensor, value: float, degree: int) -> Tensor:
    coefficients: Sequence[float | Tensor] = series.coefficients(value, int(degree))
    if isinstance(tau, Tensor):  # scipy gives the coefficients, so autograd is told their slopes
        pairs = zip(coefficients, series.coefficient_slopes(value, int(degree)), strict=True)
        coefficients = [c + slope * (tau - tau.detach()) for c, slope in pairs]
    total = torch.zeros_like(cosines)
    for coefficient in reversed(coefficients):
        total = total * cosines + coefficient
    return total.fill_diagonal_(1)


def _indices(adj: SparseMatrix) -> Tensor:
    if (key := ("indices",)) not in adj._derived:
        with torch.inference_mode(False):  # training may save it for a backward pass
            adj._derived[key] = adj.indices()
    return adj._derived[key]


def _coo(adj: SparseMatrix, dtype: torch.dtype) -> Tensor:
    """Like the next, it is built once and kept, as the papers' code keeps it."""
    key = ("coo", dtype)
    if key not in adj._derived:
        with torch.sparse.check_sparse_tensor_invariants(False):  # torch 2.11 warns without it
            adj._derived[key] = torch.sparse_coo_tensor(*entries(adj, dtype), adj.shape).coalesce()
    return adj._derived[key]


def _dense(
    adj: SparseMatrix, dtype: torch.dtype, hops: int = 1, cumulative: bool = False
) -> Tensor:
    """adj^hops, or adj + ... + adj^hops."""
    key = ("dense", dtype, hops, cumulative)
    if key not in adj._derived:
        power = total = to_dense(adj, dtype)
        for _ in range(hops - 1):
            power = torch.sparse.mm(_coo(adj, dtype), power)
            total = total + power if cumulative else power
        adj._derived[key] = total
    return adj._derived[key]
