"""Attention along the links, and over all nodes. The reference backend's holds N x N arrays."""

import math
from typing import Any, NamedTuple

import torch
from torch import Generator, Tensor, nn
from torch.autograd.function import once_differentiable
from torch.nn.functional import leaky_relu, pad, scaled_dot_product_attention

from dcpfast import ops
from dcpfast.core.powers import proximity
from dcpfast.core.sparse import (
    SparseMatrix,
    entries,
    from_checked,
    to_dense,
    transposed,
    with_values,
)
from dcpfast.nn.batch import Batch
from dcpfast.nn.layers import glorot
from dcpfast.nn.stack import Layer, run_stack

_SLOPE, _GAIN = 0.2, math.sqrt(2)


def self_attention(z: Tensor, dense: bool) -> Tensor:
    """softmax(Z Z') Z."""
    if dense:
        return (z @ z.T).softmax(dim=1) @ z
    # torch's fused kernels need four axes, and on a GPU rows of whole 16-byte words.
    heads = pad(z, (0, -z.shape[1] % 4))[None, None]
    return scaled_dot_product_attention(heads, heads, heads, scale=1)[0, 0, :, : z.shape[1]]


class LinkAttention(nn.Module):
    """With H = X W, row i is the mean of h_j over i and its neighbors j, weighted by the softmax of

    LeakyReLU(M_ij (a . h_i + b . h_j)),  M = (B + B^2) / 2,  B = D^-1 (A + I).
    """

    def __init__(self, n_in: int, n_out: int, generator: Generator) -> None:
        super().__init__()
        self.weight = glorot((n_in, n_out), generator, _GAIN)
        self.scorers = glorot((n_out, 2), generator, _GAIN)

    def forward(self, x: Tensor | SparseMatrix, batch: Batch) -> Tensor:
        h = run_stack(x, [Layer(self.weight)])
        links = batch.cached(_Links, lambda: _Links.of(batch))
        own, other = (h @ self.scorers).unbind(dim=1)
        if batch.backend != "reference":
            return _Attend.apply(h, own, other, links)
        nearness = to_dense(links.matrix, h.dtype)
        scores = leaky_relu(nearness * (own[:, None] + other), _SLOPE)
        return scores.masked_fill(nearness == 0, -math.inf).softmax(dim=1) @ h


class _Links(NamedTuple):
    matrix: SparseMatrix  # M, on the links alone
    places: Tensor  # (2, nnz)
    values: Tensor
    by_column: Tensor  # the entries in the order of the transpose

    @staticmethod
    def of(batch: Batch) -> "_Links":
        matrix = from_checked(proximity(batch.row_normalized.to_scipy())).to(batch.device)
        places, values = entries(matrix, batch.graph.dtype)
        return _Links(matrix, places, values, places[1].argsort(stable=True))

    def weighted(self, values: Tensor) -> SparseMatrix:
        return with_values(self.matrix, values, values[self.by_column])


class _Attend(torch.autograd.Function):
    """Every sum is a sparse product, so there is no array of links by width, and no atomic add."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, own: Tensor, other: Tensor, links: _Links) -> Tensor:
        rows, columns = links.places
        sums = own[rows] + other[columns]
        slopes = torch.where(sums > 0, links.values, _SLOPE * links.values)
        scores = slopes * sums
        highest = torch.full_like(own, -math.inf).scatter_reduce_(0, rows, scores, "amax")
        shares = scores.sub_(highest[rows]).exp_()
        shares /= ops.spmm(links.weighted(shares), torch.ones_like(h[:, :1]))[rows, 0]
        out, ctx.links = ops.spmm(links.weighted(shares), h), links
        ctx.save_for_backward(h, out, shares, slopes)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        """By own_i + other_j, the gradient is C_ij grad_i . (h_j - out_i), C = shares * slopes."""
        h, out, shares, slopes = ctx.saved_tensors
        c, usual = ctx.links.weighted(shares * slopes), torch.linalg.vecdot(grad, out)[:, None]
        by_own = torch.linalg.vecdot(grad, ops.spmm(c, h))
        by_own -= (usual * ops.spmm(c, torch.ones_like(usual)))[:, 0]
        by_other = torch.linalg.vecdot(h, ops.spmm(transposed(c), grad))
        by_other -= ops.spmm(transposed(c), usual)[:, 0]
        return ops.spmm(transposed(ctx.links.weighted(shares)), grad), by_own, by_other, None
