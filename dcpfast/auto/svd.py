"""The randomized SVD of Halko, Martinsson and Tropp, for rows that ranks may share out.

It draws and signs its vectors as scikit-learn's does. Only the columns' side is ever exchanged.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, linalg

from dcpfast import ops
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import blocks, to_device
from dcpfast.core.sparse import SparseMatrix, transposed

_SPARE, _ITERATIONS = 10, 4
_ROUNDING = 1e-14  # a share of the largest squared singular value


def product(a: Tensor | SparseMatrix, b: Tensor) -> Tensor:
    if isinstance(a, Tensor):
        return a @ b
    return ops.spmm(a, b) if all(a.shape) else b.new_zeros(a.shape[0], b.shape[1])


def leading_axes(a: Tensor | SparseMatrix, width: int, seed: int, comm: Communicator) -> Tensor:
    """Return the (columns, width) leading right singular vectors of a float32 matrix."""
    n, f = comm.all_reduce(a.shape[0]), a.shape[1]
    a_t = a.T if isinstance(a, Tensor) else transposed(a)
    draws = np.random.RandomState(seed).normal(size=(min(n, f), width + _SPARE))
    basis = to_device(draws.astype(np.float32), a.device)

    def agreed(factorization: Callable[..., Any], matrix: Tensor) -> list[Tensor]:
        return comm.broadcast([*factorization(comm.all_reduce(matrix))])

    if n < f:
        basis = agreed(linalg.qr, product(a_t, basis[comm.local_slice(a.shape[0])]))[0]
    else:
        basis = comm.broadcast(linalg.qr(basis).Q)
    for _ in range(_ITERATIONS):
        basis = agreed(linalg.qr, product(a_t, product(a, basis)))[0]
    images = product(a, basis)
    gram = images.new_zeros(basis.shape[1], basis.shape[1], dtype=torch.float64)
    for rows in blocks(images):
        block = images[rows].double()
        gram += block.T @ block
    squares, turn = (part.flip(-1).to(a.device) for part in agreed(linalg.eigh, gram.cpu()))
    if n < f:
        axes = basis @ (turn := turn.float())
    else:  # one more half step, from the orthonormal basis of the images
        turn = turn / torch.where(squares > _ROUNDING * squares[0], squares, torch.inf).sqrt()
        for rows in blocks(images):
            images[rows] = images[rows].double() @ turn
        axes, _, turn = agreed(partial(linalg.svd, full_matrices=False), product(a_t, images))
        turn = turn.T
    left = images @ turn[:, :width]
    left = left if len(left) else left.new_zeros(1, width)  # a rank's part of a sample
    high, low = comm.all_max(torch.stack([left.amax(dim=0), -left.amin(dim=0)]))
    return comm.broadcast((axes[:, :width] * torch.where(high < low, -1, 1)).contiguous())
