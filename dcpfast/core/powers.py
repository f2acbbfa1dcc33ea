"""What can be known of G = A^hops, or A + ... + A^hops, in memory that is linear in A.

Powers of a sparse matrix fill up within a few hops, so their rows are made a block at a time.
"""

from collections.abc import Callable, Iterator
from functools import reduce
from itertools import accumulate
from operator import matmul

import numpy as np
import scipy.sparse as sp

from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.csr import reweighted

_BLOCK_ENTRIES = 2**21
_SAMPLES = 64


class Walks:
    """Makes rows of G, from a rank's rows of A."""

    def __init__(self, a: sp.csr_array, hops: int, comm: Communicator) -> None:
        self._a, self._hops, self._comm = a, hops, comm
        pattern = reweighted(a, np.ones(a.nnz, np.float32))
        self._counts = np.ones(a.shape[0], np.float32)
        for _ in range(hops):
            self._counts = np.minimum(1 + pattern @ comm.all_gather(self._counts), a.shape[1])

    def blocks(self, rows: np.ndarray) -> list[np.ndarray]:
        """Cut `rows` into runs whose powers are small. A row has no more entries than walks.

        Empty runs follow until all ranks have equally many.
        """
        size = max(_BLOCK_ENTRIES, 2 * self._a.shape[1])
        block_of_row = np.cumsum(self._counts[rows], dtype=np.int64) // size
        blocks = np.split(rows, np.flatnonzero(np.diff(block_of_row)) + 1)
        return blocks + [rows[:0]] * (self._comm.all_max(len(blocks)) - len(blocks))

    def rows(self, rows: np.ndarray, cumulative: bool) -> Iterator[tuple[np.ndarray, sp.csr_array]]:
        """Yield runs of them with their part of G."""
        for block in self.blocks(rows):
            powers = _powers(self._a, block, self._hops, self._comm.matmul)
            yield block, reduce(lambda g, power: g + power if cumulative else power, powers)


def _powers(
    a: sp.csr_array, rows: np.ndarray, hops: int, multiply: Callable[..., sp.csr_array]
) -> Iterator[sp.csr_array]:
    """Yield these rows of A, A^2, ..., A^hops."""
    return accumulate([a] * (hops - 1), multiply, initial=a[rows])


def reaches(a: sp.csr_array, hops: int, comm: Communicator) -> np.ndarray:
    """Estimate the mean number of entries in a row of each of A, ..., A^hops, over all ranks."""
    count, n = a.shape
    sample = np.random.default_rng(0).choice(n, min(n, _SAMPLES), replace=False)
    blocks = Walks(a, hops, comm).blocks(comm.local_rows(sample, count))
    counts = [[power.nnz for power in _powers(a, rows, hops, comm.matmul)] for rows in blocks]
    return comm.all_reduce(np.sum(counts, axis=0)) / len(sample)


def influence(
    a: sp.csr_array,
    hops: int,
    cumulative: bool,
    most: int,
    comm: Communicator,
    known: np.ndarray | None = None,
) -> sp.csr_array | None:
    """Return a rank's rows of G, or None as soon as any rank has more than its `most` entries.

    If its columns turn out to be the `known` ones, it takes those and never holds a copy.
    """
    n, end = a.shape[0], 0
    offsets = np.zeros(n + 1, np.int32)
    columns, values = np.empty(most, np.int32), np.empty(most, a.dtype)  # untouched pages are free
    walks = Walks(reweighted(a, a.data.astype(np.float64)), hops, comm)
    for rows, g in walks.rows(np.arange(n), cumulative):
        start, end = end, end + g.nnz
        if comm.all_max(end - most) > 0:
            return None
        if known is not None and not np.array_equal(known[start:end], g.indices):
            columns[:start], known = known[:start], None
        if known is None:
            columns[start:end] = g.indices
        values[start:end], offsets[rows + 1] = g.data, start + g.indptr[1:]
        del g  # before the next block is made
    for array in (columns, values):
        array.resize(end, refcheck=False)
    return sp.csr_array((values, columns if known is None else known[:end], offsets), a.shape)


def proximity(a: sp.csr_array) -> sp.csr_array:
    """Return (A + A^2) / 2 at the places of A's own entries."""
    blocks = (a[rows] for rows in Walks(a, 2, SINGLE_PROCESS).blocks(np.arange(a.shape[0])))
    halves = sp.vstack([block + (block @ a) * block.sign() for block in blocks], format="csr")
    return sp.csr_array(halves / 2).sorted_indices()


def diagonal(a: sp.csr_array, hops: int, cumulative: bool, rows: slice = slice(None)) -> np.ndarray:
    """Return these rows of that of G: the weight of the walks that end where they began.

    Two hops through a hub join all pairs of its neighbors, so walks by one are counted apart.
    """
    a = a.astype(np.float64)
    links = np.diff(a.indptr) + np.bincount(a.indices, minlength=a.shape[0])
    is_hub = (links > 4 * a.nnz**0.5) & (hops > 2)
    keep = sp.diags_array(~is_hub * 1.0)
    others = sp.csr_array(keep @ a @ keep)
    lengths = range(1 if cumulative else hops, hops + 1)
    total = _closed_walks(others, lengths, np.arange(a.shape[0])[rows])
    for hub in np.flatnonzero(is_hub).tolist():
        total += _closed_walks_by(hub, a, is_hub, lengths)
    return total[rows]


def _closed_walks(a: sp.csr_array, lengths: range, nodes: np.ndarray) -> np.ndarray:
    """Meet in the middle: half of a walk leads out along A, and the rest back along A'."""
    n, half, a_t = a.shape[0], (lengths[-1] + 1) // 2, a.T.tocsr()
    total = a.diagonal() if 1 in lengths else np.zeros(n)
    for rows in Walks(a + a_t, half, SINGLE_PROCESS).blocks(nodes):
        out = [*_powers(a, rows, half, matmul)]
        back = [*_powers(a_t, rows, lengths[-1] // 2, matmul)]
        for length in lengths:
            if length > 1:
                total[rows] += (out[(length - 1) // 2] * back[length // 2 - 1]).sum(axis=1)
    return total


def _closed_walks_by(hub: int, a: sp.csr_array, is_hub: np.ndarray, lengths: range) -> np.ndarray:
    """Those whose first hub is this one: so many steps to get there, and any way back."""
    start = (np.arange(a.shape[0]) == hub) * 1.0
    there, back = [start], [start]
    for _ in range(lengths[-1]):
        there.append(a @ there[-1] * ~is_hub)
        back.append(back[-1] @ a)
    walks = (there[steps] * back[length - steps] for length in lengths for steps in range(length))
    return sum(walks, np.zeros_like(start))
