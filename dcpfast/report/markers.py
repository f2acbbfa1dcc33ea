"""Markers: the attributes that set a cluster apart from the other nodes."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.core.mapped import release, row_blocks, slices
from dcpfast.preprocessing.columns.base import Readable
from dcpfast.report.findings import Findings, largest

_MARKERS = 6  # for each cluster, at most
_BLOCK = 2**20  # values in float64 at a time
_ROUNDING = 1e-12  # a variance under this share of the mean square is rounding error
_FALSE_POSITIVES = 0.1  # the chance, at most, that noise gives a marker, if its means are normal
_MIN_SUPPORT = 3  # a rare word's mean is not normal, so this many members must have the word


class Marker(NamedTuple):
    name: str
    inside: float  # the cluster's mean
    outside: float  # that of all other nodes
    effect: float  # their difference, in standard deviations of all nodes
    is_share: bool  # the attribute is 0 or 1


def find_markers(findings: Findings, clusters: Iterable[int]) -> dict[int, list[Marker]]:
    """Rank the attributes by their effect, for each of the clusters.

    Cost:
        Three passes over the stored values, and O(F) memory beyond a block of them.
    """
    n, attributes = len(findings.clusters), findings.attributes
    if attributes is None or not attributes.names:
        return {}
    columns = _ScaledColumns(attributes)
    totals, squares = np.zeros((2, len(attributes.names)))
    for block in columns.blocks(np.arange(n)):
        totals += block.sum(axis=0)
        squares += (block**2).sum(axis=0)
    variances = squares / n - (totals / n) ** 2
    spreads = np.sqrt(np.where(variances > _ROUNDING * squares / n, variances, np.inf))
    is_share = (columns.origin == 0) & (columns.unit == 1) & (totals == squares)
    threshold = np.sqrt(2 * np.log(2 * len(totals) / _FALSE_POSITIVES))  # in standard errors

    def markers_of(members: np.ndarray) -> Iterator[Marker]:
        size, sums, support = len(members), np.zeros_like(totals), np.zeros_like(totals)
        for block in columns.blocks(members):
            sums += block.sum(axis=0)
            support += (block != 0).sum(axis=0)
        inside, outside = sums / size, (totals - sums) / (n - size)
        effects = (inside - outside) / spreads
        margins = np.abs(effects) - threshold * np.sqrt(1 / size + 1 / (n - size))
        margins[(support < min(size, _MIN_SUPPORT)) & (np.abs(inside) > np.abs(outside))] = 0
        for j in largest(margins, _MARKERS):
            means = columns.unscaled(inside[j], j), columns.unscaled(outside[j], j)
            yield Marker(attributes.names[j], *means, float(effects[j]), bool(is_share[j]))

    return {c: list(markers_of(findings.members[c])) for c in clusters if findings.sizes[c] < n}


class _ScaledColumns:
    """The values as x / unit - origin, so that their squares neither overflow nor cancel."""

    def __init__(self, attributes: Readable) -> None:
        self.is_sparse = sp.issparse(attributes.values)
        n, width = attributes.values.shape
        if self.is_sparse:
            self.values = sp.csr_array(attributes.values)
            low, largest_abs = np.zeros(width), np.zeros(width)  # a shift would make them dense
            for part in slices(self.values.nnz, _BLOCK):
                magnitudes = np.abs(self.values.data[part], dtype=np.float64)
                np.maximum.at(largest_abs, self.values.indices[part], magnitudes)
        else:
            self.values = np.asarray(attributes.values)
            low, high = np.full(width, np.inf), np.full(width, -np.inf)
            for block in map(self.values.__getitem__, row_blocks(self.values)):
                low, high = np.minimum(low, block.min(axis=0)), np.maximum(high, block.max(axis=0))
            largest_abs = np.maximum(-low, high)
        self.unit = np.where(largest_abs > 0, largest_abs, 1)
        self.origin = low / self.unit
        self._block_rows = 1 + _BLOCK * n // max(self.values.size, 1)

    def blocks(self, rows: np.ndarray) -> Iterator[Any]:
        for part in slices(len(rows), self._block_rows):
            block = self.values[rows[part]].astype(np.float64, copy=False)
            if self.is_sparse:
                block.data /= self.unit[block.indices]
            else:
                block /= self.unit
                block -= self.origin
            release(self.values)
            yield block

    def unscaled(self, mean: float, column: int) -> float:
        mean += self.origin[column]
        return float(mean * self.unit[column]) if abs(mean) > _ROUNDING else 0.0
