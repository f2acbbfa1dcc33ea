"""Columns of numbers and dates."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.columns import spelling
from dcpfast.columns.base import listed

_FITTED_CELLS, _FEWEST_ROWS = 2_000_000, 10_000
_LONG_TAIL = 10  # the 99th percentile over the median, from which a column is put on a log scale
_FEW_VALUES = 10
_FARTHEST = 8  # standard deviations


class Parsed(NamedTuple):
    name: str
    is_date: bool
    convention: str | None
    values: np.ndarray

    @staticmethod
    def of(column: pd.Series, is_date: bool) -> Parsed:
        convention = spelling.convention(column, is_date)
        return Parsed(column.name, is_date, convention, _values(column, is_date, convention))


@dataclass(frozen=True)
class Measures:
    """Each array has a value for each column."""

    columns: list[str]
    is_date: np.ndarray
    conventions: list[str | None]  # see `spelling.convention`
    medians: np.ndarray
    knees: np.ndarray  # where the log scale sets in; 0 for a linear one
    centers: np.ndarray
    scales: np.ndarray
    limit: float | None
    discrete: list[str]  # the columns that hold a few values
    is_bag: bool  # many columns that are mostly zero, such as counts of words, stay sparse

    @staticmethod
    def fit(parsed: list[Parsed], scale: bool, is_bag: bool) -> tuple[Measures, np.ndarray]:
        """Also return what `raw` would."""
        columns, conventions = [p.name for p in parsed], [p.convention for p in parsed]
        is_date, values = (
            np.array([p.is_date for p in parsed]),
            np.stack([p.values for p in parsed]),
        )
        step = 1 + values.shape[1] // max(_FITTED_CELLS // len(values), _FEWEST_ROWS)
        gaps = np.isnan(values)
        medians = np.median(values[:, ::step], axis=1)
        for at in np.flatnonzero(gaps.any(axis=1)):
            medians[at] = np.median(values[at, ~gaps[at]])
        zeros = np.zeros(len(columns))
        plain = Measures(
            columns, is_date, conventions, medians, zeros, zeros, zeros + 1, None, [], is_bag
        )
        raw = plain._filled(values)
        if not scale:
            return plain, raw
        if is_bag:
            return replace(plain, scales=values.sum(axis=1) / (values > 0).sum(axis=1)), raw
        knees, centers, scales = np.transpose([_scaling(column, step) for column in values])
        some = values[:, :: 1 + values.shape[1] // 1000]
        few = min(_FEW_VALUES, some.shape[1] // 2)
        discrete = [name for name, v in zip(columns, some, strict=True) if len(np.unique(v)) <= few]
        scaled = replace(
            plain, knees=knees, centers=centers, scales=scales, limit=_FARTHEST, discrete=discrete
        )
        return scaled, raw

    @property
    def names(self) -> list[str]:
        return self.columns

    @property
    def notes(self) -> dict[str, str]:
        if self.is_bag:
            return dict.fromkeys(self.columns, "counts, mostly zero")
        way = ", standardized" * bool(self.limit)
        return {
            name: ("date, in years" if is_date else "number") + way + " on a log scale" * (knee > 0)
            for name, is_date, knee in zip(
                self.columns, self.is_date.tolist(), self.knees.tolist(), strict=True
            )
        }

    def raw(self, frame: pd.DataFrame) -> np.ndarray:
        ways = zip(self.columns, self.is_date, self.conventions, strict=True)
        return self._filled(np.stack([_values(frame[name], d, c) for name, d, c in ways]))

    def scaled(self, raw: np.ndarray) -> np.ndarray | sp.csr_array:
        out = np.empty(raw.shape, np.float32, order="F")
        for at, (knee, center, scale) in enumerate(
            zip(self.knees, self.centers, self.scales, strict=True)
        ):
            column = ((np.arcsinh(raw[:, at] / knee) if knee else raw[:, at]) - center) / scale
            out[:, at] = column.clip(-self.limit, self.limit, column) if self.limit else column
        return sp.csr_array(out) if self.is_bag else out

    def _filled(self, values: np.ndarray) -> np.ndarray:
        """Fill the gaps in place, and return a column for each row of `values`."""
        gaps = np.isnan(values)
        counts = {self.columns[at]: at for at in np.flatnonzero(gaps.any(axis=1))}
        for at in counts.values():
            values[at, gaps[at]] = self.medians[at]
        if counts:
            each = listed([f"{name}: {gaps[at].sum():,}" for name, at in counts.items()])
            warnings.warn(
                f"{gaps.sum():,} empty cells get their column's median ({each}).", stacklevel=1
            )
        return values.T


def _values(column: pd.Series, is_date: bool, convention: str | None) -> np.ndarray:
    values = (spelling.years if is_date else spelling.numbers)(column, convention)
    for row in np.flatnonzero(np.isinf(values))[:1]:
        raise ValueError(f"the table holds infinity at row {row}, column {column.name!r}")
    return values


def _scaling(column: np.ndarray, step: int) -> tuple[float, float, float]:
    """Return a knee, a center and a scale, none of which depends on the unit or on a wild cell."""
    some = np.sort(column[::step] if np.ptp(column[::step]) else column)
    margin = -(-len(some) // 100) * (len(some) >= 20)
    knee = float(np.median(some[some > 0])) if some[0] >= 0 else 0
    if knee and some[-1 - margin] > _LONG_TAIL * knee:
        some = np.arcsinh(some / knee)
    else:
        knee = 0
    usual = some.clip(some[margin], some[-1 - margin])
    steps = np.abs(some - some[len(some) // 2])
    # In a column that mostly holds one value, standardizing would blow the rare others up. So the
    # usual step counts as much as a change of category does.
    is_flag = 2 * np.count_nonzero(steps) <= len(steps)
    least = np.median(steps[steps > 0]) / np.sqrt(2) if is_flag else 0
    return knee, float(usual.mean()), float(max(usual.std(), least))
