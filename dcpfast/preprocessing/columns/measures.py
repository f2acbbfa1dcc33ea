"""Columns of numbers and dates. Their values are (C, N) arrays, with a row for each column."""

from __future__ import annotations

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.preprocessing.columns import parsing
from dcpfast.preprocessing.columns.base import listed

_FITTED_CELLS, _FEWEST_ROWS = 2_000_000, 10_000
_RUN_CELLS, _GLANCE = 2**18, 100
_LONG_TAIL = 10  # the 99th percentile over the median, from which a column is put on a log scale
_FEW_VALUES = 10
_FARTHEST = 8  # standard deviations


class Parsed(NamedTuple):
    """The columns of a table that hold numbers or dates."""

    columns: list[str]
    is_date: np.ndarray
    conventions: list[str | None]
    as_printed: bool
    values: np.ndarray

    @staticmethod
    def of(frame: pd.DataFrame, mark: str | None, as_printed: bool) -> Parsed:
        """`mark` is the table's decimal mark. A column's own proof comes before the table's."""
        is_date = np.array([dtype.kind == "M" for dtype in frame.dtypes], bool)
        is_kept = np.array([dtype.kind in "biufmM" for dtype in frame.dtypes], bool)
        proofs: dict[int, str | None] = {}
        for at in np.flatnonzero(~is_kept).tolist():
            if (kind := parsing.holds(column := frame.iloc[:, at])) != "text":
                is_kept[at], is_date[at] = True, kind == "date"
                proofs[at] = parsing.convention(column, kind == "date")
        marks, orders = ({p for at, p in proofs.items() if p and is_date[at] == d} for d in (0, 1))
        usual = mark or (_only(marks) if marks else _printed_mark(frame)), _only(orders)
        if usual[0] == "," and not mark:  # which native fractions were not read by
            floats = np.flatnonzero([dtype.kind == "f" for dtype in frame.dtypes])
            some = frame.iloc[:_GLANCE, floats].to_numpy(np.float64, na_value=np.nan)
            proofs |= dict.fromkeys(floats[(np.abs(some - some.round()) > 0).any(axis=0)], ".")
        places = np.flatnonzero(is_kept)
        conventions = [proofs.get(at) or usual[int(is_date[at])] for at in places.tolist()]
        frame, is_date = frame.iloc[:, places], is_date[places]
        values = _values(frame, is_date, conventions, as_printed, is_new=False)
        return Parsed(frame.columns.tolist(), is_date, conventions, as_printed, values)

    def where(self, is_kept: np.ndarray) -> Parsed:
        if is_kept.all():
            return self
        places = np.flatnonzero(is_kept).tolist()
        return self._replace(
            columns=[self.columns[at] for at in places],
            is_date=self.is_date[places],
            conventions=[self.conventions[at] for at in places],
            values=self.values[places],
        )


@dataclass(frozen=True)
class Measures:
    """Each array has a value for each column."""

    columns: list[str]
    is_date: np.ndarray
    conventions: list[str | None]  # see `parsing.convention`
    as_printed: bool  # whether a float32 stands for the decimal that a text file would hold
    medians: np.ndarray
    knees: np.ndarray  # where the log scale sets in; 0 for a linear one
    centers: np.ndarray
    scales: np.ndarray
    limit: float | None
    discrete: list[str]  # the columns that hold a few values
    is_bag: bool  # many columns that are mostly zero, such as counts of words, stay sparse

    @staticmethod
    def fit(parsed: Parsed, scale: bool, is_bag: bool) -> tuple[Measures, np.ndarray]:
        """Also return what `raw` would."""
        columns, values = parsed.columns, parsed.values
        step = 1 + values.shape[1] // max(_FITTED_CELLS // len(values), _FEWEST_ROWS)
        medians = np.concatenate([_medians(values[run], step) for run in runs(values.shape)])
        zeros = np.zeros(len(columns))
        plain = Measures(*parsed[:-1], medians, zeros, zeros, zeros + 1, None, [], is_bag)
        raw = plain._filled(values)
        if not scale:
            return plain, raw
        if is_bag:
            return replace(plain, scales=values.sum(axis=1) / (values > 0).sum(axis=1)), raw
        some = values[:, ::step]
        scalings = np.empty((3, len(columns)))
        for run in runs(some.shape):
            scalings[:, run] = _scalings(some[run])
        for at in np.flatnonzero(np.ptp(some, axis=1) == 0):
            scalings[:, [at]] = _scalings(values[[at]])
        knees, centers, scales = scalings
        some = np.sort(values[:, :: 1 + values.shape[1] // 1000])
        is_few = np.count_nonzero(np.diff(some), axis=1) < min(_FEW_VALUES, some.shape[1] // 2)
        discrete = [columns[at] for at in np.flatnonzero(is_few)]
        scaled = replace(
            plain, knees=knees, centers=centers, scales=scales, limit=_FARTHEST, discrete=discrete
        )
        return scaled, raw

    @property
    def names(self) -> list[str]:
        return self.columns

    @property
    def marks(self) -> dict[str, str | None]:
        ways = zip(self.columns, self.conventions, self.is_date.tolist(), strict=True)
        return {name: mark for name, mark, is_date in ways if not is_date}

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
        """A decimal mark in the frame's `attrs` overrules the fitted ones."""
        own = frame[self.columns]
        return self._filled(_values(own, self.is_date, self.conventions, self.as_printed, True))

    def scaled(self, raw: np.ndarray) -> np.ndarray | sp.csr_array:
        values, out = raw.T, np.empty(raw.shape[::-1], np.float32)
        for run in runs(values.shape):
            part = _on_log_scale(values[run], self.knees[run]) - self.centers[run, None]
            part /= self.scales[run, None]
            with np.errstate(over="ignore"):  # infinity is refused where attributes are checked
                out[run] = part.clip(-self.limit, self.limit, part) if self.limit else part
        return sp.csr_array(out.T) if self.is_bag else out.T

    def _filled(self, values: np.ndarray) -> np.ndarray:
        """Fill the gaps in place, and return a column for each row of `values`."""
        gaps = np.isnan(values)
        if (counts := np.count_nonzero(gaps, axis=1)).any():
            np.copyto(values, self.medians[:, None], where=gaps)
            each = listed([f"{self.columns[at]}: {counts[at]:,}" for at in np.flatnonzero(counts)])
            warnings.warn(
                f"{counts.sum():,} empty cells get their column's median ({each}).", stacklevel=1
            )
        return values.T


def runs(shape: tuple[int, ...]) -> Iterator[slice]:
    """Runs of columns: one call serves many short ones, and long ones are not all copied."""
    size = 1 + _RUN_CELLS // max(shape[1], 1)
    return (slice(at, at + size) for at in range(0, shape[0], size))


def _only(proofs: set[str]) -> str | None:
    return next(iter(proofs)) if len(proofs) == 1 else None


def _printed_mark(frame: pd.DataFrame) -> str | None:
    """What the frame's native fractions would prove, if it were saved as text."""
    places = np.flatnonzero([dtype.kind == "f" for dtype in frame.dtypes])[:_FEW_VALUES]
    some = frame.iloc[:_GLANCE, places].to_numpy(np.float64, na_value=np.nan)
    return parsing.decimal_mark(map(str, some[some != some.round()].tolist()))


def _values(
    frame: pd.DataFrame,
    is_date: np.ndarray,
    conventions: list[str | None],
    as_printed: bool,
    is_new: bool,
) -> np.ndarray:
    values, given = np.empty(frame.shape[::-1]), frame.attrs.get("decimal")
    sizes = [
        0 if date or dtype.kind not in "biuf" else dtype.itemsize if dtype.kind == "f" else 8
        for dtype, date in zip(frame.dtypes.map(_held), is_date.tolist(), strict=True)
    ]
    for size in {*sizes} - {0}:
        places = np.flatnonzero(np.equal(sizes, size))
        for run in runs((len(places), len(frame))):
            part = frame.iloc[:, places[run]].to_numpy(f"f{min(size, 8)}", na_value=np.nan).T
            values[places[run]] = _printed(part) if as_printed and size < 8 else part
    for at in np.flatnonzero(np.equal(sizes, 0)):
        column, convention = frame.iloc[:, at], conventions[at]
        if is_new and (is_date[at] or not given):
            convention = parsing.new_convention(column, is_date[at], convention)
        if is_date[at]:
            values[at] = parsing.years(column, convention)
        else:
            values[at] = parsing.numbers_by(column, given or convention)
    for at, row in np.argwhere(np.isinf(values))[:1]:
        raise ValueError(f"the table holds infinity at row {row}, column {frame.columns[at]!r}")
    return values


def _held(dtype: object) -> object:
    """A sparse column's type of values."""
    return dtype.subtype if isinstance(dtype, pd.SparseDtype) else dtype


def _printed(short: np.ndarray) -> np.ndarray:
    """The shortest decimals that round to these floats. As `astype(str)`, but 20 times as fast."""
    exact, fewest = short.astype(np.float64), np.finfo(short.dtype).precision
    with np.errstate(all="ignore"):  # for zeros and gaps, which no rounding matches
        unit = 10 ** (fewest + 3 - np.ceil(np.log10(np.abs(exact))))
        printed = exact
        for _ in range(4):
            rounded = np.rint(exact * unit) / unit
            printed = np.where(rounded.astype(short.dtype) == short, rounded, printed)
            unit /= 10
    return printed


def _medians(values: np.ndarray, step: int) -> np.ndarray:
    gaps = np.count_nonzero(np.isnan(values), axis=1)
    medians = np.median(values[:, ::step], axis=1)
    medians[gaps > 0] = _middles(np.sort(values[gaps > 0]), 0, values.shape[1] - gaps[gaps > 0])
    return medians


def _middles(ordered: np.ndarray, start: np.ndarray | int, stop: np.ndarray | int) -> np.ndarray:
    """The median of a part of each sorted row."""
    rows, twice = np.arange(len(ordered)), start + stop
    last = ordered.shape[1] - 1
    return (ordered[rows, (twice - 1) // 2] + ordered[rows, np.minimum(twice // 2, last)]) / 2


def _on_log_scale(values: np.ndarray, knees: np.ndarray) -> np.ndarray:
    if (bent := knees > 0).any():
        values = values.copy()
        values[bent] = np.arcsinh(values[bent] / knees[bent, None])
    return values


def _scalings(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return knees, centers and scales, none of which depends on the unit or on a wild cell."""
    some, n = np.sort(values), values.shape[1]
    margin = -(-n // 100) * (n >= 20)
    knees = _middles(some, np.count_nonzero(some <= 0, axis=1), n)
    knees = np.where((some[:, 0] >= 0) & (some[:, -1 - margin] > _LONG_TAIL * knees), knees, 0)
    some = _on_log_scale(some, knees)
    usual = some.clip(some[:, [margin]], some[:, [-1 - margin]])
    steps = np.sort(np.abs(some - some[:, [n // 2]]))
    # In a column that mostly holds one value, standardizing would blow the rare others up. So the
    # usual step counts as much as a change of category does.
    n_steps = np.count_nonzero(steps, axis=1)
    least = _middles(steps, n - n_steps, n) / np.sqrt(2) * (2 * n_steps <= n)
    return knees, usual.mean(axis=1), np.maximum(usual.std(axis=1), least)
