"""Arrays that stay on disk, and passes over large ones that hold a block at a time."""

import errno
import mmap
from collections.abc import Iterable, Iterator
from tempfile import TemporaryFile, gettempdir
from typing import Any

import numpy as np
import scipy.sparse as sp

BAND = 32  # columns that a product with the links takes at a time, where it needs all nodes
_BLOCK = 2**18  # values in a block of rows


def _mapping(array: Any) -> mmap.mmap | None:
    while isinstance(array, np.ndarray):
        array = array.base
    return array if isinstance(array, mmap.mmap) else None


def is_mapped(array: Any) -> bool:
    return _mapping(array) is not None


def release(*arrays: Any) -> None:
    """Give back the pages of read-only mappings. The system's cache keeps them while it can."""
    for mapping in map(_mapping, arrays):
        if mapping is not None and memoryview(mapping).readonly:
            mapping.madvise(mmap.MADV_DONTNEED)


def slices(count: int, size: int) -> Iterator[slice]:
    return (slice(at, min(at + size, count)) for at in range(0, count, size))


def row_blocks(matrix: Any) -> Iterator[slice]:
    """Yield slices of the rows of a dense or sparse matrix, and release its pages after each."""
    count = matrix.shape[0]
    for rows in slices(count, 1 + _BLOCK * count // max(matrix.size, 1)):
        yield rows
        release(matrix)


def row_run(matrix: sp.csr_array, rows: slice) -> sp.csr_array:
    """A quicker `matrix[rows]`, which reads no other row even from arrays that are not aligned."""
    offsets = matrix.indptr[rows.start : rows.stop + 1]
    data, columns = (
        np.array(part[offsets[0] : offsets[-1]]) for part in (matrix.data, matrix.indices)
    )
    release(matrix.data, matrix.indices)
    return sp.csr_array((data, columns, offsets - offsets[0]), (len(offsets) - 1, matrix.shape[1]))


def taken(matrix: Any, rows: np.ndarray) -> Any:
    """`matrix[rows]` for sorted rows, which holds one block of a mapped matrix at a time."""
    if not is_mapped(matrix):
        return matrix[rows]
    out = np.empty((len(rows), *matrix.shape[1:]), matrix.dtype)
    for block in row_blocks(matrix):
        places = slice(*rows.searchsorted([block.start, block.stop]))
        out[places] = matrix[rows[places]]
    return out


def joined(blocks: Iterable[np.ndarray], dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    """`np.concatenate`, which holds one block at a time."""
    out, end = np.empty(shape, dtype), 0
    for block in blocks:
        out[end : (end := end + len(block))] = block
    return out


def joined_on_disk(blocks: Iterable[np.ndarray], dtype: Any, shape: tuple[int, ...]) -> np.ndarray:
    """Write blocks of rows to a temporary file, which lasts as long as the array that maps it."""
    try:
        with TemporaryFile() as file:
            for block in blocks:
                file.write(np.ascontiguousarray(block, dtype).tobytes())
            file.flush()
            return np.asarray(np.memmap(file, dtype, "r", shape=shape))
    except OSError as error:
        if error.errno != errno.ENOSPC:
            raise
        raise OSError(f"the attributes need more room in {gettempdir()} (TMPDIR)") from None
