"""Brings links into the one form that training takes: symmetric CSR, with no self-loops."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast.core import memory
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST, to_device
from dcpfast.core.mapped import is_mapped, release, row_blocks, row_run
from dcpfast.core.sparse import SparseMatrix
from dcpfast.preprocessing.attributes import checked_entries

_GPU_ENTRY_BYTES = 160  # for a listed link, while a GPU sorts both of its directions
_BLOCK = 2**16  # links at a time, so that no temporary array leaves the cache
_FEW_HEAVIER = 0.05  # of the links
_LOW_HALF = 2**32 - 1


def _listed(adjacency: Any) -> sp.coo_array:
    is_ours = isinstance(adjacency, SparseMatrix)
    listed = checked_entries(adjacency.to_scipy() if is_ours else adjacency, "adjacency")
    for at in np.flatnonzero(listed.data < 0)[:1]:
        raise ValueError(
            f"adjacency holds the negative weight {listed.data[at]} at row {listed.row[at]}, "
            f"column {listed.col[at]}"
        )
    return listed


def repeats_added(listed: sp.coo_array, source: str = "adjacency") -> sp.coo_array:
    """Add up the lines that list a pair the same way round. Foes are not linked."""
    # CSR is the quick way, but needs room for each row, before anyone has checked their number.
    if listed.shape[0] <= listed.nnz:
        links = listed.tocsr().tocoo()
    else:
        (links := listed.copy()).sum_duplicates()
    if n_negative := np.count_nonzero(links.data < 0):
        remedy = "To link them all alike, leave the weights out (--weight none)"
        if not (links.data > 0).any():
            raise ValueError(f"{source}: no link has a weight above 0. {remedy}")
        message = f"{source}: left out {n_negative:,} links of negative weight. {remedy}."
        warnings.warn(message, stacklevel=1)
        links.data[links.data < 0] = 0
    return links


def undirected(adjacency: Any, n_nodes: int | None, device: torch.device = HOST) -> sp.csr_array:
    """Drop self-loops, and give each linked pair the largest weight listed in either direction."""
    listed = _listed(adjacency)
    n_nodes = n_nodes or listed.shape[0]
    if listed.shape != (n_nodes, n_nodes):
        raise ValueError(
            f"adjacency must have shape ({n_nodes}, {n_nodes}), a row and a column for each node, "
            f"got {listed.shape}"
        )
    if device.type != "cpu" and _GPU_ENTRY_BYTES * listed.nnz < memory.free_on(device):
        return _undirected_on(device, listed).to_scipy()
    weights = listed.data
    kept = (listed.row != listed.col) & (weights > 0)
    if kept.all() and (copy := _copy_if_symmetric(adjacency)) is not None:
        return copy
    if weights.size and (least := weights.min()) > 0:
        is_heavier = kept & (weights > least)
        if np.count_nonzero(is_heavier) < _FEW_HEAVIER * len(weights):  # such as repeats
            return _evenly_weighted(listed, float(least), np.flatnonzero(is_heavier))
    upper = _heaviest(_pairs(listed.row[kept], listed.col[kept]), weights[kept], listed.shape)
    return upper + upper.T


def _undirected_on(gpu: torch.device, listed: sp.coo_array) -> Adjacency:
    """One sort for any input. The host's sorts are slow enough to repay its special cases."""
    rows, columns, weights = (to_device(part, gpu) for part in (*listed.coords, listed.data))
    kept = ((rows != columns) & (weights > 0)).nonzero()[:, 0]
    rows, columns, weights = rows[kept].long(), columns[kept].long(), weights[kept].double()
    places = torch.cat([rows << 32 | columns, columns << 32 | rows])
    del rows, columns, kept
    places, slots = places.unique(return_inverse=True)
    heaviest = weights.new_zeros(len(places)).scatter_reduce_(0, slots, weights.repeat(2), "amax")
    offsets = torch.searchsorted(places, torch.arange(listed.shape[0] + 1, device=gpu) << 32)
    return Adjacency(offsets, (places & _LOW_HALF).int(), heaviest, listed.shape[1], SINGLE_PROCESS)


def undirected_rows(adjacency: Any, own: slice) -> sp.csr_array:
    """Some rows of `undirected`, for a square matrix that may be too large to hold."""
    # These grow in place. The memory of many small arrays would stay with the process for good.
    places, weights = bytearray(), bytearray()
    for block in map(_listed, _in_blocks(adjacency)):
        kept = (block.row != block.col) & (block.data > 0)
        for rows, columns in (block.coords, block.coords[::-1]):
            at = np.flatnonzero(kept & (own.start <= rows) & (rows < own.stop))
            places.extend((rows[at].astype(np.int64) - own.start) << 32 | columns[at])
            weights.extend(block.data[at].astype(np.float64))
    arrays = [np.frombuffer(weights, np.float64), np.frombuffer(places, np.int64)]
    del places, weights  # so that `_heaviest` can free them
    return _heaviest(arrays.pop(), arrays.pop(), (own.stop - own.start, adjacency.shape[1]))


def _in_blocks(matrix: Any) -> Iterator[sp.coo_array]:
    """Yield matrices of the same shape, each with some of the entries."""
    if getattr(matrix, "format", None) == "csr" and is_mapped(matrix.indices):
        for rows in row_blocks(matrix):
            block = row_run(matrix, rows).tocoo()
            yield sp.coo_array((block.data, (block.row + rows.start, block.col)), matrix.shape)
        return
    matrix = matrix if getattr(matrix, "format", None) == "coo" else _listed(matrix)
    for run in row_blocks(matrix.data):
        yield sp.coo_array((matrix.data[run], (matrix.row[run], matrix.col[run])), matrix.shape)
        release(*matrix.coords)


def _heaviest(places: np.ndarray, weights: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """Keep the largest weight for each place. It may overwrite the places."""
    if len(weights) and weights.min() < weights.max():
        order = places.argsort()
        places, weights = places[order], weights[order]
        del order
    else:
        places.sort()
    if not (is_first := _firsts(places)).all():
        weights = np.maximum.reduceat(weights, np.flatnonzero(is_first))
        places = places[is_first]
    return _from_places(places, weights.astype(np.float64, copy=False), shape)


def _copy_if_symmetric(matrix: Any) -> sp.csr_array | None:
    """Links that were read from a file, or kept by a fit, are in their final form already."""
    if getattr(matrix, "format", None) != "csr":
        return None
    mirrored = matrix.T.tocsr()
    parts, own = ((m.data, m.indices, m.indptr) for m in (mirrored, matrix))
    if not (all(map(np.array_equal, parts, own)) and mirrored.has_canonical_format):
        return None
    return _compact(*parts, matrix.shape)


def _evenly_weighted(listed: sp.coo_array, weight: float, heavier: np.ndarray) -> sp.csr_array:
    """With no weights to carry along, two sorts do it, inside the array of the result's columns.

    The few `heavier` entries are looked up afterwards.
    """
    places, end = np.empty(2 * listed.nnz, np.int64), 0
    for at in range(0, listed.nnz, _BLOCK):
        rows, columns = listed.row[at : at + _BLOCK], listed.col[at : at + _BLOCK]
        pairs = _pairs(rows, columns)[rows != columns]
        places[end : end + len(pairs)] = pairs
        end += len(pairs)
    places[:end].sort()

    is_first, count = _firsts(places[:end]), 0
    for at in range(0, end, _BLOCK):
        pairs = places[at : min(at + _BLOCK, end)][is_first[at : at + _BLOCK]]
        places[count : count + len(pairs)] = pairs
        count += len(pairs)
    for at in range(0, count, _BLOCK):
        pairs = places[at : min(at + _BLOCK, count)]
        places[count + at : count + at + len(pairs)] = (pairs & _LOW_HALF) << 32 | pairs >> 32
    places = places[: 2 * count]
    places.sort()
    weights = np.full(len(places), weight)
    for rows, columns in (listed.coords, listed.coords[::-1]):
        at = places.searchsorted(rows[heavier].astype(np.int64) << 32 | columns[heavier])
        np.maximum.at(weights, at, listed.data[heavier])
    return _from_places(places, weights, listed.shape)


def _pairs(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Return each pair's place above the diagonal: its row in the high half, its column below."""
    places = np.minimum(rows, columns, dtype=np.int64)
    places <<= 32
    places |= np.maximum(rows, columns)
    return places


def _firsts(ordered: np.ndarray) -> np.ndarray:
    is_first = np.ones(len(ordered), bool)
    np.not_equal(ordered[1:], ordered[:-1], out=is_first[1:])
    return is_first


def _from_places(places: np.ndarray, weights: np.ndarray, shape: tuple[int, int]) -> sp.csr_array:
    """The places are distinct and in order. It overwrites them."""
    offsets = places.searchsorted(np.arange(shape[0] + 1, dtype=np.int64) << 32)
    places &= _LOW_HALF
    return _compact(weights, places, offsets, shape)


def _compact(
    weights: np.ndarray, columns: np.ndarray, offsets: np.ndarray, shape: tuple[int, int]
) -> sp.csr_array:
    """The columns get the kernels' type, unless there are too many entries for it."""
    index = np.int32 if max(len(columns), *shape) < 2**31 else np.int64
    parts = map(np.asarray, (weights, columns, offsets), (np.float64, index, index))
    return sp.csr_array(tuple(parts), shape=shape)


def new_links(adjacency: Any, n_new: int | None, fitted: sp.csr_array) -> tuple[sp.csr_array, bool]:
    """Return the graph of new nodes, and whether the fitted nodes come before them in it."""
    listed, n = _listed(adjacency), fitted.shape[0]
    n_new = n_new or listed.shape[0]
    if listed.shape == (n_new, n_new):
        return undirected(listed, n_new), False
    if listed.shape != (n_new, n + n_new):
        raise ValueError(
            f"adjacency must have shape ({n_new}, {n_new}), for links among the new nodes, or "
            f"({n_new}, {n + n_new}), with the {n} fitted nodes' columns first; got {listed.shape}"
        )
    above = sp.hstack([fitted, sp.coo_array((n, n_new))])
    return undirected(sp.vstack([above, listed]), n + n_new), True
