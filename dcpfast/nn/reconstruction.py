"""The mean squared error of a decoder's last layer, H W' + b, against the attributes X."""

from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import linear, mse_loss

from dcpfast import ops
from dcpfast.graph import Graph
from dcpfast.sparse import SparseMatrix, csr, transposed

_SPARSE_COST = 5  # the time of a multiply-add in spmm, over that of one in a dense product


def reconstruction_error(h: Tensor, weight: Tensor, bias: Tensor, graph: Graph) -> Tensor:
    """Take whichever of two exact routes needs less arithmetic."""
    x = graph.x
    if isinstance(x, SparseMatrix):
        (n, f), width = x.shape, h.shape[1]
        if 2 * (n + f) * width + 2 * _SPARSE_COST * x.nnz < 3 * n * f:
            return GramError.apply(h, weight, bias, x)
    return mse_loss(linear(h, weight, bias), graph.dense_x)


class GramError(torch.autograd.Function):
    """The error with no N x F array. With s the column sums of H, and c those of X,

    |H W' + b - X|^2 = <H'H, W'W> + 2 b'W s + N |b|^2 - 2 <H, X W> - 2 b'c + |X|^2.
    """

    @staticmethod
    def forward(ctx: Any, h: Tensor, w: Tensor, b: Tensor, x: SparseMatrix) -> Tensor:
        n, f = x.shape
        h_gram, w_gram, x_w, s = h.T @ h, w.T @ w, ops.spmm(x, w), h.sum(dim=0)
        c = ops.spmm(transposed(x), h.new_ones(n, 1))[:, 0]
        half_grad_b = w @ s + n * b - c
        ctx.x = x
        ctx.save_for_backward(h, w, b, h_gram, w_gram, x_w, s, half_grad_b)

        values = csr(x, h.dtype).values
        error = (
            _dot(h_gram, w_gram)
            + _dot(b, 2 * half_grad_b - n * b)
            - 2 * _dot(h, x_w)
            + _dot(values, values)
        )
        return (error.clamp_min(0) / (n * f)).to(h.dtype)  # a perfect fit can round below zero

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        h, w, b, h_gram, w_gram, x_w, s, half_grad_b = ctx.saved_tensors
        scale = 2 * grad / (len(h) * len(w))
        grad_h = (b @ w - x_w).addmm_(h, w_gram)
        grad_w = ops.spmm(transposed(ctx.x), h).addmm_(w, h_gram, beta=-1).addr_(b, s)
        return grad_h.mul_(scale), grad_w.mul_(scale), half_grad_b * scale, None


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """In double from the row sums on, because the terms cancel as the fit improves."""
    return torch.linalg.vecdot(a, b).sum(dtype=torch.float64)
