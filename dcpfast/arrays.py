"""Checks on the values of arrays. They run once, where data comes in."""

from typing import Any

import numpy as np
import scipy.sparse as sp

MAX_SIDE = 2**31 - 1  # kernels hold a column number in 32 bits


def checked_coo(matrix: Any, name: str, copy: bool = True) -> sp.coo_array:
    """Convert a sparse or dense matrix of finite real numbers, keeping any repeated entries."""
    if not sp.issparse(matrix):
        matrix = np.asarray(matrix)
    if matrix.ndim != 2 or max(matrix.shape) > MAX_SIDE:
        raise ValueError(f"{name} must be 2-D with sides up to {MAX_SIDE:,}, got {matrix.shape}")
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} must hold real numbers, got {matrix.dtype}")
    if getattr(matrix, "format", None) in ("csr", "csc"):
        _check_offsets(matrix, name)
    dtype = np.float32 if matrix.dtype == np.float32 else np.float64
    try:
        coo = sp.coo_array(matrix, dtype=dtype, copy=copy)  # this constructor checks the indices
    except ValueError as error:
        raise ValueError(f"{name} has an index out of range: {error}") from None
    check_finite(coo, name)
    return coo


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


def check_finite(matrix: Any, name: str) -> None:
    """Raise an error that gives the place of the first NaN or infinity."""
    if np.isfinite(matrix.data if sp.issparse(matrix) else matrix).all():
        return
    coo = sp.coo_array(matrix)
    at = np.flatnonzero(~np.isfinite(coo.data))[0]
    what = "NaN" if np.isnan(coo.data[at]) else f"infinity (or a value beyond {coo.dtype})"
    raise ValueError(f"{name} holds {what} at row {coo.row[at]}, column {coo.col[at]}")
