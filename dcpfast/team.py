"""The processes that share a fit, as the rest of the package sees them."""

from contextlib import AbstractContextManager
from contextvars import ContextVar
from typing import Any, TypeVar

import numpy as np
import scipy.sparse as sp

from dcpfast.context import set_to

_T = TypeVar("_T")


class Team:
    """A single process, which has nothing to exchange. `distributed.ranks` has several.

    Each rank holds a run of the rows, in the order of the ranks, and those rows of the links with
    all their columns. All ranks must make the same calls in the same order.
    """

    rank, size = 0, 1
    local_size = 1  # the ranks on this machine

    def sum(self, value: _T) -> _T:
        """Add up a number, an array or a tensor over the ranks. It may be overwritten."""
        return value

    def max(self, value: _T) -> _T:
        return value

    def agreed(self, value: _T, rank: int = 0) -> _T:
        """Take one rank's value, since other machines may round or draw otherwise."""
        return value

    def holding(self, count: int) -> "Team":
        """The same team for arrays of `count` rows alone, whose places it need not ask again."""
        return self

    def total(self, count: int) -> int:
        """The rows of all ranks, where this one holds `count`."""
        return count

    def span(self, count: int) -> slice:
        """The place among all rows of the `count` that this rank holds."""
        return slice(0, count)

    def gathered(self, rows: _T, everywhere: bool = True) -> _T:
        """Join the rows of an array, a tensor or a CSR array, on all ranks or on the first."""
        return rows

    def complete(self, whole: Any, count: int) -> None:
        """Gather in place: fill in the others' rows of a tensor that has this rank's `count`."""

    def product(self, rows: sp.csr_array, matrix: Any) -> Any:
        """Multiply each rank's own `rows` by a dense or CSR matrix that the ranks share."""
        if sp.issparse(matrix) and self.size == 1:
            return rows @ matrix
        wanted, places = np.unique(rows.indices, return_inverse=True)
        narrowed = sp.csr_array((rows.data, places, rows.indptr), (rows.shape[0], len(wanted)))
        return narrowed @ self._fetched(matrix, wanted.astype(np.int64))

    def _fetched(self, matrix: Any, wanted: np.ndarray) -> Any:
        return matrix[wanted]

    def held(self, rows: np.ndarray, count: int) -> np.ndarray:
        """Of these places among all rows, return those that this rank holds, as it counts them."""
        own = self.span(count)
        return rows[(own.start <= rows) & (rows < own.stop)] - own.start

    def picked(self, x: Any, rows: np.ndarray) -> Any:
        """Give every rank these rows, which are in order."""
        return x[rows]

    def activated(self) -> AbstractContextManager[None]:
        """In this block, the kernels that take a range of rows are given this rank's."""
        return set_to(_active, self)


ALONE = Team()
_active: ContextVar[Team] = ContextVar("team", default=ALONE)


def active_team() -> Team:
    return _active.get()
