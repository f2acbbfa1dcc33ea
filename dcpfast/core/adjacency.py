"""Undirected links as tensors, so that passes over them run on any device."""

from __future__ import annotations

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import HOST, block_size, to_device, to_host

MOST_ENTRIES = 2**22  # in a block. A pass holds up to 48 bytes for each


class Adjacency(NamedTuple):
    """A symmetric matrix in CSR form, or the run of its rows that this rank of `comm` holds.

    No pass uses atomics on floats, so a GPU repeats its results.
    """

    offsets: Tensor
    columns: Tensor
    weights: Tensor
    n_nodes: int
    comm: Communicator

    @staticmethod
    def of(links: sp.csr_array, comm: Communicator, device: torch.device = HOST) -> Adjacency:
        """On the host it shares the matrix's memory."""
        parts = links.indptr, links.indices, links.data
        offsets, columns, weights = (to_device(part, device) for part in parts)
        if not columns.is_cpu:
            offsets, columns = offsets.long(), columns.int()
        return Adjacency(offsets, columns, weights, links.shape[1], comm)

    def to_scipy(self) -> sp.csr_array:
        offsets = self.offsets.to(self.columns.dtype if self.nnz < 2**31 else torch.int64)
        parts = tuple(map(to_host, (self.weights, self.columns, offsets)))
        return sp.csr_array(parts, (self.n_rows, self.n_nodes))

    def to(self, device: torch.device) -> Adjacency:
        offsets, columns, weights = (part.to(device) for part in self[:3])
        return Adjacency(offsets, columns, weights, self.n_nodes, self.comm)

    @property
    def n_rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def nnz(self) -> int:
        return len(self.columns)

    @property
    def device(self) -> torch.device:
        return self.columns.device

    def own_rows(self) -> slice:
        """The place of this rank's rows among all."""
        return self.comm.local_slice(self.n_rows)

    def n_entries(self) -> int:
        """Those of all ranks: two for each link."""
        return self.comm.all_reduce(self.nnz)

    def total(self, values: Tensor) -> float:
        """Add up values over all ranks."""
        return self.comm.all_reduce(float(values.sum()))

    def reweighted(self, weights: Tensor) -> Adjacency:
        return self._replace(weights=weights)

    def is_unweighted(self) -> bool:
        return not self.comm.all_reduce(int((self.weights != 1).any()))

    def heaviest(self) -> float:
        return self.comm.all_max(float(self.weights.max()) if self.nnz else 0.0)

    def by_entry(self, of_rows: Tensor) -> Tensor:
        """Repeat each row's value for each of its entries."""
        return of_rows.repeat_interleave(self.offsets.diff(), output_size=self.nnz)

    def by_column(self, of_nodes: Tensor) -> Tensor:
        """Pick the value of each entry's other end."""
        return of_nodes.index_select(0, self.columns)

    def row_sums(self, values: Tensor) -> Tensor:
        """Add up a value for each entry."""
        if not self.nnz:
            return values.new_zeros(self.n_rows)
        return torch.segment_reduce(values, "sum", offsets=self.offsets, unsafe=True)

    def blocks(self, least: int = 0) -> Iterator[tuple[slice, slice, Adjacency]]:
        """Yield runs of rows: their place, that of their entries, and a view of them."""
        size = min(max(block_size(self.device), least), MOST_ENTRIES)
        if self.nnz <= size:
            yield slice(0, self.n_rows), slice(0, self.nnz), self
            return
        marks = torch.arange(size, self.nnz, size, dtype=self.offsets.dtype, device=self.device)
        cuts = sorted({0, *torch.searchsorted(self.offsets, marks).tolist(), self.n_rows})
        starts = pairwise(self.offsets[cuts].tolist())
        for (first, end), (start, stop) in zip(pairwise(cuts), starts, strict=True):
            at, offsets = slice(start, stop), self.offsets[first : end + 1] - start
            block = Adjacency(offsets, self.columns[at], self.weights[at], self.n_nodes, self.comm)
            yield slice(first, end), at, block

    def filtered(self, kept: Tensor) -> Adjacency:
        """Keep the entries that a mask marks."""
        return self._entries(kept.nonzero()[:, 0])

    def sampled(self, most: int, rng: np.random.Generator) -> Adjacency:
        """Keep about so many of all ranks' entries, or all. The result is not symmetric."""
        if (run := -(-(total := self.n_entries()) // most)) <= 1:
            return self
        at = np.arange(0, total, run)
        at = self.comm.local_rows(at + rng.integers(run, size=len(at)), self.nnz)
        return self._entries(to_device(at, self.device))

    def _entries(self, at: Tensor) -> Adjacency:
        offsets = torch.searchsorted(at, self.offsets.long())
        return Adjacency(offsets, self.columns[at], self.weights[at], self.n_nodes, self.comm)

    def subgraph(self, rows: np.ndarray, nodes: np.ndarray) -> Adjacency:
        """`links[rows][:, nodes]`."""
        picked, device = to_device(rows, self.device), self.device
        starts = self.offsets[picked].long()
        lengths = self.offsets[picked + 1] - starts
        offsets = torch.cat([starts.new_zeros(1), lengths.cumsum(dim=0)])
        at = (starts - offsets[:-1]).repeat_interleave(lengths)
        at += torch.arange(len(at), device=device)
        places = torch.full((self.n_nodes,), -1, dtype=torch.int32, device=device)
        places[to_device(nodes, device)] = torch.arange(len(nodes), device=device).int()
        columns = places[self.columns[at]]
        links = Adjacency(offsets, columns, self.weights[at], len(nodes), self.comm)
        return links.filtered(columns >= 0)

    def looped(self, nodes: Tensor, loops: Tensor) -> Adjacency:
        """Add self-loops of these weights to the rows, which are `nodes`. Sorted rows stay so."""
        offsets = self.offsets + torch.arange(self.n_rows + 1, device=self.device)
        is_before = self.columns < self.by_entry(nodes.to(self.columns.dtype))
        own_places = offsets[:-1] + self.row_sums(is_before.double()).long()
        places = torch.ones(self.nnz + self.n_rows, dtype=torch.bool, device=self.device)
        places[own_places] = False

        def merged(of_links: Tensor, of_loops: Tensor) -> Tensor:
            values = of_links.new_empty(len(places)).masked_scatter_(places, of_links)
            return values.index_copy_(0, own_places, of_loops.to(values.dtype))

        columns, weights = merged(self.columns, nodes), merged(self.weights, loops)
        return Adjacency(offsets, columns, weights, self.n_nodes, self.comm)

    def cluster_weights(self, clusters: np.ndarray) -> np.ndarray:
        """Return the (2, K) shares of the weight that start in each cluster, and that stay in it.

        `clusters` are those of all nodes. Without links, the shares are zero.
        """
        k, heaviest = int(clusters.max()) + 1, self.heaviest()
        # In a narrow type, more of them are in the cache.
        every = to_device(clusters.astype(np.min_scalar_type(-k)), self.device)
        own, by_row = every[self.own_rows()], self.weights.new_empty(2, self.n_rows)
        for rows, _, block in self.blocks():
            weights = block.weights / heaviest
            by_row[0, rows] = block.row_sums(weights)
            weights *= block.by_entry(own[rows]) == block.by_column(every)
            by_row[1, rows] = block.row_sums(weights)
        order, sizes = own.argsort(stable=True), own.bincount(minlength=k)
        totals = [torch.segment_reduce(row[order], "sum", lengths=sizes) for row in by_row]
        sums = self.comm.all_reduce(to_host(torch.stack(totals)))
        return sums / (sums[0].sum() or 1)
