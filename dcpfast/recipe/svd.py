"""The randomized SVD of Halko, Martinsson and Tropp, for rows that ranks may share out.

It draws and signs its vectors as scikit-learn's does. Only the columns' side is ever exchanged.
"""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import linalg

from dcpfast.mapped import row_blocks
from dcpfast.recipe.rows import product
from dcpfast.team import Team

_SPARE, _ITERATIONS = 10, 4
_ROUNDING = 1e-14  # a share of the largest squared singular value


def leading_axes(a: Any, width: int, seed: int, team: Team) -> np.ndarray:
    """Return the (columns, width) leading right singular vectors of a float32 matrix."""
    n, f = team.sum(a.shape[0]), a.shape[1]
    draws = np.random.RandomState(seed).normal(size=(min(n, f), width + _SPARE)).astype(np.float32)

    def agreed(factorization: Callable[..., Any], matrix: np.ndarray) -> list[np.ndarray]:
        parts = factorization(torch.from_numpy(team.sum(matrix)))
        return team.agreed([part.numpy() for part in parts])

    if n < f:
        basis = agreed(linalg.qr, product(a.T, draws[team.span(a.shape[0])]))[0]
    else:
        basis = team.agreed(linalg.qr(torch.from_numpy(draws)).Q.numpy())
    for _ in range(_ITERATIONS):
        basis = agreed(linalg.qr, product(a.T, product(a, basis)))[0]
    images, gram = product(a, basis), np.zeros((basis.shape[1],) * 2)
    for rows in row_blocks(images):
        block = images[rows].astype(np.float64)
        gram += product(block.T, block)
    squares, turn = (part[..., ::-1].copy() for part in agreed(linalg.eigh, gram))
    if n < f:
        axes = product(basis, turn)
    else:  # one more half step, from the orthonormal basis of the images
        turn = turn / np.sqrt(np.where(squares > _ROUNDING * squares[0], squares, np.inf))
        for rows in row_blocks(images):
            images[rows] = product(images[rows].astype(np.float64), turn)
        axes, _, turn = agreed(partial(linalg.svd, full_matrices=False), product(a.T, images))
        turn = turn.T
    left = product(images, turn[:, :width])
    high, low = team.max(np.stack([left.max(axis=0, initial=0), -left.min(axis=0, initial=0)]))
    return team.agreed(np.ascontiguousarray(axes[:, :width] * np.where(high < low, -1, 1), "f4"))
