"""Brings attributes of any scale to rows of one length, which one learning rate suits."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.preprocessing import normalize

from dcpfast.core.communicator import Communicator
from dcpfast.core.graph import Attributes
from dcpfast.core.mapped import is_mapped, joined, joined_on_disk, row_blocks, row_run
from dcpfast.preprocessing.attributes import idf

_LENGTH = 4.0
_SAMPLED_VALUES, _FEWEST_ROWS = 2**21, 200


class Rescaling(NamedTuple):
    """Sparse rows become tf-idf. Dense ones are seen from a point above their median.

    That point's height is one more column. It keeps a row's distance from the median, which a
    direction alone would lose, and stands in for the bias that a graph encoder lacks.
    """

    by_column: np.ndarray  # the idf of sparse attributes, or the median of dense ones
    height: float | None  # None for sparse attributes

    @staticmethod
    def of(x: Attributes, comm: Communicator) -> "Rescaling":
        n, f = comm.total_rows(x.shape[0]), x.shape[1]
        if not isinstance(x, np.ndarray):
            return Rescaling(idf(n, comm.all_reduce(np.bincount(x.indices, minlength=f))), None)
        count = min(n, max(_SAMPLED_VALUES // f, _FEWEST_ROWS))
        rows = np.sort(np.random.default_rng(0).choice(n, count, replace=False))
        some = comm.gather_rows(x, rows).astype(np.float64)
        median = np.median(some, axis=0)
        distances = np.linalg.norm(some - median, axis=1)
        usual = np.median(distances[distances > 0]) if distances.any() else 1
        return Rescaling(median, float(usual) / 2)

    def apply(self, x: Attributes) -> Attributes:
        """New rows may be sparse where the fitted ones were dense, or the reverse."""
        if self.height is None:
            return self._tf_idf(sp.csr_array(x))
        blocks = (self._directions(x[rows]) for rows in row_blocks(x))
        join = joined_on_disk if is_mapped(x) else joined
        return join(blocks, np.float32, (x.shape[0], x.shape[1] + 1))

    def _tf_idf(self, x: sp.csr_array) -> sp.csr_array:
        def values(rows: slice) -> np.ndarray:
            run = row_run(x, rows).astype(np.float64)
            run.data = np.sign(run.data) * np.sqrt(np.abs(run.data)) * self.by_column[run.indices]
            lengths = np.sqrt(run.power(2).sum(axis=1))
            return _LENGTH * run.data / np.repeat(lengths, np.diff(run.indptr))

        data = joined(map(values, row_blocks(x)), np.float32, x.data.shape)
        return sp.csr_array((data, x.indices, x.indptr), x.shape)

    def _directions(self, x: Attributes) -> np.ndarray:
        gaps = (x if isinstance(x, np.ndarray) else x.toarray()) - self.by_column
        return _LENGTH * normalize(np.c_[gaps / self.height, np.ones(len(gaps))], copy=False)
