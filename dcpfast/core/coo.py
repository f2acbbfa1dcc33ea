"""Reads edge lists and torch's sparse tensors as checked entries, on their own device."""

import operator
from typing import NamedTuple

import torch
from torch import Tensor

from dcpfast.core.arrays import MAX_SIDE, check_sides

_IF_SPARSE = " (see SparseMatrix.from_torch)"


class Coo(NamedTuple):
    """Entry e holds values[e] at (rows[e], columns[e]). A place may repeat."""

    rows: Tensor  # int64
    columns: Tensor  # int64
    values: Tensor
    shape: tuple[int, int]

    @property
    def keys(self) -> Tensor:
        """Numbers for the places, which rise in CSR order."""
        return self.rows * self.shape[1] + self.columns

    def transposed(self) -> "Coo":
        return Coo(self.columns, self.rows, self.values, self.shape[::-1])

    def coalesced(self) -> "Coo":
        """Copy the entries in CSR order. Repeats add up, in the same order on every run."""
        keys, order = self.keys.sort(stable=True)
        keys, counts = keys.unique_consecutive(return_counts=True)
        values = self.values[order]
        if len(keys) < len(values):
            values = torch.segment_reduce(values.double(), "sum", lengths=counts).to(values.dtype)
        return Coo(keys // self.shape[1], keys % self.shape[1], values, self.shape)


def of_edges(edge_index: Tensor, edge_weight: Tensor | None, num_nodes: int | None) -> Coo:
    """An edge's target is its row, and its source is its column. The weights stay as they are."""
    check_dense("edge_index", edge_index, _IF_SPARSE)
    if edge_index.ndim != 2 or len(edge_index) != 2:
        raise ValueError(f"edge_index must have shape (2, E), got {tuple(edge_index.shape)}")
    if edge_index.is_floating_point() or edge_index.is_complex() or edge_index.dtype == torch.bool:
        raise TypeError(f"edge_index must hold integers, got {edge_index.dtype}")
    count, device = edge_index.shape[1], edge_index.device
    ends = torch.empty(2, count, dtype=torch.int64, device=device).copy_(edge_index)  # no subclass
    if num_nodes is None:
        num_nodes = max(int(ends.max()) + 1, 0) if count else 0
    n = _node_count(num_nodes)
    for end, nodes in zip(("source", "target"), ends, strict=True):
        if (at := _first((nodes < 0) | (nodes >= n))) is not None:
            raise ValueError(
                f"edge_index is out of range: edge {at} has the {end} {int(nodes[at])}, but nodes "
                f"are numbered from 0 and num_nodes is {n}"
            )
    if edge_weight is None:
        edge_weight = torch.ones(count, dtype=torch.float32, device=device)
    check_dense("edge_weight", edge_weight, _IF_SPARSE)
    if (edge_weight.shape, edge_weight.device) != ((count,), device):
        raise ValueError(
            f"edge_weight must have shape ({count},) and be on {device}, to match edge_index, got "
            f"{tuple(edge_weight.shape)} on {edge_weight.device}"
        )
    return Coo(ends[1], ends[0], edge_weight, (n, n))


def of_sparse(tensor: Tensor) -> Coo:
    """torch does not check the indices of a sparse tensor unless it is asked to."""
    layouts = torch.sparse_coo, torch.sparse_csr, torch.sparse_csc
    if not isinstance(tensor, Tensor) or tensor.layout not in layouts:
        got = f"layout {tensor.layout}" if isinstance(tensor, Tensor) else type(tensor).__name__
        raise TypeError(
            f"need a torch tensor in COO, CSR or CSC layout (see Tensor.to_sparse), got {got}"
        )
    check_sides(tuple(tensor.shape), "the sparse tensor")
    if tensor.dense_dim():
        raise ValueError("the sparse tensor must be sparse in both dimensions, but one is dense")
    height, width = tensor.shape
    if tensor.layout == torch.sparse_coo:
        (rows, columns), values = tensor._indices(), tensor._values()
    elif tensor.layout == torch.sparse_csr:
        columns, values = tensor.col_indices().long(), tensor.values()
        rows = _expanded(tensor.crow_indices(), height, columns, values)
    else:
        rows, values = tensor.row_indices().long(), tensor.values()
        columns = _expanded(tensor.ccol_indices(), width, rows, values)
    is_outside = (rows < 0) | (rows >= height) | (columns < 0) | (columns >= width)
    if (at := _first(is_outside)) is not None:
        raise ValueError(
            f"the sparse tensor has an index out of range: row {int(rows[at])}, column "
            f"{int(columns[at])}, in shape {(height, width)}"
        )
    return Coo(rows, columns, values, (height, width))


def checked(entries: Coo, name: str) -> Coo:
    """Coalesce them, with finite values in float32 or float64."""
    values = entries.values
    if values.is_complex():
        raise ValueError(f"{name} must hold real numbers, got {values.dtype}")
    is_narrow = values.is_floating_point() and values.dtype != torch.float64
    entries = entries._replace(values=values.float() if is_narrow else values.double()).coalesced()
    if (at := _first(~entries.values.isfinite())) is not None:
        raise ValueError(
            f"{name} must be finite, but gives {float(entries.values[at])} at row "
            f"{int(entries.rows[at])}, column {int(entries.columns[at])}"
        )
    return entries


def summed_at(places: Coo, edges: Coo) -> Tensor:
    """Add up the edges' weights at each of these places, which are in CSR order."""
    keys, wanted = places.keys, edges.keys
    at = torch.searchsorted(keys, wanted)
    found = torch.cat([keys, keys.new_full((1,), -1)])[at]
    if (edge := _first(found != wanted)) is not None:
        raise ValueError(
            f"the matrix has no entry for edge {edge}, from node {int(edges.columns[edge])} to "
            f"node {int(edges.rows[edge])}"
        )
    return edges.values.new_zeros(len(keys)).index_add(0, at, edges.values)


def check_dense(name: str, value: Tensor, hint: str = "") -> None:
    if not isinstance(value, Tensor):
        raise TypeError(f"{name} must be a torch.Tensor, got {type(value).__name__}")
    if value.layout != torch.strided:
        raise TypeError(f"{name} must be a dense tensor{hint}, got layout {value.layout}")


def _node_count(num_nodes: int) -> int:
    try:
        n = operator.index(num_nodes)
    except TypeError:
        raise TypeError(f"num_nodes must be a whole number, got {num_nodes!r}") from None
    if not 0 <= n <= MAX_SIDE:
        raise ValueError(f"the number of nodes must be from 0 to {MAX_SIDE:,}, got {n:,}")
    return n


def _expanded(offsets: Tensor, lines: int, indices: Tensor, values: Tensor) -> Tensor:
    """Return the row of each entry in CSR layout, or its column in CSC."""
    if (
        offsets.shape != (lines + 1,)
        or offsets[0] != 0
        or (offsets.diff() < 0).any()
        or not offsets[-1] == len(indices) == len(values)
    ):
        raise ValueError(
            f"the sparse tensor is malformed: its compressed indices must rise from 0 to "
            f"{len(values)}, the number of entries, in {lines} steps"
        )
    return torch.repeat_interleave(offsets.long().diff(), output_size=len(values))


def _first(flags: Tensor) -> int | None:
    return int(flags.nonzero()[0]) if flags.any() else None
