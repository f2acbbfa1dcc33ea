"""The ops of the four methods, on one rank's rows of the nodes and of the links.

The mean of the ranks' losses, weighted by their numbers of rows, is the loss over all nodes.
The losses run the kernels of one process, which call the communicator for what they exchange.
"""

from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from dcpfast import ops
from dcpfast.core.communicator import Communicator
from dcpfast.core.mapped import BAND, slices
from dcpfast.core.sparse import SparseMatrix, transposed
from dcpfast.core.workspace import empty
from dcpfast.ops._adjacency_mse import mse_loss
from dcpfast.ops._cluster_kl import cluster_kl_op
from dcpfast.ops._neighbor_contrast import contrast_of_rows


def _unsharded(*_: object, **__: object) -> NoReturn:
    raise NotImplementedError("this op runs in one process only")


class ShardedOps:
    """The signatures are those of `dcpfast.ops`. Methods give them arguments that are sound."""

    student_t, kl_divergence = staticmethod(ops.student_t), staticmethod(ops.kl_divergence)
    adjacency_bce = dual_adjacency_mse = target_distribution = _unsharded

    def __init__(self, comm: Communicator) -> None:
        self._comm = comm

    def cluster_kl(
        self, z: Tensor, centers: Tensor, target: Tensor | None = None, dof: float = 1.0
    ) -> tuple[Tensor, Tensor]:
        return cluster_kl_op.on_rows(self._comm, z, centers, target, dof)[:2]

    def spmm(self, adj: SparseMatrix, x: Tensor, values: Tensor | None = None) -> Tensor:
        if values is not None:
            raise NotImplementedError("spmm with values runs in one process only")
        return _Product.apply(x, adj, self._comm)

    def adjacency_mse(self, z: Tensor, adj: SparseMatrix, link: str = "identity") -> Tensor:
        self._check(z, adj)
        return mse_loss(self._comm, z, adj, link == "sigmoid")

    def neighbor_contrast(
        self,
        z: Tensor,
        adj: SparseMatrix,
        tau: float | Tensor,
        hops: int = 1,
        cumulative: bool = False,
        algorithm: str = "auto",
        degree: int | None = None,
        reduction: str = "mean",
    ) -> Tensor:
        self._check(z, adj)
        settings = hops, cumulative, algorithm, degree, reduction
        return contrast_of_rows(self._comm, z, adj, tau, *settings)

    def _check(self, z: Tensor, adj: SparseMatrix) -> None:
        if adj.shape != (shape := (len(z), self._comm.total_rows(len(z)))):
            raise ValueError(f"need this rank's rows of adj, of shape {shape}, got {adj.shape}")


def _product(adj: SparseMatrix, x: Tensor, comm: Communicator) -> Tensor:
    out = empty(x, *x.shape)
    for band in slices(x.shape[1], BAND):
        out[:, band] = ops.spmm(adj, comm.all_gather(x[:, band]))
    return out


class _Product(torch.autograd.Function):
    """A rank also has its rows of the transpose, so the backward pass is a gather too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, adj: SparseMatrix, comm: Communicator) -> Tensor:
        ctx.adj, ctx.comm = adj, comm
        return _product(adj, x, comm)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _product(transposed(ctx.adj), grad, ctx.comm), None, None
