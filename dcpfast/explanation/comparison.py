"""Tabulates a column by cluster. Measurements are first sorted into ranges."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.core.groups import indicator, largest
from dcpfast.explanation.attributes import EMPTY
from dcpfast.explanation.formats import amount, percent, span
from dcpfast.preprocessing.columns.compared import Compared, Measured
from dcpfast.preprocessing.study import Groups

RANGES = 5
_NAMED = 3  # values in a cluster's gist


class Comparison(NamedTuple):
    groups: Groups  # ranges and numbers from low to high, and other values the commonest first
    measured: Measured | None
    counts: sp.csr_array  # (K, groups)
    medians: np.ndarray | None  # (K,) of a measurement

    @staticmethod
    def of(column: Compared, clusters: np.ndarray, k: int) -> Comparison:
        measured, medians = None, None
        if isinstance(column, Measured):
            measured, groups = column, in_ranges(column)
            medians = (
                pd.Series(column.values).groupby(clusters).median().reindex(range(k)).to_numpy()
            )
        else:
            groups = _in_order(column)
        counts = indicator(clusters, k) @ indicator(groups.codes, len(groups.names)).T
        return Comparison(groups, measured, counts.tocsr(), medians)

    def gist(self, cluster: int) -> str:
        """Such as "Adelie 97%, Chinstrap 3%", or "median 4750 g"."""
        if self.measured and self.medians is not None:
            median, others = self.medians[cluster], np.delete(self.medians, cluster)
            others = others[~np.isnan(others) & (others != median)]
            nearest = others[abs(others / 2 - median / 2).argmin()] if len(others) else median
            return (
                "" if np.isnan(median) else f"median {amount(median, nearest, self.measured.unit)}"
            )
        counts = self.counts[[cluster]].toarray()[0]
        shares = counts / max(counts.sum(), 1)
        return ", ".join(
            f"{self.groups.names[j]} {percent(shares[j])}" for j in largest(shares, _NAMED)
        )


def in_ranges(column: Measured, edges: Sequence[float] | None = None) -> Groups:
    """By default, ranges of about equal counts. Each is named by the values that it holds."""
    values, is_gap = column.values, np.isnan(column.values)
    known = np.sort(values[~is_gap])
    cuts = known.searchsorted(_even_edges(known) if edges is None else edges)
    cuts = np.unique(np.r_[0, cuts, len(known)])
    lows, highs = known[cuts[:-1]], known[cuts[1:] - 1]
    names = [span(*ends, column.unit) for ends in zip(lows.tolist(), highs.tolist(), strict=True)]
    codes = np.where(is_gap, len(names), highs.searchsorted(values))
    return Groups(column.column, codes, names + [EMPTY] * bool(is_gap.any()))


def _even_edges(known: np.ndarray) -> np.ndarray:
    """A lowest value that fills a range, as the zeros of a gene do, has it to itself."""
    n_lowest = int(known.searchsorted(known[0], "right")) if len(known) else 0
    is_common = RANGES * n_lowest >= len(known)
    rest, count = (known[n_lowest:], RANGES - 1) if is_common else (known, RANGES)
    return rest[np.arange(int(not is_common), count) * len(rest) // count] if len(rest) else rest


def _in_order(groups: Groups) -> Groups:
    numbers = np.asarray(pd.to_numeric(groups.names, errors="coerce"), np.float64)
    is_empty = np.array([not name for name in groups.names])
    are_numbers = not np.isnan(numbers[~is_empty]).any()
    order = np.lexsort((numbers if are_numbers else -np.bincount(groups.codes), is_empty))
    names = [groups.names[at] or EMPTY for at in order]
    return Groups(groups.column, np.argsort(order)[groups.codes], names)
