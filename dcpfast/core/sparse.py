"""The sparse matrix that the ops take."""

from __future__ import annotations

from copy import copy
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

import dcpfast
from dcpfast.core import coo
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

    @staticmethod
    def of_coalesced(entries: coo.Coo) -> _Rows:
        rows, columns, values, (height, _) = entries
        offsets = torch.searchsorted(rows, torch.arange(height + 1, device=rows.device))
        return _Rows(offsets, columns.int(), values, values.float())

    def to(self, device: torch.device | str) -> _Rows:
        values = self.values.to(device)
        return _Rows(self.offsets.to(device), self.columns.to(device), values, values.float())


class SparseMatrix:
    """An immutable sparse matrix, in the form that `dcpfast.ops` and `dcpfast.reference` take.

    Make one with `from_scipy`, `from_edge_index` or `from_torch`; calling the class raises a
    TypeError. It is checked once and stored together with its transpose, so build it outside the
    training loop. `adj @ x` multiplies it by a dense tensor. It is a constant for autograd: to
    learn its values, pass them to `dcpfast.ops.spmm`. Ops convert its own values to the dtype of
    their dense operand.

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
        raise TypeError(
            "make a SparseMatrix with SparseMatrix.from_scipy(matrix), or with from_edge_index or "
            "from_torch"
        )

    @classmethod
    def from_scipy(cls, matrix: Any) -> SparseMatrix:
        """Copy a scipy sparse matrix.

        Args:
            matrix: Finite real numbers, in any format and shape. Repeated entries add up.

        Returns:
            A SparseMatrix on the CPU.
        """
        return from_checked(checked_coo(matrix, "the matrix").tocsr())

    @classmethod
    def from_edge_index(
        cls, edge_index: Tensor, edge_weight: Tensor | None = None, num_nodes: int | None = None
    ) -> SparseMatrix:
        """Copy a list of directed edges, in the form that PyTorch Geometric uses.

        An edge is the entry [target, source], so `adj @ x` sums at each node the rows of x that
        its incoming edges bring.

        Args:
            edge_index: (2, E) integers: the sources, and then the targets. Repeated edges add up
                to one entry. Neither reverse edges nor self-loops are added.
            edge_weight: (E,) finite numbers, 1 by default. An edge of weight 0 keeps its entry.
                Weights that require a gradient are refused; see `edge_values`.
            num_nodes: N. The default, the largest index plus 1, misses isolated last nodes.

        Returns:
            An (N, N) SparseMatrix on the device of edge_index.

        Example:
            >>> import torch
            >>> from dcpfast import SparseMatrix
            >>> adj = SparseMatrix.from_edge_index(torch.tensor([[0, 1], [2, 2]]), num_nodes=4)
            >>> (adj @ torch.tensor([1.0, 2.0, 4.0, 8.0])).tolist()  # nodes 0 and 1 send to 2
            [0.0, 0.0, 3.0, 0.0]
        """
        edges = coo.of_edges(edge_index, edge_weight, num_nodes)
        if edges.values.requires_grad:
            raise ValueError(
                "edge_weight requires a gradient, but a SparseMatrix is a constant. To learn it, "
                "make adj without it and call "
                "ops.spmm(adj, x, values=adj.edge_values(edge_index, edge_weight)). To keep it "
                "fixed, pass edge_weight.detach()"
            )
        return _from_entries(edges, "edge_weight")

    @classmethod
    def from_torch(cls, sparse_tensor: Tensor) -> SparseMatrix:
        """Copy a sparse torch tensor, so that `adj @ x` equals `sparse_tensor @ x`.

        Args:
            sparse_tensor: 2-D, of finite real numbers, in COO, CSR or CSC layout. Repeated entries
                add up. One that requires a gradient is refused.

        Returns:
            A SparseMatrix on the tensor's device.
        """
        listed = coo.of_sparse(sparse_tensor)
        if sparse_tensor.requires_grad:
            raise ValueError(
                "the sparse tensor requires a gradient, but a SparseMatrix is a constant. Pass "
                "sparse_tensor.detach(), and to learn its values, call "
                "ops.spmm(adj, x, values=sparse_tensor.to_sparse_coo().coalesce().values())"
            )
        return _from_entries(listed, "the sparse tensor")

    def indices(self) -> Tensor:
        """List each entry's place in CSR order: by row, and within a row by column.

        Returns:
            (2, nnz) int64 on the matrix's device: the rows, and then the columns. For a graph,
            those are the targets and the sources, so `flip(0)` makes an edge index of it.
        """
        rows = _rows_of(self._rows.offsets, self.nnz)
        return torch.stack([rows, self._rows.columns.long()])

    def values(self, dtype: torch.dtype = torch.float32) -> Tensor:
        """Copy the entries' values, in the order of `indices`.

        Args:
            dtype: That of the result.

        Returns:
            (nnz,) on the matrix's device.
        """
        return self._rows.values.to(dtype, copy=True)

    def edge_values(self, edge_index: Tensor, edge_weight: Tensor) -> Tensor:
        """Put the weights of edges in the order of the entries, as `dcpfast.ops.spmm` takes them.

        Args:
            edge_index: (2, E) sources and targets, as for `from_edge_index`. Each edge must be an
                entry of this matrix, which must be square.
            edge_weight: (E,). Those of repeated edges add up, and an entry with no edge gets 0.

        Returns:
            (nnz,), differentiable in edge_weight.
        """
        if self.shape[0] != self.shape[1]:
            raise ValueError(f"only a square matrix has edges, got shape {self.shape}")
        edges = coo.of_edges(edge_index, edge_weight, self.shape[0])
        if edges.rows.device != self.device:
            raise ValueError(
                f"adj is on the device {self.device}, but edge_index is on {edge_index.device}"
            )
        rows, columns = self.indices()
        return coo.summed_at(coo.Coo(rows, columns, self._rows.values, self.shape), edges)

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

    def normalized(self, kind: str = "row", self_loops: bool = True) -> SparseMatrix:
        """Add self-loops to a square matrix M, and divide by the degrees. It works on the host.

        Args:
            kind: "row" for D^-1 (M + I), or "symmetric" for D^-1/2 (M + I) D^-1/2. D holds the
                row sums of M + I, which must be positive.
            self_loops: False leaves out I, so the result has the entries of M, in their order. A
                row may then sum to 0, and its inverse in D is taken as 0.

        Returns:
            A new SparseMatrix on the same device.
        """
        if kind not in ("row", "symmetric"):
            raise ValueError(f"kind must be 'row' or 'symmetric', got {kind!r}")
        n = self.shape[0]
        if self.shape != (n, n):
            raise ValueError(f"only a square matrix can be normalized, got shape {self.shape}")
        links = self.to_scipy().astype(np.float64)
        if self_loops:  # a sum of the matrices would drop the entries that are 0
            entries, nodes = links.tocoo(), np.arange(n)
            ends = np.r_[entries.row, nodes], np.r_[entries.col, nodes]
            links = sp.csr_array((np.r_[entries.data, np.ones(n)], ends), self.shape)
        degrees = links.sum(axis=1)
        is_sound = np.isfinite(degrees) & (degrees > 0 if self_loops else degrees >= 0)
        for row in np.flatnonzero(~is_sound)[:1]:
            name, least = ("M + I", "positive") if self_loops else ("M", "0 or more")
            raise ValueError(f"row {row} of {name} sums to {degrees[row]}; it must be {least}")
        degrees[degrees == 0] = np.inf
        divisors = np.repeat(degrees, np.diff(links.indptr))
        if kind == "symmetric":
            divisors = np.sqrt(divisors) * np.sqrt(degrees[links.indices])
        links.data /= divisors
        return from_checked(links).to(self.device)

    def __matmul__(self, x: Tensor) -> Tensor:
        """`dcpfast.ops.spmm(self, x)`, for x of shape (N, d) or (N,).

        torch.compile breaks its graph at this operator, and not at that function.
        """
        spmm = dcpfast.ops.spmm  # the ops import this module, so the package loads them on use
        if isinstance(x, Tensor) and x.ndim == 1:
            return spmm(self, x[:, None])[:, 0]
        return spmm(self, x)

    def __repr__(self) -> str:
        return f"SparseMatrix(shape={self.shape}, nnz={self.nnz}, device='{self.device}')"


def _assemble(rows: _Rows, columns: _Rows) -> SparseMatrix:
    matrix = object.__new__(SparseMatrix)
    matrix._rows, matrix._columns, matrix._derived = rows, columns, {}
    matrix._width, matrix._balance = len(columns.offsets) - 1, None
    return matrix


def _from_entries(listed: coo.Coo, name: str) -> SparseMatrix:
    by_row = coo.checked(listed, name)
    by_column = by_row.transposed().coalesced()
    return _assemble(_Rows.of_coalesced(by_row), _Rows.of_coalesced(by_column))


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


def structure(matrix: SparseMatrix) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Return the offsets and the columns of the matrix, and then those of its transpose."""
    rows, columns = matrix._rows, matrix._columns
    return rows.offsets, rows.columns, columns.offsets, columns.columns


def transposing_order(
    offsets: Tensor, columns: Tensor, t_offsets: Tensor, t_columns: Tensor
) -> Tensor:
    """Return, for each entry of the transpose, its number among the entries of the matrix."""
    width, count = len(t_offsets) - 1, len(columns)
    order = columns.new_empty(count, dtype=torch.int32 if count < 2**31 else torch.int64)
    by_place = (_rows_of(offsets, count) * width + columns).argsort().to(order.dtype)
    order[(t_columns.long() * width + _rows_of(t_offsets, count)).argsort()] = by_place
    return order


def _rows_of(offsets: Tensor, count: int) -> Tensor:
    return torch.repeat_interleave(offsets.diff(), output_size=count)


def csr(matrix: SparseMatrix, dtype: torch.dtype, transpose: bool = False) -> Csr:
    rows = matrix._columns if transpose else matrix._rows
    values = rows.values32 if dtype == torch.float32 else rows.values.to(dtype)
    return Csr(rows.offsets, rows.columns, values)


def entries(matrix: SparseMatrix, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return the (2, nnz) places of the entries, row by row, and their values."""
    return matrix.indices(), csr(matrix, dtype).values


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
