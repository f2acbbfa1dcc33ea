"""The forms that the contrast's kernel takes of G = A^hops, or A + ... + A^hops."""

from functools import cached_property

import numpy as np
import scipy.sparse as sp
from torch import Tensor

from dcpfast.core import powers
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import to_device, to_host
from dcpfast.core.memory_estimate import LINK_BYTES, Footprint
from dcpfast.core.sparse import Csr

# A stored G may have this many entries for each of a rank's nodes, and in all. With its transpose,
# an entry takes 16 bytes in float32.
_ENTRIES_PER_NODE, _ENTRIES = 512, 2**27
_WALKED = 1100  # the values for each node in the panels of a GPU's walks


def influence_bytes(fit: Footprint, hops: int) -> float:
    """Estimate what the contrast holds for G in a step."""
    if hops == 1:
        return 0
    n, degree = fit.stepped * fit.n, fit.stepped * fit.entries / fit.n
    stored = n * min(n / fit.share, (1 + degree) ** min(int(hops), 16))
    if stored <= min(_ENTRIES_PER_NODE * n, _ENTRIES):
        return 16 * stored
    all_links = LINK_BYTES * fit.stepped * fit.entries * (fit.share < 1) / fit.share
    return all_links + 4 * _WALKED * n * fit.on_gpu


class Influence:
    """From a rank's rows of A and of its transpose. Each form is built on the host on first use."""

    def __init__(self, a: Csr, a_t: Csr, hops: int, cumulative: bool, comm: Communicator) -> None:
        count = len(a.offsets) - 1
        self._hops, self._cumulative, self._comm = hops, cumulative, comm
        self._own, self._nodes = comm.local_slice(count), comm.total_rows(count)
        self._device = a.values.device
        self._a = self._on_host(a)
        self._a_t = self._on_host(a_t) if comm.size > 1 else None
        self._budget = min(_ENTRIES_PER_NODE * count, _ENTRIES)
        self.links: float = comm.all_reduce(self._a.nnz) / self._nodes  # of a node
        self.reaches = powers.reaches(self._a, hops, comm)
        self.reach: float = self.reaches.max() if cumulative else self.reaches[-1]

    @cached_property
    def stored(self) -> tuple[Csr, Csr] | None:
        """This rank's rows of G and of its transpose, unless they are too large on any rank."""
        if self.reach * self._nodes > self._comm.all_reduce(self._budget):
            return None
        settings = self._hops, self._cumulative, self._budget, self._comm
        if (g := powers.influence(self._a, *settings)) is None:
            return None
        if self._a_t is None:
            return self._on_device(g, g.T.tocsr())
        g_t = powers.influence(self._a_t, *settings, known=g.indices)
        return None if g_t is None else self._on_device(g, g_t)

    @cached_property
    def all_links(self) -> tuple[Csr, Csr]:
        """All ranks' rows of A and of its transpose."""
        return self._on_device(self._whole, self._whole.T.tocsr())

    @cached_property
    def diagonal(self) -> Tensor:
        """This rank's part of G's."""
        diagonal = powers.diagonal(self._whole, self._hops, self._cumulative, self._own)
        return to_device(diagonal.astype(self._a.dtype), self._device)

    @cached_property
    def _whole(self) -> sp.csr_array:
        return self._comm.all_gather(self._a)

    def _on_host(self, rows: Csr) -> sp.csr_array:
        offsets, columns, values = (to_host(part.detach()) for part in rows)
        offsets = offsets.astype(np.int32 if len(values) < 2**31 else np.int64)  # a copy
        return sp.csr_array((values, columns, offsets), shape=(len(offsets) - 1, self._nodes))

    def _on_device(self, matrix: sp.csr_array, transpose: sp.csr_array) -> tuple[Csr, Csr]:
        """Where the two have the same columns, those are held once."""

        def moved(array: np.ndarray, dtype: type | None = None) -> Tensor:
            return to_device(np.asarray(array, dtype), self._device)

        columns = moved(matrix.indices, np.int32)
        is_same = np.array_equal(matrix.indices, transpose.indices)
        t_columns = columns if is_same else moved(transpose.indices, np.int32)
        return (
            Csr(moved(matrix.indptr, np.int64), columns, moved(matrix.data)),
            Csr(moved(transpose.indptr, np.int64), t_columns, moved(transpose.data)),
        )
