"""The processes that share a fit, as the rest of the package sees them."""

from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from dcpfast.core.mapped import taken

_T = TypeVar("_T")


class Communicator:
    """A single process, which has nothing to exchange. `distributed.ProcessGroup` has several.

    Each rank holds a run of the rows, in the order of the ranks, and those rows of the links with
    all their columns. All ranks must make the same calls in the same order.
    """

    rank, size = 0, 1
    local_size = 1  # the ranks on this machine

    def all_reduce(self, value: _T) -> _T:
        """Add up a number, an array or a tensor over the ranks. It may be overwritten."""
        return value

    def all_max(self, value: _T) -> _T:
        """Likewise, the largest."""
        return value

    def broadcast(self, value: _T, rank: int = 0) -> _T:
        """Take one rank's value, since other machines may round or draw otherwise."""
        return value

    def for_rows(self, count: int) -> "Communicator":
        """The same ranks, for arrays of `count` rows alone, whose places it need not ask again."""
        return self

    def total_rows(self, count: int) -> int:
        """The rows of all ranks, where this one holds `count`."""
        return count

    def local_slice(self, count: int) -> slice:
        """The place among all rows of the `count` that this rank holds."""
        return slice(0, count)

    def all_gather(self, rows: _T, everywhere: bool = True) -> _T:
        """Join the rows of an array, a tensor or a CSR array, on all ranks or on the first."""
        return rows

    def all_gather_into(self, whole: Any, count: int) -> None:
        """Gather in place: fill in the others' rows of a tensor that has this rank's `count`."""

    def matmul(self, rows: sp.csr_array, matrix: Any) -> Any:
        """Multiply each rank's own `rows` by a dense or CSR matrix that the ranks share."""
        if sp.issparse(matrix) and self.size == 1:
            return rows @ matrix
        wanted, places = np.unique(rows.indices, return_inverse=True)
        narrowed = sp.csr_array((rows.data, places, rows.indptr), (rows.shape[0], len(wanted)))
        return narrowed @ self._fetched(matrix, wanted.astype(np.int64))

    def _fetched(self, matrix: Any, wanted: np.ndarray) -> Any:
        return matrix[wanted]

    def local_rows(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Of these places among all rows, return those that this rank holds, as it counts them."""
        own = self.local_slice(count)
        return rows[(own.start <= rows) & (rows < own.stop)] - own.start

    def gather_rows(self, x: Any, rows: np.ndarray) -> Any:
        """Give every rank a copy of these rows of the whole, which are in order."""
        return taken(x, rows)


SINGLE_PROCESS = Communicator()
