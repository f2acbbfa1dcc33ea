"""Checks on the values of arrays. They run once, where data comes in."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core import memory
from dcpfast.core.mapped import is_mapped, row_blocks, row_run

MAX_SIDE = 2**31 - 1  # kernels hold a column number in 32 bits
_ROW_BYTES = 100  # ids, offsets and degrees, which are made before a fit estimates its own needs
_COLUMN_BYTES = 8  # scipy picks sparse columns with a counter for each, used or not


def float_type(matrix: Any) -> type:
    return np.float32 if matrix.dtype == np.float32 else np.float64


def check_sides(shape: tuple[int, ...], name: str) -> None:
    if len(shape) != 2 or max(shape) > MAX_SIDE:
        raise ValueError(f"{name} must be 2-D with sides up to {MAX_SIDE:,}, got {shape}")


def checked_coo(matrix: Any, name: str, copy: bool = True, first_row: int = 0) -> sp.coo_array:
    """Convert a sparse or dense matrix of finite real numbers, keeping any repeated entries."""
    if not sp.issparse(matrix):
        matrix = np.asarray(matrix)
    check_sides(matrix.shape, name)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got {matrix.dtype}")
    if getattr(matrix, "format", None) in ("csr", "csc"):
        _check_offsets(matrix, name)
    try:
        coo = sp.coo_array(matrix, dtype=float_type(matrix), copy=copy)  # which checks the indices
    except ValueError as error:
        raise ValueError(f"{name} has an index out of range: {error}") from None
    check_finite(coo, name, first_row)
    return coo


def checked_sparse(matrix: Any, name: str) -> Any:
    """Check a sparse matrix from a file, whose stated shape may be too large for the memory.

    Return it as COO, or as it is if it is a CSR matrix that is mapped from disk.
    """
    check_sides(matrix.shape, name)
    n_rows, n_columns = matrix.shape
    memory.require(
        _ROW_BYTES * n_rows + _COLUMN_BYTES * n_columns,
        f"{name}, of {n_rows:,} by {n_columns:,},",
        "Use fewer rows or columns, or a larger machine.",
    )
    if matrix.format != "csr" or not is_mapped(matrix.indices):
        return checked_coo(matrix, name, copy=False)
    _check_offsets(matrix, name)
    for rows in row_blocks(matrix):
        checked_coo(row_run(matrix, rows), name, copy=False, first_row=rows.start)
    return matrix


def _check_offsets(matrix: Any, name: str) -> None:
    """scipy's own conversions trust these, and would read out of bounds."""
    offsets, lines = matrix.indptr, matrix.shape[matrix.format == "csc"]
    if (
        offsets.shape != (lines + 1,)
        or offsets[0] != 0
        or (offsets[1:] < offsets[:-1]).any()
        or not offsets[-1] == len(matrix.indices) == len(matrix.data)
    ):
        raise ValueError(
            f"{name} is malformed: its indptr must rise from 0 to {len(matrix.data)}, the number "
            f"of entries, in {lines} steps"
        )


def check_finite(matrix: Any, name: str, first_row: int = 0) -> None:
    """Raise an error that gives the place of the first NaN or infinity."""
    values = matrix.data if sp.issparse(matrix) else matrix
    for rows in row_blocks(values):
        if np.isfinite(values[rows]).all():
            continue
        coo = sp.coo_array(matrix if sp.issparse(matrix) else matrix[rows])
        at = np.flatnonzero(~np.isfinite(coo.data))[0]
        row = first_row + int(coo.row[at]) + (0 if sp.issparse(matrix) else rows.start)
        what = "NaN" if np.isnan(coo.data[at]) else f"infinity (or a value beyond {coo.dtype})"
        raise ValueError(f"{name} holds {what} at row {row}, column {coo.col[at]}")
