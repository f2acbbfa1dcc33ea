"""Brings attributes into the one form that training takes: float32, dense or CSR."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core import memory
from dcpfast.core.arrays import check_finite, checked_coo, float_type
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.graph import Attributes
from dcpfast.core.mapped import is_mapped, joined_on_disk, row_blocks, row_run

SPARSE_BELOW = 0.25  # the share of non-zeros under which attributes are kept sparse
_ENTRY_BYTES, _ROW_BYTES = 32, 24  # what a conversion holds at its peak
_COPY_BYTES = 16  # for an entry, where the conversion goes by runs of rows


def as_attributes(x: Any) -> Attributes:
    """Convert a whole matrix to float32. Its values, not its container, decide if it is sparse."""
    return rows_as_attributes(x, SINGLE_PROCESS)


def rows_as_attributes(x: Any, comm: Communicator) -> Attributes:
    """The same for this rank's rows of one.

    A dense one that is mapped from disk stays there.
    """
    first_row = comm.local_slice(np.shape(x)[0]).start
    with np.errstate(over="ignore"):  # check_finite reports it
        if sp.issparse(x):
            x = sparse_rows(x, slice(0, x.shape[0]), first_row).astype(np.float32, copy=False)
            x.eliminate_zeros()
        elif not ((x := np.asarray(x)).dtype == np.float32 and x.flags.c_contiguous):
            if is_mapped(x):
                x = joined_on_disk(map(x.__getitem__, row_blocks(x)), np.float32, x.shape)
            else:
                _require(4 * x.size, x, "X")
                x = np.ascontiguousarray(x, dtype=np.float32)
    check_finite(x, "X", first_row)
    nonzeros = x.nnz if sp.issparse(x) else sum(np.count_nonzero(x[run]) for run in row_blocks(x))
    if comm.all_reduce(nonzeros) >= SPARSE_BELOW * comm.all_reduce(x.shape[0]) * x.shape[1]:
        return x.toarray() if sp.issparse(x) else x
    if sp.issparse(x):
        return x
    _require(_COPY_BYTES * int(nonzeros) + _ROW_BYTES * len(x), x, "X")
    return sp.vstack([sp.csr_array(x[run]) for run in row_blocks(x)], format="csr")


def sparse_rows(x: Any, rows: slice, first_row: int = 0) -> sp.csr_array:
    """Copy a run of the rows of sparse attributes, with repeated entries added up."""
    if x.format == "csr" and is_mapped(x.indices):  # its reader has checked it
        _require(_COPY_BYTES * int(x.indptr[rows.stop] - x.indptr[rows.start]), x, "X")
        (x := row_run(x, rows).astype(float_type(x), copy=False)).sum_duplicates()
        return x
    x = checked_entries(x, "X", first_row).tocsr()
    return x if rows == slice(0, x.shape[0]) else x[rows]


def idf(n_rows: int, rows_with: np.ndarray) -> np.ndarray:
    """The smoothed inverse document frequency of words that occur in so many of the rows."""
    return 1 + np.log((1 + n_rows) / (1 + rows_with))


def checked_entries(matrix: Any, name: str, first_row: int = 0) -> sp.coo_array:
    """Check a matrix and list its entries. They may share its memory, so never write to them."""
    matrix = matrix if sp.issparse(matrix) else np.asarray(matrix)
    if matrix.ndim == 2 and matrix.dtype.kind in "biuf":  # or else checked_coo says what is wrong
        count = matrix.nnz if sp.issparse(matrix) else np.count_nonzero(matrix)
        _require(_ENTRY_BYTES * int(count) + _ROW_BYTES * matrix.shape[0], matrix, name)
    return checked_coo(matrix, name, copy=False, first_row=first_row)


def _require(n_bytes: int, matrix: Any, name: str) -> None:
    what = f"Converting {name}, of shape {' x '.join(f'{side:,}' for side in matrix.shape)},"
    memory.require(n_bytes, what, "If that shape is right, use a part of the data.")
