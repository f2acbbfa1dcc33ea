"""Adds up each attribute over groups of nodes, in one pass after that for its range."""

from __future__ import annotations

from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast.core.groups import by_group, indicator
from dcpfast.core.mapped import release, row_blocks, slices
from dcpfast.preprocessing.columns.base import Readable

_BLOCK = 2**18  # values in float64 at a time


class Sums(NamedTuple):
    """The first four are (G, F), and sparse if any attribute is.

    Values count as x / unit - origin, so that their squares neither overflow nor cancel.
    """

    totals: Any
    squares: Any
    nonzero: Any
    gaps: Any
    unit: np.ndarray  # (F,)
    origin: np.ndarray  # (F,)

    @staticmethod
    def of(blocks: list[Readable], groups: np.ndarray, n_groups: int) -> Sums:
        order = by_group(groups)
        in_order = groups[order]
        each = [_of_block(block, order, in_order, n_groups) for block in blocks]
        *sums, units, origins = zip(*each, strict=True)
        return Sums._make([*map(_side_by_side, sums), *map(np.concatenate, (units, origins))])


def _side_by_side(parts: tuple[Any, ...]) -> Any:
    if any(map(sp.issparse, parts)):
        return sp.hstack([*map(sp.csr_array, parts)], "csr")
    return np.hstack(parts)


def _of_block(source: Readable, order: np.ndarray, groups: np.ndarray, n_groups: int) -> Sums:
    """`groups` are those of the nodes in `order`, and so are sorted."""
    is_sparse = sp.issparse(source.values)
    values = sp.csr_array(source.values) if is_sparse else np.asarray(source.values)
    unit, low = _scales(values)
    origin = low / unit
    none = low.clip(max=0) * (source.kind == "counts")  # scaling moves a gene's zeros to its floor

    def of_part(part: slice) -> tuple[np.ndarray, list[Any]]:
        own = groups[part]
        starts = np.flatnonzero(np.r_[True, own[1:] != own[:-1], True])
        adder = sp.csr_array((np.ones(len(own)), np.arange(len(own)), starts))
        block = values[order[part]].astype(np.float64, copy=False)
        release(values)
        if is_sparse:
            return own[starts[:-1]], _sparse_sums(adder, block, unit)
        return own[starts[:-1]], _dense_sums(adder, block, unit, origin, none)

    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        parts = slices(len(order), 1 + _BLOCK * len(order) // max(values.size, 1))
        owners, partial = zip(*pool.map(of_part, parts), strict=True)
    adder = indicator(np.concatenate(owners), n_groups).tocsr()
    stacked = map(sp.vstack if is_sparse else np.vstack, zip(*partial, strict=True))
    return Sums._make([*(adder @ sums for sums in stacked), unit, origin])


def _dense_sums(
    adder: Any, x: np.ndarray, unit: np.ndarray, origin: np.ndarray, none: np.ndarray
) -> list[Any]:
    sizes = np.diff(adder.indptr)[:, None]
    zeros, gaps = (
        adder @ marks if marks.any() else np.zeros((len(sizes), len(unit)))
        for marks in (x == none, np.isnan(x))
    )
    x /= unit
    x -= origin
    if gaps.any():
        x[np.isnan(x)] = 0
    return [adder @ x, adder @ np.square(x, out=x), sizes - zeros - gaps, gaps]


def _sparse_sums(adder: Any, x: sp.csr_array, unit: np.ndarray) -> list[Any]:
    def summed(data: np.ndarray) -> sp.csr_array:
        return adder @ sp.csr_array((data, x.indices, x.indptr), x.shape)

    is_gap = np.isnan(x.data)
    data = np.where(is_gap, 0, x.data) / unit[x.indices]
    totals = summed(data)
    gaps = summed(is_gap) if is_gap.any() else sp.csr_array(totals.shape)
    if (data == 1).all():
        return [totals, totals, totals, gaps]
    return [totals, summed(data**2), summed(data != 0), gaps]


def _scales(values: Any) -> tuple[np.ndarray, np.ndarray]:
    """Each column's largest size or else 1, and its lowest value."""
    low, high = np.zeros((2, values.shape[1]))
    if sp.issparse(values):  # a shift would make them dense
        for part in slices(values.nnz, _BLOCK):
            sizes = np.nan_to_num(np.abs(values.data[part], dtype=np.float64))
            np.maximum.at(high, values.indices[part], sizes)
    else:
        low, high = low + np.nan, high + np.nan
        for block in map(values.__getitem__, row_blocks(values)):
            low, high = np.fmin(low, np.fmin.reduce(block)), np.fmax(high, np.fmax.reduce(block))
    size = np.maximum(-low, high)
    unit = np.where(size > 0, size, 1)
    return unit, np.nan_to_num(low)
