"""Principal components: exact ones of a few columns, and randomized ones of many."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.utils.extmath import randomized_svd
from torch import Tensor, linalg

from dcpfast import ops
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import blocks, to_device, to_host
from dcpfast.core.sparse import SparseMatrix, transposed

_SPARE, _ITERATIONS = 10, 4
_ROUNDING = 1e-14  # a share of the largest squared singular value


def column_means(rows: Tensor, comm: Communicator) -> Tensor:
    sums = rows.new_zeros(rows.shape[1], dtype=torch.float64)
    for run in blocks(rows):
        sums += rows[run].sum(dim=0, dtype=torch.float64)
    return (comm.all_reduce(sums) / comm.total_rows(len(rows))).to(rows.dtype)


class PCA(NamedTuple):
    """The largest component comes first. Model files hold these fields, which are on the host."""

    origin: np.ndarray
    axes: np.ndarray  # (columns, components)
    variances: np.ndarray

    @staticmethod
    def of(rows: Tensor, width: int, comm: Communicator) -> "PCA":
        origin = column_means(rows, comm)
        scatter = rows.new_zeros(len(origin), len(origin), dtype=torch.float64)
        for run in blocks(rows):
            centered = rows[run] - origin
            scatter += centered.T @ centered
        covariance = comm.all_reduce(scatter.cpu()) / comm.total_rows(len(rows))
        variances, axes = comm.broadcast([part.flip(-1) for part in linalg.eigh(covariance)])
        axes = axes[:, :width].to(rows.dtype).contiguous()
        return PCA(*map(to_host, (origin, axes, variances[:width].clamp(min=0))))

    def apply(self, rows: Tensor) -> Tensor:
        origin = to_device(self.origin, rows.device)
        axes = to_device(self.axes, rows.device).to(torch.result_type(rows, origin))
        out = axes.new_empty(len(rows), axes.shape[1])
        for run in blocks(rows):
            torch.mm(rows[run] - origin, axes, out=out[run])
        return out


def product(a: Tensor | SparseMatrix, b: Tensor) -> Tensor:
    if isinstance(a, Tensor):
        return a @ b
    return ops.spmm(a, b) if all(a.shape) else b.new_zeros(a.shape[0], b.shape[1])


def leading_axes(a: Tensor | SparseMatrix, width: int, seed: int) -> Tensor:
    """Return the (columns, width) leading right singular vectors of a float32 matrix.

    This is the randomized SVD of Halko, Martinsson and Tropp. It draws and signs its vectors as
    scikit-learn's does, but runs on a GPU, and on the threads and sparse products of the kernels.
    """
    n, f = a.shape
    a_t = a.T if isinstance(a, Tensor) else transposed(a)
    draws = np.random.RandomState(seed).normal(size=(min(n, f), width + _SPARE))
    basis = to_device(draws.astype(np.float32), a.device)
    basis = product(a_t, basis) if n < f else basis
    for _ in range(_ITERATIONS):
        basis = product(a_t, product(a, _independent(basis)))
    images = product(a, basis := linalg.qr(basis).Q)
    gram = images.new_zeros(basis.shape[1], basis.shape[1], dtype=torch.float64)
    for rows in blocks(images):
        block = images[rows].double()
        gram += block.T @ block
    squares, turn = (part.flip(-1).to(a.device) for part in linalg.eigh(gram.cpu()))
    if n < f:
        axes = basis @ (turn := turn.float())
    else:  # one more half step, from the orthonormal basis of the images
        turn = turn / torch.where(squares > _ROUNDING * squares[0], squares, torch.inf).sqrt()
        for rows in blocks(images):
            images[rows] = images[rows].double() @ turn
        axes, _, turn = linalg.svd(product(a_t, images), full_matrices=False)
        turn = turn.T
    left = images @ turn[:, :width]
    return (axes[:, :width] * torch.where(left.amax(dim=0) < -left.amin(dim=0), -1, 1)).contiguous()


def _independent(columns: Tensor) -> Tensor:
    """Their span as the P L of an LU factorization, which is ten times as fast as a QR."""
    factors, swaps, _ = linalg.lu_factor_ex(columns)
    lower, order = factors[:, : len(swaps)].tril(), np.arange(len(columns))
    lower.diagonal().fill_(1)
    for row, other in enumerate(swaps.tolist()):
        order[row], order[other - 1] = order[other - 1], order[row]
    return lower[to_device(order.argsort(), columns.device)]


def principal_axes(rows: sp.csr_array | np.ndarray, n_axes: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading axes of the centered rows, and the variances along them.

    It runs on the host, so a table is encoded to the same bits for every device. Checkpoints hold a
    checksum of those.
    """
    _, _, span = randomized_svd(rows, min(n_axes, *rows.shape), n_iter=6, random_state=0)
    covariance = np.atleast_2d(np.cov(rows @ span.T, rowvar=False, bias=True))
    variances, rotation = np.linalg.eigh(covariance)
    return span.T @ rotation[:, ::-1], variances[::-1]
