"""Loaders: each hands the steps of an epoch their batches.

A batch with links is a graph of its own, shared among the ranks as its nodes are. So a seed gives
the same batches to any number of ranks, as long as each has a node in each.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from dcpfast.core import devices
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.csr import Subgraphs, by_entry
from dcpfast.core.graph import Attributes, Graph
from dcpfast.core.mapped import is_mapped, joined, joined_on_disk, row_blocks, row_run
from dcpfast.core.powers import Walks
from dcpfast.core.sparse import SparseMatrix, balanced, dense_rows
from dcpfast.nn import Batch

_FETCHED_VALUES = 2**24  # of neighbors' attributes, at a time
_NOISY_NODES = 2048  # a batch whose gradient has about as much noise as signal

Step = Callable[..., Tensor]  # the inputs of `Loader.batch` -> the losses


class Loader:
    """An epoch is one step on the whole graph."""

    rate_factor = 1.0  # for the learning rate
    whole_steps = 1  # the steps at the full rate that an epoch amounts to

    def __init__(self, whole: Batch) -> None:
        self.whole, self._comm = whole, whole.graph.links.comm
        # Whether the attributes stay on a GPU and steps have few shapes, as a CUDA graph needs.
        self.is_static = devices.is_gpu(whole.device) and self._comm.size == 1

    def epoch(self, step: Step, rng: np.random.Generator) -> Tensor:
        """Take the steps, and return their mean losses."""
        return step()

    def batch(self, *inputs: Any) -> Batch:
        """Called inside the step, so that a CUDA graph captures it."""
        return inputs[0] if inputs else self.whole


class RowLoader(Loader):
    """Random nodes without their links. With `on_host`, the device gets one batch at a time."""

    def __init__(self, whole: Batch, size: int, on_host: bool) -> None:
        super().__init__(whole)
        self._size, self.is_static = int(size), self.is_static and not on_host
        self.whole_steps = -(-whole.graph.links.n_nodes // self._size)

    def epoch(self, step: Step, rng: np.random.Generator) -> Tensor:
        order = torch.from_numpy(rng.permutation(self.whole.graph.links.n_nodes))
        order = order.to(self.whole.device, non_blocking=True) if self.is_static else order
        shares = [step(rows) * (len(rows) / len(order)) for rows in order.split(self._size)]
        return torch.stack(shares).sum(dim=0)

    def batch(self, *inputs: Any) -> Batch:
        (nodes,), whole = inputs, self.whole
        if self.is_static:
            return Batch(Graph.unlinked(self._on_device(nodes)), whole.device, whole.backend, nodes)
        own = whole.comm.local_rows(nodes.numpy(), whole.n_nodes)
        rows = own if len(own) else np.zeros(1, np.int64)  # kernels need a row; it has no share
        graph = Graph.unlinked(whole.graph.attributes[rows])
        batch = Batch(graph, whole.device, whole.backend, devices.to_device(rows, whole.device))
        batch.share = len(own) / len(nodes)
        return batch

    def _on_device(self, rows: Tensor) -> Tensor:
        """Sparse rows are made dense, so that all sizes are known."""
        if isinstance(x := self.whole.x, Tensor):
            return x[rows]
        return dense_rows(x, rows, self._longest_row, self.whole.graph.dtype)

    @cached_property
    def _longest_row(self) -> int:
        return int(np.diff(sp.csr_array(self.whole.graph.attributes).indptr).max())


class _LinkedLoader(Loader, ABC):
    def __init__(self, whole: Batch, size: int) -> None:
        super().__init__(whole)
        self._links, self._own = whole.graph.links.to_scipy(), whole.graph.links.own_rows()
        self._n_nodes, self.is_static = self._links.shape[1], False
        self._count = -(-self._n_nodes // int(size))
        self._subgraphs = Subgraphs(self._n_nodes)
        self._firsts = self._comm.all_gather(np.array([self._own.start]))
        # Adam moves the weights about as far in every step. So that an epoch of many steps trains
        # as much as one whole step, the rate shrinks with their number, but less for noisy ones.
        noise = _NOISY_NODES / self._n_nodes
        self.rate_factor = math.sqrt((1 + noise * self._count) / (1 + noise)) / self._count

    def epoch(self, step: Step, rng: np.random.Generator) -> Tensor:
        return torch.stack([step(batch) for batch in self.batches(rng)]).mean(dim=0)

    @abstractmethod
    def batches(self, rng: np.random.Generator) -> Iterator[Batch]: ...

    def _on_every_rank(self, nodes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the sorted nodes, and this rank's rows. A rank with none adds its first node."""
        owners = self._firsts.searchsorted(nodes, side="right") - 1
        nodes = np.union1d(nodes, self._firsts[np.bincount(owners, None, len(self._firsts)) == 0])
        return nodes, self.whole.comm.local_rows(nodes, self.whole.n_nodes)

    def _subgraph(self, rows: np.ndarray, links: sp.csr_array, loops: Any = None) -> "_Subgraph":
        whole = self.whole
        graph = Graph(whole.graph.attributes[rows], Adjacency.of(links, self._comm), loops)
        return _Subgraph(graph, whole.device, whole.backend, devices.to_device(rows, whole.device))


class _Subgraph(Batch):
    """Some nodes, with what its loader brings along of the whole graph."""

    means_of: Callable[[str], Attributes] | None = None  # a kind of normalized A -> rows of A X
    influence_of: Callable[[int, bool], SparseMatrix] | None = None

    def first_input(
        self, adj: SparseMatrix | None = None
    ) -> tuple[Tensor | SparseMatrix, SparseMatrix | None]:
        kinds = (k for k in ("row", "symmetric") if adj is vars(self).get(f"{k}_normalized"))
        if adj is None or self.means_of is None or not (kind := next(kinds, None)):
            return super().first_input(adj)
        return Batch(Graph.unlinked(self.means_of(kind)), self.device, self.backend).x, None

    def influence(self, hops: int, cumulative: bool) -> tuple[SparseMatrix, int]:
        if self.influence_of is None:
            return super().influence(hops, cumulative)
        return self.influence_of(hops, cumulative), 1


class NeighborLoader(_LinkedLoader):
    """Each node draws one of its links, and the trees that those form are dealt out whole.

    So an epoch visits each node once, with a neighbor that stands for all of its neighbors. A batch
    keeps every link among its nodes. To bring all neighbors along would take nearly the whole
    graph, wherever a few links are random. A first graph layer still sees all of them: their mean
    attributes are constant, so each node brings those.
    """

    def __init__(self, whole: Batch, size: int) -> None:
        super().__init__(whole, size)
        self._all_means: dict[str, Callable[[np.ndarray], Attributes]] = {}  # by kind

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        n = self._n_nodes
        partners = self._comm.all_gather(self._drawn(rng.random(n)[self._own]))
        forest = sp.csr_array((np.ones(n), partners, np.arange(n + 1)), (n, n))
        n_trees, trees = connected_components(forest, directed=False)
        order = rng.permutation(n_trees)[trees].argsort(kind="stable")
        del forest, trees
        for members in np.array_split(order, self._count):
            # The partners come along, since a tree may be cut.
            nodes, rows = self._on_every_rank(np.r_[members, partners[members]])
            all_links = self._links[rows]
            links = self._subgraphs.columns(all_links, nodes)
            # A self-loop shrinks as the links do, so a node keeps its own share of its row.
            kept, degrees = links.sum(axis=1), all_links.sum(axis=1)
            loops = np.divide(kept, degrees, out=np.ones(len(rows)), where=kept > 0)
            if self.whole.graph.loops is not None:
                loops *= self.whole.graph.loops[rows]
            batch = self._subgraph(rows, links, loops)
            batch.density, batch.means_of = len(nodes) / n, partial(self._means, rows)
            yield batch

    def _means(self, rows: np.ndarray, kind: str) -> Attributes:
        if kind not in self._all_means:
            self._all_means[kind] = _neighbor_means(self.whole.graph, kind)
        return self._all_means[kind](rows)

    def _drawn(self, draws: np.ndarray) -> np.ndarray:
        """Return a neighbor for each node, by the links' weights. One without links gets itself."""
        partners = np.arange(self._own.start, self._own.stop)
        for rows in row_blocks(self._links):
            block = row_run(self._links, rows)
            linked = np.flatnonzero(np.diff(block.indptr))
            # Each row's weights add up to 1, so that no row is lost to the rounding of another.
            ends = np.cumsum(block.data / by_entry(block, block.sum(axis=1)))
            at = ends.searchsorted(np.arange(len(linked)) + draws[rows][linked])
            at = at.clip(block.indptr[linked], block.indptr[linked + 1] - 1)
            partners[rows][linked] = block.indices[at]
        return partners


def _neighbor_means(graph: Graph, kind: str) -> Callable[[np.ndarray], Attributes]:
    """Return what gives rows of A X. A sparse X would fill up, so only a dense product is kept."""
    a, x, comm = graph.normalized(kind).to_scipy(), graph.attributes, graph.links.comm
    if not isinstance(x, np.ndarray):
        return lambda rows: comm.matmul(a[rows], x)
    count = comm.all_max(1 + a.nnz * x.shape[1] // _FETCHED_VALUES)
    blocks = (comm.matmul(a[rows], x) for rows in np.array_split(np.arange(len(x)), count))
    return (joined_on_disk if is_mapped(x) else joined)(blocks, x.dtype, x.shape).__getitem__


class UniformLoader(_LinkedLoader):
    """SCGC's published form: random nodes, with their rows and columns of the whole graph's G."""

    _walks: Walks | None = None

    def batches(self, rng: np.random.Generator) -> Iterator[Batch]:
        for members in np.array_split(rng.permutation(self._n_nodes), self._count):
            nodes, rows = self._on_every_rank(members)
            batch = self._subgraph(rows, sp.csr_array((len(rows), len(nodes))))
            batch.influence_of = partial(self._influence, nodes, rows)
            yield batch

    def _influence(
        self, nodes: np.ndarray, rows: np.ndarray, hops: int, cumulative: bool
    ) -> SparseMatrix:
        if self._walks is None:
            adj = self.whole.graph.normalized("row")
            self._walks, self._degrees = Walks(adj.to_scipy(), hops, self._comm), adj._balance
        assert self._degrees is not None
        parts = [self._subgraphs.columns(g, nodes) for _, g in self._walks.rows(rows, cumulative)]
        block = Adjacency.of(sp.vstack(parts, format="csr"), self._comm, self.whole.device)
        places = nodes.searchsorted(rows + self._own.start)
        return balanced(block, places, self._degrees[nodes], block.weights.dtype)


SAMPLINGS: dict[str, Callable[[Batch, int], Loader]] = {
    "neighbors": NeighborLoader,
    "uniform": UniformLoader,
}
