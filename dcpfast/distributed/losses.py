"""The ops of the four methods, on one rank's rows.

A loss over all nodes is the mean of the ranks' losses, weighted by their numbers of rows. That
holds as it is for a mean over rows. The losses over pairs return the whole, and scale their
gradients to suit.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable

from dcpfast import arguments, ops
from dcpfast.distributed.contrast import contrast
from dcpfast.distributed.pair_sums import combined, linked_products, tiles
from dcpfast.mapped import BAND, slices
from dcpfast.sparse import SparseMatrix, csr, link_blocks, transposed
from dcpfast.team import Team
from dcpfast.workspace import empty

_SUMMED_ROWS = 2**12  # in float32, before the sum is widened


def ops_for(team: Team, alone: Any = ops) -> Any:
    """`alone` is the backend of a single process."""
    return alone if team.size == 1 else _SharedOps(team)


class _SharedOps:
    student_t = staticmethod(ops.student_t)
    kl_divergence = staticmethod(ops.kl_divergence)

    def __init__(self, team: Team) -> None:
        self._team = team

    def cluster_kl(
        self, z: Tensor, centers: Tensor, target: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        if target is None:
            q = ops.student_t(z.detach(), centers.detach())
            frequencies = self._team.sum(q.sum(dim=0, dtype=torch.float64)).to(q.dtype)
            target = q.mul_(q / frequencies.clamp_(min=torch.finfo(q.dtype).tiny))
            target /= target.sum(dim=1, keepdim=True)
        return ops.cluster_kl(z, centers, target)

    def spmm(self, adj: SparseMatrix, x: Tensor) -> Tensor:
        return _Product.apply(x, adj, self._team)

    def adjacency_mse(self, z: Tensor, adj: SparseMatrix, link: str = "identity") -> Tensor:
        error = _sigmoid_error if link == "sigmoid" else _identity_error
        return _Loss.apply(z, partial(error, adj=adj, team=self._team), adj.shape[1])

    def neighbor_contrast(
        self,
        z: Tensor,
        adj: SparseMatrix,
        tau: float,
        hops: int = 1,
        cumulative: bool = False,
        degree: int | None = None,
    ) -> Tensor:
        def loss(z: Tensor) -> tuple[Tensor, Tensor]:
            return contrast(z, adj, float(tau), int(hops), cumulative, degree, self._team)

        return _Loss.apply(arguments.with_range_for(tau, z), loss, adj.shape[1]).to(z.dtype)


def _products(x: Tensor, team: Team, *matrices: SparseMatrix) -> list[Tensor]:
    outputs = [empty(x, *x.shape) for _ in matrices]
    for band in slices(x.shape[1], BAND):
        every = team.gathered(x[:, band])
        for matrix, out in zip(matrices, outputs, strict=True):
            out[:, band] = ops.spmm(matrix, every)
    return outputs


class _Product(torch.autograd.Function):
    """A rank also has its rows of the transpose, so the backward pass is a gather too."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, adj: SparseMatrix, team: Team) -> Tensor:
        ctx.adj, ctx.team = adj, team
        return _products(x, team, adj)[0]

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _products(grad, ctx.team, transposed(ctx.adj))[0], None, None


class _Loss(torch.autograd.Function):
    @staticmethod
    def forward(
        ctx: Any, z: Tensor, with_gradient: Callable[[Tensor], tuple[Tensor, Tensor]], n_nodes: int
    ) -> Tensor:
        loss, grad = with_gradient(z)
        ctx.save_for_backward(grad)
        ctx.scale = n_nodes / len(z)
        return loss

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad_loss: Tensor) -> tuple[Tensor, None, None]:
        return ctx.saved_tensors[0].mul_(grad_loss * ctx.scale), None, None


def _squared_norm(values: Tensor) -> Tensor:
    blocks = values.split(_SUMMED_ROWS**2)
    return torch.stack([block.double().square_().sum() for block in blocks]).sum()


def _identity_error(z: Tensor, adj: SparseMatrix, team: Team) -> tuple[Tensor, Tensor]:
    """|Z Z' - A|^2 = |Z'Z|^2 - 2 <Z, A Z> + |A|^2, in double, since the terms cancel."""
    outgoing, incoming = _products(z, team, adj, transposed(adj))
    gram = z.new_zeros(z.shape[1], z.shape[1], dtype=torch.float64)
    rest = _squared_norm(csr(adj, z.dtype).values)
    for rows in slices(len(z), _SUMMED_ROWS):
        gram += z[rows].T @ z[rows]
        rest -= 2 * (z[rows] * outgoing[rows]).sum(dtype=torch.float64)
    gram, scale = team.sum(gram), 1 / adj.shape[1] ** 2
    loss = (gram.square().sum() + team.sum(rest)).clamp(min=0) * scale
    grad = outgoing.add_(incoming).addmm_(z, gram.to(z.dtype), beta=-2 * scale, alpha=4 * scale)
    return loss.to(z.dtype), grad


def _sigmoid_error(z: Tensor, adj: SparseMatrix, team: Team) -> tuple[Tensor, Tensor]:
    """All pairs as if none were linked, and then the links."""
    every, grad, done = team.gathered(z), torch.zeros_like(z), 0
    error = _squared_norm(csr(adj, z.dtype).values)
    for rows, columns, products in tiles(z, every):
        squares = products.sigmoid().square_()
        error += squares.sum(dim=1).sum(dtype=torch.float64)
        grad[rows].addmm_(squares.mul_(products.neg_().sigmoid_()), every[columns], alpha=4)
    for links, mirrored in link_blocks(adj, z.dtype):
        rows = slice(done, done := done + len(links.offsets) - 1)
        products = linked_products(links, z[rows], every)
        decoded = products.sigmoid()
        error -= 2 * (links.values * decoded).sum(dtype=torch.float64)
        slopes = decoded.mul_(products.neg_().sigmoid_()).mul_(links.values + mirrored)
        grad[rows].sub_(combined(links, slopes, every), alpha=2)
    scale = 1 / len(every) ** 2
    return (team.sum(error).clamp(min=0) * scale).to(z.dtype), grad.mul_(scale)
