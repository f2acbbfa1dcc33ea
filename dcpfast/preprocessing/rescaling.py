"""Brings attributes in any units to rows of one length, which one learning rate suits."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import sklearn

from dcpfast.core.communicator import Communicator
from dcpfast.core.graph import Attributes
from dcpfast.core.mapped import is_mapped, joined, joined_on_disk, row_blocks, row_run
from dcpfast.core.sampling import gather_sample
from dcpfast.preprocessing.attributes import idf

_LENGTH = 4.0
_SAMPLED_VALUES, _FEWEST_ROWS = 2**21, 200


class Rescaling(NamedTuple):
    """Sparse rows become tf-idf. Dense ones are seen from a point above their median.

    That point's height is one more column. It keeps a row's distance from the median, which a
    direction alone would lose, and stands in for the bias that a graph encoder lacks.
    """

    factors: np.ndarray  # for each column
    medians: np.ndarray | None  # None for sparse attributes

    @staticmethod
    def of(x: Attributes, comm: Communicator) -> "Rescaling":
        n, f = comm.total_rows(x.shape[0]), x.shape[1]
        if not isinstance(x, np.ndarray):
            totals = np.zeros((2, f))
            for run in (row_run(x, rows) for rows in row_blocks(x)):
                totals[0] += np.bincount(run.indices, minlength=f)
                totals[1] += np.bincount(run.indices, np.sqrt(np.abs(run.data)), f)
            counts, roots = comm.all_reduce(totals)
            return Rescaling(idf(n, counts) * counts / np.where(counts, roots, 1), None)
        most = max(_SAMPLED_VALUES // f, _FEWEST_ROWS)
        gaps = gather_sample(x, most, np.random.default_rng(0), comm).astype(np.float64)
        gaps -= (medians := np.median(gaps, axis=0))
        factors = _inverse_quantiles(np.abs(gaps), 0.9)
        lengths = np.linalg.norm(gaps * factors, axis=1, keepdims=True)
        return Rescaling(2 * factors * _inverse_quantiles(lengths, 0.5), medians)

    def apply(self, x: Attributes) -> Attributes:
        """New rows may be sparse where the fitted ones were dense, or the reverse."""
        if self.medians is None:
            return self._tf_idf(sp.csr_array(x))
        blocks = (self._directions(x[rows]) for rows in row_blocks(x))
        join = joined_on_disk if is_mapped(x) else joined
        return join(blocks, np.float32, (x.shape[0], x.shape[1] + 1))

    def _tf_idf(self, x: sp.csr_array) -> sp.csr_array:
        def values(rows: slice) -> np.ndarray:
            run = row_run(x, rows).astype(np.float64)
            run.data = np.sign(run.data) * np.sqrt(np.abs(run.data)) * self.factors[run.indices]
            return _LENGTH * sklearn.preprocessing.normalize(run, copy=False).data

        data = joined(map(values, row_blocks(x)), np.float32, x.data.shape)
        return sp.csr_array((data, x.indices, x.indptr), x.shape)

    def _directions(self, x: Attributes) -> np.ndarray:
        gaps = (x if isinstance(x, np.ndarray) else x.toarray()) - self.medians
        return _LENGTH * sklearn.preprocessing.normalize(
            np.c_[gaps * self.factors, np.ones(len(gaps))], copy=False
        )


def _inverse_quantiles(sizes: np.ndarray, share: float) -> np.ndarray:
    """One over each column's quantile, leaving out its zeros. A column of zeros gets 0."""
    above = (np.count_nonzero(sizes, axis=0) * (1 - share)).astype(int)
    quantiles = np.sort(sizes, axis=0)[-1 - above, np.arange(sizes.shape[1])]
    return np.divide(1, quantiles, out=np.zeros_like(quantiles), where=quantiles > 0)
