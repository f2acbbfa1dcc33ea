"""Lets thousands of sparse columns stand beside a few dense ones."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize
from sklearn.utils.extmath import randomized_svd

_MOST_TOPICS, _FITTED_ROWS = 64, 20_000
_CLEAR = 1.3  # times the variance that shuffled words reach
_GAIN, _LEAST = 1.5, 0.01  # for a topic's standard deviation; a column of numbers has 1


class Topics(NamedTuple):
    """Leading singular directions, each weighted by how far it stands out from chance.

    With one weight for the whole block, either idle remarks would drown the measurements, or an
    idle column of numbers would drown the abstracts.
    """

    axes: np.ndarray
    origin: np.ndarray
    stands_out: bool

    @staticmethod
    def of(bag: sp.csr_array) -> "Topics":
        rows = normalize(bag[:: 1 + bag.shape[0] // _FITTED_ROWS])
        shuffled = rows.tocoo()
        shuffled.coords = np.random.default_rng(0).permutation(shuffled.row), shuffled.col
        axes, variances = principal(rows, _MOST_TOPICS)
        _, by_chance = principal(normalize(shuffled.tocsr()), _MOST_TOPICS)
        variances = variances.clip(min=1e-9)
        stands_out = bool(variances[0] > _CLEAR * by_chance[0])
        spreads = ((1 - by_chance / variances) * (_GAIN if stands_out else 0)).clip(min=_LEAST)
        axes = (axes * spreads / np.sqrt(variances)).astype(np.float32)
        return Topics(axes, (rows @ axes).mean(axis=0), stands_out)

    def apply(self, bag: sp.csr_array) -> np.ndarray:
        return normalize(bag) @ self.axes - self.origin


def principal(rows: sp.csr_array | np.ndarray, most: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the leading axes of the centered rows, and the variances along them."""
    _, _, span = randomized_svd(rows, min(most, *rows.shape), n_iter=6, random_state=0)
    covariance = np.atleast_2d(np.cov(rows @ span.T, rowvar=False, bias=True))
    variances, turn = np.linalg.eigh(covariance)
    return span.T @ turn[:, ::-1], variances[::-1]
