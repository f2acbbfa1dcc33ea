"""A data set as methods see it."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, TypeAlias, TypeVar

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import HOST, block_size, to_device, with_index
from dcpfast.core.mapped import release, row_blocks, slices
from dcpfast.core.sparse import (
    SparseMatrix,
    dense_rows,
    from_checked,
    normalized_links,
    symmetric,
    to_dense,
)
from dcpfast.core.workspace import ALIGNMENT

Attributes: TypeAlias = np.ndarray | sp.csr_array
_Form = TypeVar("_Form")
_BLOCK = 2**23  # values of a layer that a streamed pass holds


class Graph:
    """Checked attributes and links. Each form of them is built on first use, and kept.

    Args:
        attributes: (N, F). Their dtype is the one that training runs in.
        links: (N, N) symmetric weights with an empty diagonal, or None for no links.
        comm: With several ranks, the attributes and the links are this one's rows.
        loops: The weights of the self-loops that normalizing adds, if they are not 1.
    """

    def __init__(
        self,
        attributes: Attributes | Tensor,
        links: sp.csr_array | Adjacency | None = None,
        device: torch.device | str = "cpu",
        comm: Communicator = SINGLE_PROCESS,
        loops: np.ndarray | None = None,
    ) -> None:
        self.attributes, self.device = attributes, with_index(device)
        self._links = Adjacency.of(links) if sp.issparse(links) else links
        self.n_nodes: int = attributes.shape[0]
        self.n_attributes: int = attributes.shape[1]
        self.comm = comm = comm.for_rows(self.n_nodes)
        self._loops, self.is_streaming = loops, False
        self.rows: Tensor | None = None  # each node's place in the whole graph, if this is a part
        self.weight = self.n_nodes / comm.total_rows(
            self.n_nodes
        )  # of its terms, among the ranks' own
        if comm.size > 1:
            own = comm.local_slice(self.n_nodes)
            self.rows = torch.arange(own.start, own.stop, device=self.device)
        self.first_inputs: dict[tuple[SparseMatrix | None, torch.dtype], Tensor] = {}  # nn/inputs
        # In a batch: "row" or "symmetric" -> its rows of A X, for that form of the whole graph's A.
        self.averages: Callable[[str], Attributes] | None = None
        self._forms: dict[Callable[[Graph], Any], Any] = {}

    def form(self, make: Callable[[Graph], _Form]) -> _Form:
        """One that only some layer needs."""
        if make not in self._forms:
            self._forms[make] = make(self)
        return self._forms[make]

    @contextmanager
    def streaming(self) -> Iterator[None]:
        """In this block, encoders take some rows at a time, and return the codes of all ranks."""
        self.is_streaming = True
        try:
            with torch.no_grad():
                yield
        finally:
            self.is_streaming = False

    def is_one_block(self, width: int) -> bool:
        return self.comm.size == 1 and self.n_nodes <= self._block_rows(width)

    def by_blocks(
        self, encode: Callable[[Graph], Tensor], width: int, device: torch.device | None = None
    ) -> Tensor:
        """Encode this rank's nodes without their links, through layers up to `width` wide."""
        out = None
        for rows in slices(self.n_nodes, self._block_rows(width)):
            codes = encode(Graph(self.attributes[rows], None, device or self.device))
            if out is None:
                out = codes.new_empty(self.n_nodes, codes.shape[1], device=self.device)
            out[rows] = codes
            release(self.attributes)
        assert out is not None
        return out

    def _block_rows(self, width: int) -> int:
        is_sparse = sp.issparse(self.attributes)
        return 1 + block_size(self.device, _BLOCK) // (
            width if is_sparse else max(width, self.n_attributes)
        )

    def averaged(self, adj: SparseMatrix) -> Tensor | SparseMatrix:
        """What a batch takes for `adj` X, where `adj` is one of its normalized forms."""
        assert self.averages is not None
        kind = "row" if adj is vars(self).get("row_normalized") else "symmetric"
        return Graph(self.averages(kind), None, self.device).x

    def with_attributes(
        self, attributes: Attributes | Tensor, device: torch.device | None = None
    ) -> Graph:
        """The same nodes and links. On the same device, their normalized form is shared."""
        graph = Graph(attributes, self._links, device or self.device, self.comm)
        if graph.device == self.device:
            graph.row_normalized = self.row_normalized
        return graph

    def batch(self, rows: Tensor) -> Graph:
        """This rank's part of these nodes, without their links, picked on the host."""
        if self.comm.size == 1:
            return self._batch_of(self.attributes[rows.numpy()], rows.to(self.device))
        assert self.rows is not None
        own = self.comm.local_rows(rows.numpy(), self.n_nodes)
        taken = own if len(own) else np.zeros(1, np.int64)  # kernels need a row; it has no weight
        batch = self._batch_of(self.attributes[taken], self.rows[taken])
        batch.weight = len(own) / len(rows)
        return batch

    def gathered(self, rows: Tensor) -> Graph:
        """The same, picked on the device. They are made dense, so that all sizes are known."""
        if isinstance(self.x, Tensor):
            return self._batch_of(self.x[rows], rows)
        return self._batch_of(dense_rows(self.x, rows, self._longest_row, self.dtype), rows)

    def _batch_of(self, attributes: Attributes | Tensor, rows: Tensor) -> Graph:
        batch = Graph(attributes, None, self.device)
        batch.rows = rows
        return batch

    @cached_property
    def x(self) -> Tensor | SparseMatrix:
        if isinstance(self.attributes, Tensor):
            return self.attributes.to(self.device)
        if sp.issparse(self.attributes):
            return from_checked(self.attributes).to(self.device)
        # How a matrix product rounds can depend on the alignment of its buffers.
        if self.attributes.flags.carray and not self.attributes.ctypes.data % ALIGNMENT:
            x = torch.from_numpy(self.attributes)
            # A batch goes through page-locked memory, which a GPU reads directly.
            is_pinned = self.device.type == "cuda" and self.rows is not None and self.comm.size == 1
            return (x.pin_memory() if is_pinned else x).to(self.device, non_blocking=is_pinned)
        x = torch.empty(self.attributes.shape, dtype=self.dtype, device=self.device)
        for rows in row_blocks(self.attributes):
            x[rows] = torch.tensor(self.attributes[rows])
        return x

    @cached_property
    def dense_x(self) -> Tensor:
        if isinstance(self.x, Tensor):
            return self.x
        return to_dense(self.x, self.dtype)

    @cached_property
    def column_sums(self) -> Tensor:
        """Those of sparse attributes."""
        rows = sp.csr_array(self.attributes)
        sums = np.bincount(rows.indices, rows.data, minlength=self.n_attributes)
        return torch.from_numpy(sums).to(self.device, self.dtype)

    @cached_property
    def squared_norm(self) -> float:
        """That of sparse attributes."""
        return float(np.square(sp.csr_array(self.attributes).data, dtype=np.float64).sum())

    @cached_property
    def row_normalized(self) -> SparseMatrix:
        return self.normalized("row", self.device)

    @cached_property
    def symmetric_normalized(self) -> SparseMatrix:
        return self.normalized("symmetric", self.device)

    def normalized(self, kind: str, device: torch.device = HOST) -> SparseMatrix:
        """Made anew."""
        loops = to_device(np.ones(self.n_nodes) if self._loops is None else self._loops, device)
        return normalized_links(self.adjacency.to(device), loops, kind, self._link_dtype, self.comm)

    @cached_property
    def binary(self) -> SparseMatrix:
        links = self.adjacency
        return symmetric(links.reweighted(links.weights.sign()), self._link_dtype).to(self.device)

    @cached_property
    def looped(self) -> SparseMatrix:
        """1 on the links and on the diagonal."""
        return from_checked(self.links.sign() + sp.eye_array(self.n_nodes)).to(self.device)

    @property
    def dtype(self) -> torch.dtype:
        return getattr(torch, str(self.attributes.dtype).removeprefix("torch."))

    @property
    def adjacency(self) -> Adjacency:
        """The links, on the device that they came on."""
        return self._links or Adjacency.of(sp.csr_array((self.n_nodes, self.n_nodes)))

    @property
    def links(self) -> sp.csr_array:
        return self.adjacency.to_scipy()

    @property
    def _link_dtype(self) -> torch.dtype:
        return torch.float64 if self.dtype == torch.float64 else torch.float32

    @cached_property
    def _longest_row(self) -> int:
        return int(np.diff(sp.csr_array(self.attributes).indptr).max())
