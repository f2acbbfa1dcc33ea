"""Torch forms of a SparseMatrix. Each is built once and kept, as the papers' code keeps it."""

import torch
from torch import Tensor

from dcpfast.core.sparse import SparseMatrix, entries, to_dense


def coo(adj: SparseMatrix, dtype: torch.dtype) -> Tensor:
    key = ("coo", dtype)
    if key not in adj._derived:
        with torch.sparse.check_sparse_tensor_invariants(False):  # torch 2.11 warns without it
            adj._derived[key] = torch.sparse_coo_tensor(*entries(adj, dtype), adj.shape).coalesce()
    return adj._derived[key]


def dense(adj: SparseMatrix, dtype: torch.dtype, hops: int = 1, cumulative: bool = False) -> Tensor:
    """adj^hops, or adj + ... + adj^hops."""
    key = ("dense", dtype, hops, cumulative)
    if key not in adj._derived:
        power = total = to_dense(adj, dtype)
        for _ in range(hops - 1):
            power = torch.sparse.mm(coo(adj, dtype), power)
            total = total + power if cumulative else power
        adj._derived[key] = total
    return adj._derived[key]
