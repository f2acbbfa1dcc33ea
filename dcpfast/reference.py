"""The formulas of `dcpfast.ops` in plain torch, to check against the papers by eye.

Each function takes the arguments of the op of its name. The pairwise losses hold several N x N
arrays.
"""

import math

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
    """See `ops.student_t`."""
    z, centers = arguments.assignment(z, centers, dof)
    squared_distances = (z[:, None] - centers).square().sum(dim=2)  # (N, K), from (N, K, d)
    weights = (1 + squared_distances / dof) ** (-(dof + 1) / 2)
    return weights / weights.sum(dim=1, keepdim=True)


def target_distribution(q: Tensor) -> Tensor:
    """See `ops.target_distribution`."""
    q = arguments.matrix("q", q).detach()
    weights = q**2 / q.sum(dim=0).clamp_min(torch.finfo(q.dtype).tiny)
    return weights / weights.sum(dim=1, keepdim=True)


def kl_divergence(p: Tensor, q: Tensor) -> Tensor:
    """See `ops.kl_divergence`."""
    p, q = arguments.distributions(p, q)
    absent = p == 0  # 0 log 0 = 0
    ratio = torch.where(absent, 1, p) / torch.where(absent, 1, q)
    return (p * ratio.log()).sum() / len(p)


def cluster_kl(
    z: Tensor, centers: Tensor, target: Tensor | None = None, dof: float = 1.0
) -> tuple[Tensor, Tensor]:
    """See `ops.cluster_kl`."""
    z, centers = arguments.assignment(z, centers, dof)
    q = student_t(z, centers, dof)
    p = target_distribution(q) if target is None else arguments.target(target, z, centers)
    return kl_divergence(p, q), q


def spmm(adj: SparseMatrix, x: Tensor) -> Tensor:
    """See `ops.spmm`. Like the papers' code, it leaves the product to torch.sparse."""
    x = arguments.operand("x", x, adj, square=False)
    with torch.autocast(x.device.type, enabled=False):
        return torch.sparse.mm(_coo(adj, x.dtype), x)


def adjacency_mse(z: Tensor, adj: SparseMatrix, link: str = "identity") -> Tensor:
    """See `ops.adjacency_mse`."""
    z = arguments.decoder(z, adj, link)
    with torch.autocast(z.device.type, enabled=False):
        products = z @ z.T  # (N, N)
        decoded = products.sigmoid() if link == "sigmoid" else products
        return mse_loss(decoded, _dense(adj, z.dtype))


def adjacency_bce(z: Tensor, adj: SparseMatrix, pos_weight: float = 1.0) -> Tensor:
    """See `ops.adjacency_bce`."""
    z = arguments.cross_entropy(z, adj, pos_weight)
    with torch.autocast(z.device.type, enabled=False):
        products = z @ z.T  # (N, N)
        return binary_cross_entropy_with_logits(
            products, _dense(adj, z.dtype), pos_weight=z.new_full((), pos_weight)
        )


def dual_adjacency_mse(z: Tensor, w: Tensor, adj: SparseMatrix) -> Tensor:
    """See `ops.dual_adjacency_mse`."""
    z, w = arguments.dual_decoder(z, w, adj)
    with torch.autocast(z.device.type, enabled=False):
        decoded = (z @ z.T).sigmoid() + (w @ w.T).sigmoid()  # (N, N)
        return mse_loss(decoded, _dense(adj, z.dtype))


def neighbor_contrast(
    z: Tensor,
    adj: SparseMatrix,
    tau: float,
    hops: int = 1,
    cumulative: bool = False,
    algorithm: str = "auto",
    degree: int | None = None,
) -> Tensor:
    """See `ops.neighbor_contrast`. Every `algorithm` means this result."""
    z = arguments.contrast(z, adj, tau, hops, algorithm, degree)
    dtype, z = z.dtype, arguments.with_range_for(tau, z)
    with torch.autocast(z.device.type, enabled=False):
        lengths = z.norm(dim=1, keepdim=True)
        units = z / torch.where(lengths == 0, math.inf, lengths)
        cosines = (units @ units.T).fill_diagonal_(0)  # (N, N)
        similarities = torch.exp(tau * cosines)
        influence = _dense(adj, z.dtype, hops, cumulative)  # (N, N)
        all_pairs = similarities if degree is None else _polynomial(cosines, tau, degree)
        share = (influence * similarities).sum(dim=1) / all_pairs.sum(dim=1)
        return -torch.log(share + 1e-8).mean().to(dtype)


def _polynomial(cosines: Tensor, tau: float, degree: int) -> Tensor:
    total = torch.zeros_like(cosines)
    for coefficient in reversed(series.coefficients(float(tau), int(degree))):
        total = total * cosines + coefficient
    return total.fill_diagonal_(1)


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
