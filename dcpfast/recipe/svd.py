"""The randomized SVD of Halko, Martinsson and Tropp, for rows that ranks may share out.

It draws and signs its vectors as scikit-learn's does. Only the columns' side is ever exchanged.
"""

from typing import Any

import numpy as np
from scipy import linalg

from dcpfast.mapped import row_blocks
from dcpfast.team import Team

_SPARE, _ITERATIONS = 10, 4
_ROUNDING = 1e-14  # a share of the largest squared singular value


def leading_axes(a: Any, width: int, seed: int, team: Team) -> np.ndarray:
    """Return the (columns, width) leading right singular vectors of a float32 matrix."""
    n, f = team.sum(a.shape[0]), a.shape[1]
    draws = np.random.RandomState(seed).normal(size=(min(n, f), width + _SPARE)).astype(np.float32)

    def orthonormal(vectors: np.ndarray) -> np.ndarray:
        return team.agreed(linalg.qr(vectors, mode="economic", check_finite=False)[0])

    basis = orthonormal(team.sum(a.T @ draws[team.span(a.shape[0])]) if n < f else draws)
    for _ in range(_ITERATIONS):
        basis = orthonormal(team.sum(a.T @ (a @ basis)))
    images, gram = a @ basis, np.zeros((basis.shape[1],) * 2)
    for rows in row_blocks(images):
        block = images[rows].astype(np.float64)
        gram += block.T @ block
    squares, turn = team.agreed(linalg.eigh(team.sum(gram)))
    squares, turn = squares[::-1], turn[:, ::-1]
    if n < f:
        axes = basis @ turn.astype(np.float32)
    else:  # one more half step, from the orthonormal basis of the images
        turn = turn / np.sqrt(np.where(squares > _ROUNDING * squares[0], squares, np.inf))
        for rows in row_blocks(images):
            images[rows] = images[rows] @ turn
        axes, _, turn = team.agreed(linalg.svd(team.sum(a.T @ images), full_matrices=False))
        turn = turn.T
    left = images @ turn[:, :width].astype(np.float32)
    high, low = team.max(np.stack([left.max(axis=0, initial=0), -left.min(axis=0, initial=0)]))
    return team.agreed(np.ascontiguousarray(axes[:, :width] * np.where(high < low, -1, 1), "f4"))
