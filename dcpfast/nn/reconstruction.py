"""The mean squared error of a decoder's output against the attributes X."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.autograd.function import once_differentiable
from torch.nn.functional import mse_loss

from dcpfast import ops
from dcpfast.core import workspace
from dcpfast.core.sparse import SparseMatrix, transposed
from dcpfast.core.workspace import empty_like
from dcpfast.nn.batch import Batch
from dcpfast.nn.stack import Layer, run_stack

_SPARSE_COST = 5  # the time of a multiply-add in spmm, over that of one in a dense product


def reconstruction_error(z: Tensor, layers: Sequence[Layer], batch: Batch) -> Tensor:
    """Take whichever of two exact routes needs less arithmetic."""
    x, (*hidden, last) = batch.x, layers
    if isinstance(x, SparseMatrix) and stays_sparse(*x.shape, x.nnz, len(last.weight)):
        h = run_stack(z, hidden, rectified=True)
        return _GramError.apply(h, last.weight.T, last.bias, batch)
    error = _DenseError.apply if workspace.active() else mse_loss
    return error(run_stack(z, layers), batch.dense_x)


def stays_sparse(n: float, f: float, nonzeros: float, width: float) -> bool:
    """Whether a last layer with `width` inputs is cheaper without a dense copy of X."""
    return 2 * (n + f) * width + 2 * _SPARSE_COST * nonzeros < 3 * n * f


class _DenseError(torch.autograd.Function):
    """`mse_loss` with one N x F array, which becomes the gradient."""

    @staticmethod
    def forward(ctx: Any, decoded: Tensor, x: Tensor) -> Tensor:
        gaps = torch.sub(decoded, x, out=empty_like(decoded))
        ctx.save_for_backward(gaps)
        return torch.linalg.vector_norm(gaps, dim=1).square().sum() / gaps.numel()

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (gaps,) = ctx.saved_tensors
        return gaps.mul_(2 * grad / gaps.numel()), None


class _GramError(torch.autograd.Function):
    """The error of a last layer with no N x F array. With column sums s of H and c of X,

    |H W' + b - X|^2 = <H'H, W'W> + 2 b'W s + N |b|^2 - 2 <X'H, W> - 2 b'c + |X|^2.
    """

    @staticmethod
    def forward(ctx: Any, h: Tensor, w: Tensor, b: Tensor, batch: Batch) -> Tensor:
        ctx.x = batch.x
        n, f = ctx.x.shape
        h_gram, w_gram, s = h.T @ h, w.T @ w, h.sum(dim=0)
        x_h = ops.spmm(transposed(ctx.x), h)
        column_sums, squared_norm = batch.cached(_GramError, lambda: _sums(batch))
        half_grad_b = torch.addmv(n * b - column_sums, w, s)
        ctx.save_for_backward(h, w, b, h_gram, w_gram, x_h, s, half_grad_b)
        error = _dot(h_gram, w_gram) + _dot(b, 2 * half_grad_b - n * b) - 2 * _dot(x_h, w)
        error = (error + squared_norm).clamp_min(0)  # a perfect fit can round below zero
        return (error / (n * f)).to(h.dtype)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, Tensor, None]:
        h, w, b, h_gram, w_gram, x_h, s, half_grad_b = ctx.saved_tensors
        scale = 2 * grad / (len(h) * len(w))
        grad_h = ops.spmm(ctx.x, w).addmm_(h, w_gram, beta=-1).add_(b @ w)
        grad_w = x_h.addmm_(w, h_gram, beta=-1).addr_(b, s)
        return grad_h.mul_(scale), grad_w.mul_(scale), half_grad_b * scale, None


def _sums(batch: Batch) -> tuple[Tensor, float]:
    """The column sums of sparse attributes, and the sum of their squares."""
    x = sp.csr_array(batch.graph.attributes)
    sums = torch.from_numpy(np.bincount(x.indices, x.data, minlength=x.shape[1]))
    squared_norm = float(np.square(x.data, dtype=np.float64).sum())
    return sums.to(batch.device, batch.graph.dtype), squared_norm


def _dot(a: Tensor, b: Tensor) -> Tensor:
    """In double from the row sums on, because the terms cancel as the fit improves."""
    return torch.mul(a, b, out=empty_like(a)).sum(dim=-1).sum(dtype=torch.float64)
