"""Reduces a sparse bag of words to a few dense columns, by latent semantic analysis."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import sklearn

from dcpfast.preprocessing.pca import principal_axes

_MAX_TOPICS, _FITTED_ROWS = 64, 20_000
_MIN_EXCESS = 1.3  # the first topic's variance over that of shuffled words, for topics to count
_MAX_STD, _MIN_STD = 1.5, 0.01  # of a topic; a standardized column of numbers has 1


class Topics(NamedTuple):
    """Principal axes of a bag, each scaled by how far its variance exceeds that of shuffled words.

    With one weight for the whole bag, either meaningless remarks would outweigh the measurements
    beside them, or a meaningless column of numbers would outweigh a column of abstracts.
    """

    axes: np.ndarray  # (words, topics)
    origin: np.ndarray  # (topics,) the mean of the fitted rows
    stands_out: bool  # whether the bag has more structure than shuffled words

    @staticmethod
    def fit(bag: sp.csr_array) -> "Topics":
        rows = sklearn.preprocessing.normalize(bag[:: 1 + bag.shape[0] // _FITTED_ROWS])
        shuffled = rows.tocoo()
        shuffled.coords = np.random.default_rng(0).permutation(shuffled.row), shuffled.col
        axes, variances = principal_axes(rows, _MAX_TOPICS)
        _, by_chance = principal_axes(
            sklearn.preprocessing.normalize(shuffled.tocsr()), _MAX_TOPICS
        )
        variances = variances.clip(min=1e-9)
        stands_out = bool(variances[0] > _MIN_EXCESS * by_chance[0])
        stds = ((1 - by_chance / variances) * (_MAX_STD if stands_out else 0)).clip(min=_MIN_STD)
        axes = (axes * stds / np.sqrt(variances)).astype(np.float32)
        return Topics(axes, (rows @ axes).mean(axis=0), stands_out)

    def apply(self, bag: sp.csr_array) -> np.ndarray:
        return sklearn.preprocessing.normalize(bag) @ self.axes - self.origin
