"""Cuts a graph into batches that carry links, afresh for each epoch.

A batch is a graph of its own, shared among the ranks as its nodes are. So a seed gives the same
batches to any number of ranks, as long as each has a node in each.
"""

import math
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
from scipy.sparse.csgraph import connected_components
from torch import Tensor

from dcpfast.core.adjacency import Adjacency
from dcpfast.core.csr import Subgraphs, by_entry
from dcpfast.core.graph import Attributes, Graph
from dcpfast.core.mapped import is_mapped, joined, joined_on_disk, row_blocks, row_run
from dcpfast.core.powers import Walks
from dcpfast.core.sparse import SparseMatrix, balanced

_FETCHED_VALUES = 2**24  # of neighbors' attributes, at a time
_NOISY_NODES = 2048  # a batch whose gradient has about as much noise as signal


class _Batches:
    def __init__(self, graph: Graph, size: int) -> None:
        self._graph, self._links, self._comm = graph, graph.links, graph.comm
        self._n_nodes, self._span = self._links.shape[1], graph.comm.local_slice(graph.n_nodes)
        self._count = -(-self._n_nodes // size)
        self._subgraphs = Subgraphs(self._n_nodes)
        self._firsts = graph.comm.for_rows(1).all_gather(np.array([self._span.start]))

    def _on_every_rank(self, nodes: np.ndarray) -> np.ndarray:
        """Sort the nodes. A rank that holds none of them adds its first, so as to take part."""
        owners = self._firsts.searchsorted(nodes, side="right") - 1
        return np.union1d(nodes, self._firsts[np.bincount(owners, None, len(self._firsts)) == 0])

    def _held(self, nodes: np.ndarray) -> np.ndarray:
        return self._comm.local_rows(nodes, self._graph.n_nodes)

    def _batch(self, rows: np.ndarray, links: Any, loops: np.ndarray | None = None) -> Graph:
        graph = self._graph
        batch = Graph(graph.attributes[rows], links, graph.device, self._comm, loops)
        batch.rows = torch.from_numpy(rows + self._span.start).to(graph.device)
        return batch

    @property
    def pace(self) -> float:
        """A factor for the learning rate, so that an epoch trains as much as a whole step does.

        Adam moves the weights about as far in every step, less what the gradient's noise takes.
        """
        noise = _NOISY_NODES / self._n_nodes
        return math.sqrt((1 + noise * self._count) / (1 + noise)) / self._count


class _BatchOps:
    """The ops of a whole graph, of which a subclass changes one."""

    def __init__(self, ops: Any) -> None:
        self._ops = ops

    def __getattr__(self, name: str) -> Any:
        return getattr(self._ops, name)


class Neighborhoods(_Batches):
    """Each node draws one of its links, and the trees that those form are dealt out whole.

    So an epoch visits each node once, with a neighbor that stands for all of its neighbors. A batch
    keeps every link among its nodes. To bring all neighbors along would take nearly the whole
    graph, wherever a few links are random. A first graph layer still sees all of them: their mean
    attributes are constant, so each node brings those.
    """

    def __init__(self, graph: Graph, size: int) -> None:
        super().__init__(graph, size)
        self._averages: dict[str, Callable[[np.ndarray], Attributes]] = {}

    def epoch(self, rng: np.random.Generator) -> Iterator[Graph]:
        n = self._n_nodes
        partners = self._comm.all_gather(self._drawn(rng.random(n)[self._span]))
        forest = sp.csr_array((np.ones(n), partners, np.arange(n + 1)), (n, n))
        n_trees, trees = connected_components(forest, directed=False)
        order = rng.permutation(n_trees)[trees].argsort(kind="stable")
        del forest, trees
        for members in np.array_split(order, self._count):
            nodes = self._on_every_rank(np.r_[members, partners[members]])  # where a tree is cut
            rows = self._held(nodes)
            whole = self._links[rows]
            links = self._subgraphs.columns(whole, nodes)
            # A self-loop shrinks as the links do, so a node keeps its own share of its row.
            kept, degrees = links.sum(axis=1), whole.sum(axis=1)
            loops = np.divide(kept, degrees, out=np.ones(len(rows)), where=kept > 0)
            batch = self._batch(rows, links, loops)
            batch.averages = partial(self._averaged, rows)
            yield batch

    def ops(self, ops: Any) -> Any:
        return _WithDensity(ops, self._n_nodes)

    def _averaged(self, rows: np.ndarray, kind: str) -> Attributes:
        if kind not in self._averages:
            self._averages[kind] = _averages(self._graph, kind)
        return self._averages[kind](rows)

    def _drawn(self, draws: np.ndarray) -> np.ndarray:
        """Return a neighbor for each node, by the links' weights. One without links gets itself."""
        partners = np.arange(self._span.start, self._span.stop)
        for rows in row_blocks(self._links):
            block = row_run(self._links, rows)
            linked = np.flatnonzero(np.diff(block.indptr))
            # Each row's weights add up to 1, so that no row is lost to the rounding of another.
            ends = np.cumsum(block.data / by_entry(block, block.sum(axis=1)))
            at = ends.searchsorted(np.arange(len(linked)) + draws[rows][linked])
            at = at.clip(block.indptr[linked], block.indptr[linked + 1] - 1)
            partners[rows][linked] = block.indices[at]
        return partners


class _WithDensity(_BatchOps):
    """A normalized row sums to 1 over a batch's columns too. As a target, it is scaled back."""

    def __init__(self, ops: Any, n_nodes: int) -> None:
        super().__init__(ops)
        self._n_nodes = n_nodes

    def adjacency_mse(self, z: Tensor, adj: SparseMatrix, link: str = "identity") -> Tensor:
        c = adj.shape[1] / self._n_nodes if link == "identity" else 1
        return c**2 * self._ops.adjacency_mse(z / math.sqrt(c), adj, link)  # |Z Z' - c A|^2


def _averages(graph: Graph, kind: str) -> Callable[[np.ndarray], Attributes]:
    """Return what gives rows of A X. A sparse X would fill up, so only a dense product is kept."""
    a, x, comm = graph.normalized(kind).to_scipy(), graph.attributes, graph.comm
    if not isinstance(x, np.ndarray):
        return lambda rows: comm.matmul(a[rows], x)
    count = comm.all_max(1 + a.nnz * x.shape[1] // _FETCHED_VALUES)
    blocks = (comm.matmul(a[rows], x) for rows in np.array_split(np.arange(len(x)), count))
    return (joined_on_disk if is_mapped(x) else joined)(blocks, x.dtype, x.shape).__getitem__


class Uniform(_Batches):
    """SCGC's published form: random nodes, with their rows and columns of the whole graph's G."""

    _walks: Walks | None = None

    def epoch(self, rng: np.random.Generator) -> Iterator[Graph]:
        for members in np.array_split(rng.permutation(self._n_nodes), self._count):
            self._nodes = self._on_every_rank(members)
            rows = self._held(self._nodes)
            yield self._batch(rows, sp.csr_array((len(rows), len(self._nodes))))

    def ops(self, ops: Any) -> Any:
        return _WithInfluence(ops, self)

    def influence(self, hops: int, cumulative: bool) -> SparseMatrix:
        """That of the latest batch."""
        graph, nodes = self._graph, self._nodes
        if self._walks is None:
            adj = graph.normalized("row")
            self._walks = Walks(adj.to_scipy(), hops, cumulative, self._comm)
            self._degrees = adj._balance
        assert self._degrees is not None
        rows = self._held(nodes)
        parts = [self._subgraphs.columns(g, nodes) for _, g in self._walks.rows(rows)]
        g, places = sp.vstack(parts, format="csr"), nodes.searchsorted(rows + self._span.start)
        block = Adjacency.of(g, graph.device)
        return balanced(block, places, self._degrees[nodes], block.weights.dtype)


class _WithInfluence(_BatchOps):
    def __init__(self, ops: Any, batches: Uniform) -> None:
        super().__init__(ops)
        self._batches = batches

    def neighbor_contrast(
        self, z: Tensor, _: SparseMatrix, tau: float, hops: int, cumulative: bool
    ) -> Tensor:
        return self._ops.neighbor_contrast(z, self._batches.influence(hops, cumulative), tau)


SAMPLINGS: dict[str, type[Neighborhoods | Uniform]] = {
    "neighbors": Neighborhoods,
    "uniform": Uniform,
}
