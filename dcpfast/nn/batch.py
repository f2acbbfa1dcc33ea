"""What a method computes on."""

from __future__ import annotations

from collections.abc import Callable, Hashable
from functools import cached_property
from typing import Any, TypeVar

import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.core import workspace
from dcpfast.core.devices import block_size, with_index
from dcpfast.core.graph import Graph
from dcpfast.core.mapped import release, row_blocks, slices
from dcpfast.core.sparse import SparseMatrix, from_checked, symmetric, to_dense
from dcpfast.nn.backends import ops_for

_T = TypeVar("_T")
_BLOCK = 2**21  # values of a layer that a pass without gradients holds


class Batch:
    """The whole graph or some of its nodes, as tensors on a device, with the ops that suit them.

    The trainer makes it. Each tensor is built on first use, and kept. A batch of some nodes has
    the links among those.

    Attributes:
        n_nodes: The number of its nodes, n.
        rows: (n,) where they lie among this rank's nodes, or None if it has all of them.
        ops: The functions of `dcpfast.ops`, on the backend of the fit.
        device: Where its tensors lie.
        density: The share of all nodes that its links have columns for.
    """

    density = 1.0

    def __init__(
        self, graph: Graph, device: torch.device | str, backend: str, rows: Tensor | None = None
    ) -> None:
        self.graph, self.device, self.backend, self.rows = graph, with_index(device), backend, rows
        self.n_nodes: int = graph.attributes.shape[0]
        self.comm = graph.links.comm.for_rows(self.n_nodes)
        self.ops = ops_for(backend, self.comm)
        self.share = self.n_nodes / graph.links.n_nodes  # this rank's, of a step's loss
        self._cache: dict[Hashable, Any] = {}

    def cached(self, key: Hashable, make: Callable[[], _T]) -> _T:
        """Return `make()`, which is called once for this batch and key."""
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    @cached_property
    def x(self) -> Tensor | SparseMatrix:
        """(n, F) the attributes, which are a SparseMatrix if the data's are sparse."""
        attributes = self.graph.attributes
        if isinstance(attributes, Tensor):
            return attributes.to(self.device)
        if sp.issparse(attributes):
            return from_checked(attributes).to(self.device)
        # How a matrix product rounds can depend on the alignment of its buffers.
        if attributes.flags.carray and not attributes.ctypes.data % workspace.ALIGNMENT:
            x = torch.from_numpy(attributes)
            # Some nodes go through page-locked memory, which a GPU reads directly.
            is_pinned = self.device.type == "cuda" and self.rows is not None
            return (x.pin_memory() if is_pinned else x).to(self.device, non_blocking=is_pinned)
        x = torch.empty(attributes.shape, dtype=self.graph.dtype, device=self.device)
        for rows in row_blocks(attributes):
            x[rows] = torch.tensor(attributes[rows])
        return x

    @cached_property
    def dense_x(self) -> Tensor:
        """(n, F) the attributes as a tensor, for the layers of `torch.nn`."""
        return self.x if isinstance(self.x, Tensor) else to_dense(self.x, self.graph.dtype)

    @cached_property
    def row_normalized(self) -> SparseMatrix:
        """(n, n) the links with self-loops, in rows that sum to 1."""
        return self.graph.normalized("row", self.device)

    @cached_property
    def symmetric_normalized(self) -> SparseMatrix:
        """(n, n) the links with self-loops, divided by the root of the degree at each end."""
        return self.graph.normalized("symmetric", self.device)

    @cached_property
    def binary(self) -> SparseMatrix:
        """(n, n) 1 on the links."""
        links = self.graph.links
        return symmetric(links.reweighted(links.weights.sign()), self.graph.dtype).to(self.device)

    @cached_property
    def looped(self) -> SparseMatrix:
        """(n, n) 1 on the links and on the diagonal."""
        ones = self.graph.links.to_scipy().sign() + sp.eye_array(self.n_nodes)
        return from_checked(ones).to(self.device)

    def influence(self, hops: int, cumulative: bool) -> tuple[SparseMatrix, int]:
        """Return the matrix and the hops with which the contrast finds each node's neighbors."""
        return self.row_normalized, hops

    def first_input(
        self, adj: SparseMatrix | None = None
    ) -> tuple[Tensor | SparseMatrix, SparseMatrix | None]:
        """Return X and `adj`, or their product and None: in A (X W) = (A X) W, A X is constant."""
        x, space = self.x, workspace.active()
        if space is None or isinstance(x, SparseMatrix):  # a sparse X would fill up
            return x, adj
        dtype = space.dense_dtype or x.dtype

        def product() -> Tensor:
            return (x if adj is None else self.ops.spmm(adj, x)).to(dtype)

        return self.cached((adj, dtype), product), None

    def goes_by_blocks(self, width: int) -> bool:
        """A pass without gradients needs no whole layer of this width, so it holds none."""
        is_large = self.comm.size > 1 or self.n_nodes > self._block_rows(width)
        return is_large and not torch.is_grad_enabled()

    def by_blocks(
        self, encode: Callable[[Batch], Tensor], width: int, device: torch.device | None = None
    ) -> Tensor:
        """Encode the nodes without their links, through layers up to `width` wide."""
        out, attributes = None, self.graph.attributes
        for rows in slices(self.n_nodes, self._block_rows(width)):
            block = Graph.unlinked(attributes[rows])
            codes = encode(Batch(block, device or self.device, self.backend))
            if out is None:
                out = codes.new_empty(self.n_nodes, codes.shape[1], device=self.device)
            out[rows] = codes
            release(attributes)
        assert out is not None
        return out

    def _block_rows(self, width: int) -> int:
        attributes = self.graph.attributes
        widest = width if sp.issparse(attributes) else max(width, attributes.shape[1])
        return 1 + block_size(self.device, _BLOCK) // widest
