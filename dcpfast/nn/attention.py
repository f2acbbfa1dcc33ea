"""Attention along the links, and over all nodes. The reference backend's holds N x N arrays."""

import math
from typing import NamedTuple

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import leaky_relu, pad, scaled_dot_product_attention

from dcpfast import ops
from dcpfast.core.powers import proximity
from dcpfast.core.sparse import SparseMatrix, entries, from_checked, to_dense
from dcpfast.nn.batch import Batch
from dcpfast.nn.layers import glorot
from dcpfast.nn.stack import Layer, run_stack
from dcpfast.ops._sampled import sampled_product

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
            return ops.spmm(links.matrix, h, _shares(own, other, links))
        nearness = to_dense(links.matrix, h.dtype)
        scores = leaky_relu(nearness * (own[:, None] + other), _SLOPE)
        return scores.masked_fill(nearness == 0, -math.inf).softmax(dim=1) @ h


class _Links(NamedTuple):
    matrix: SparseMatrix  # M, on the links alone
    rows: Tensor  # of each entry
    values: Tensor

    @staticmethod
    def of(batch: Batch) -> "_Links":
        matrix = from_checked(proximity(batch.row_normalized.to_scipy())).to(batch.device)
        places, values = entries(matrix, batch.graph.dtype)
        return _Links(matrix, places[0].clone(), values)


def _shares(own: Tensor, other: Tensor, links: _Links) -> Tensor:
    """The softmax of each row's scores.

    Nodes' values reach their links by sampled products. The gradient of plain indexing would add
    with atomics, and a seed would not repeat a run.
    """
    (matrix, rows, nearness), ones = links, torch.ones_like(own)
    sums = sampled_product(matrix, torch.stack([own, ones], 1), torch.stack([ones, other], 1))
    scores = leaky_relu(nearness * sums, _SLOPE)
    highest = torch.full_like(own, -math.inf).scatter_reduce_(0, rows, scores.detach(), "amax")
    weights = (scores - highest[rows]).exp()
    totals = ops.spmm(matrix, ones[:, None], weights)
    return weights / sampled_product(matrix, totals, ones[:, None])
