"""The sparse matrix that the ops take."""

from __future__ import annotations

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.core.adjacency import Adjacency
from dcpfast.core.arrays import checked_coo
from dcpfast.core.devices import to_device, with_index


class Csr(NamedTuple):
    """Row i holds columns[e] and values[e] for offsets[i] <= e < offsets[i + 1]."""

    offsets: Tensor  # int64
    columns: Tensor  # int32
    values: Tensor


class _Rows(NamedTuple):
    """A Csr whose values are also kept in float32, so that training converts nothing."""

    offsets: Tensor
    columns: Tensor
    values: Tensor
    values32: Tensor

    @staticmethod
    def of(matrix: sp.csr_array) -> _Rows:
        values = torch.from_numpy(matrix.data)
        offsets = torch.from_numpy(matrix.indptr.astype(np.int64, copy=False))
        columns = torch.from_numpy(matrix.indices.astype(np.int32, copy=False))
        return _Rows(offsets, columns, values, values.float())

    def to(self, device: torch.device | str) -> _Rows:
        values = self.values.to(device)
        return _Rows(self.offsets.to(device), self.columns.to(device), values, values.float())


class SparseMatrix:
    """An immutable sparse matrix, in the form that `dcpfast.ops` and `dcpfast.reference` take.

    Make one with `from_scipy`; calling the class raises a TypeError. It is checked once and stored
    together with its transpose, so build it outside the training loop. It is a constant for
    autograd. Ops convert its values to the dtype of their dense operand.

    Attributes:
        shape: The numbers of rows and columns.
        nnz: The number of stored entries.
        device: The torch device that holds it.

    Example:
        >>> import scipy.sparse as sp
        >>> from dcpfast import SparseMatrix
        >>> adj = SparseMatrix.from_scipy(sp.csr_array([[0, 1, 0], [1, 0, 0], [0, 0, 0]]))
        >>> adj
        SparseMatrix(shape=(3, 3), nnz=2, device='cpu')
        >>> adj.normalized("row").to_scipy().toarray().tolist()
        [[0.5, 0.5, 0.0], [0.5, 0.5, 0.0], [0.0, 0.0, 1.0]]
    """

    _rows: _Rows
    _columns: _Rows
    _derived: dict[tuple[Any, ...], Tensor]  # the forms that dcpfast.reference has asked for
    _width: int
    _balance: np.ndarray | None  # see `balanced`

    def __init__(self, *_: object) -> None:
        raise TypeError("make a SparseMatrix with SparseMatrix.from_scipy(matrix)")

    @classmethod
    def from_scipy(cls, matrix: Any) -> SparseMatrix:
        """Copy a scipy sparse matrix.

        Args:
            matrix: Finite real numbers, in any format and shape. Repeated entries add up.

        Returns:
            A SparseMatrix on the CPU.
        """
        return from_checked(checked_coo(matrix, "the matrix").tocsr())

    def to_scipy(self) -> sp.csr_array:
        """Copy the matrix to scipy, from any device.

        Returns:
            A `scipy.sparse.csr_array`.
        """
        offsets, columns, values, _ = (part.cpu().numpy() for part in self._rows)
        return sp.csr_array((values, columns, offsets), shape=self.shape, copy=True)

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self._rows.offsets) - 1, self._width

    @property
    def nnz(self) -> int:
        """The number of stored entries."""
        return len(self._rows.values)

    @property
    def device(self) -> torch.device:
        """The torch device that holds the matrix."""
        return self._rows.values.device

    def to(self, device: torch.device | str) -> SparseMatrix:
        """Put the matrix on a device. An op needs it on that of its dense operand.

        Args:
            device: A torch device, or a name such as "cuda".

        Returns:
            A copy on that device, or this matrix if it is already there.
        """
        if with_index(device) == self.device:
            return self
        moved = copy(self)
        moved._rows, moved._derived = self._rows.to(device), {}
        shared = self._columns.columns is self._rows.columns
        columns = self._columns._replace(columns=moved._rows.columns) if shared else self._columns
        moved._columns = columns.to(device)
        return moved

    def normalized(self, kind: str = "row") -> SparseMatrix:
        """Add self-loops to a square matrix M, and divide by the degrees.

        Args:
            kind: "row" for D^-1 (M + I), or "symmetric" for D^-1/2 (M + I) D^-1/2. D holds the
                row sums of M + I, which must be positive.

        Returns:
            A new SparseMatrix on the same device.
        """
        if kind not in ("row", "symmetric"):
            raise ValueError(f"kind must be 'row' or 'symmetric', got {kind!r}")
        n = self.shape[0]
        if self.shape != (n, n):
            raise ValueError(f"only a square matrix can be normalized, got shape {self.shape}")
        looped = self.to_scipy().astype(np.float64) + sp.eye_array(n, format="csr")
        degrees = looped.sum(axis=1)
        for row in np.flatnonzero(~(np.isfinite(degrees) & (degrees > 0)))[:1]:
            raise ValueError(f"row {row} of M + I sums to {degrees[row]}; it must be positive")
        divisors = np.repeat(degrees, np.diff(looped.indptr))
        if kind == "symmetric":
            divisors = np.sqrt(divisors) * np.sqrt(degrees[looped.indices])
        looped.data /= divisors
        return from_checked(looped).to(self.device)

    def __repr__(self) -> str:
        return f"SparseMatrix(shape={self.shape}, nnz={self.nnz}, device='{self.device}')"


def _assemble(rows: _Rows, columns: _Rows) -> SparseMatrix:
    matrix = object.__new__(SparseMatrix)
    matrix._rows, matrix._columns, matrix._derived = rows, columns, {}
    matrix._width, matrix._balance = len(columns.offsets) - 1, None
    return matrix


def from_checked(matrix: sp.csr_array) -> SparseMatrix:
    """Adopt, without a copy, a valid float matrix that has no repeated entries."""
    return _assemble(_Rows.of(matrix), _Rows.of(matrix.T.tocsr()))


def balanced(
    rows: Adjacency, nodes: np.ndarray, balance: np.ndarray | None, dtype: torch.dtype
) -> SparseMatrix:
    """Take the rows `nodes` of a square M for which balance[i] M[i, j] = balance[j] M[j, i].

    Without `balance`, M is symmetric. Either way the same rows of its transpose have the same
    places, so they need neither a sort nor the other rows. With only some of the rows, those are
    what `transposed` gives.
    """
    values = mirrored = rows.weights.to(dtype)
    if balance is not None:
        mirrored, every = torch.empty_like(values), to_device(balance, rows.device)
        own = every[to_device(nodes, rows.device)]
        for run, at, block in rows.blocks():
            mirrored[at] = block.by_entry(own[run]).mul_(block.weights).div_(block.by_column(every))
    columns = rows.columns.int()
    sides = (
        _Rows(rows.offsets.to(torch.int64, copy=True), columns, side, side.float())
        for side in (values, mirrored)
    )
    matrix = _assemble(*sides)
    matrix._width, matrix._balance = rows.n_nodes, balance
    return matrix


def symmetric(rows: Adjacency, dtype: torch.dtype = torch.float32) -> SparseMatrix:
    """Take a symmetric matrix, or a rank's rows of one."""
    return balanced(rows, np.empty(0, np.int64), None, dtype)


def transposed(matrix: SparseMatrix) -> SparseMatrix:
    flipped = _assemble(matrix._columns, matrix._rows)
    if matrix._columns.columns is matrix._rows.columns:  # it is `balanced`
        flipped._width = matrix._width
    return flipped


def with_values(matrix: SparseMatrix, by_row: Tensor, by_column: Tensor) -> SparseMatrix:
    """The same places with other values, in the order of the matrix and of its transpose."""
    rows = matrix._rows._replace(values=by_row, values32=by_row.float())
    return _assemble(rows, matrix._columns._replace(values=by_column, values32=by_column.float()))


def csr(matrix: SparseMatrix, dtype: torch.dtype, transpose: bool = False) -> Csr:
    rows = matrix._columns if transpose else matrix._rows
    values = rows.values32 if dtype == torch.float32 else rows.values.to(dtype)
    return Csr(rows.offsets, rows.columns, values)


def entries(matrix: SparseMatrix, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return the (2, nnz) places of the entries, row by row, and their values."""
    offsets, columns, values = csr(matrix, dtype)
    rows = torch.repeat_interleave(offsets.diff(), output_size=len(values))
    return torch.stack([rows, columns.long()]), values


def to_dense(matrix: SparseMatrix, dtype: torch.dtype) -> Tensor:
    places, values = entries(matrix, dtype)
    return values.new_zeros(matrix.shape).index_put_((places[0], places[1]), values)


def dense_rows(matrix: SparseMatrix, rows: Tensor, longest: int, dtype: torch.dtype) -> Tensor:
    """Return some rows, of at most `longest` entries each, without waiting for the device."""
    offsets, columns, values = csr(matrix, dtype)
    size, width = len(rows) * matrix.shape[1], matrix.shape[1]
    at = offsets[rows, None] + torch.arange(longest, device=rows.device)
    is_entry = at < offsets[rows + 1, None]
    at = at * is_entry
    places = torch.arange(0, size, width, device=rows.device)[:, None] + columns[at]
    flat = values.new_zeros(size + 1)  # the spare place takes what lies past the end of a row
    flat.scatter_(0, places.masked_fill_(~is_entry, size).flatten(), values[at].flatten())
    return flat[:size].view(len(rows), width)
