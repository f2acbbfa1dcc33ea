"""Columns of numbers and dates. Their values are (C, N) arrays, with a row for each column."""

from __future__ import annotations

import warnings
from dataclasses import dataclass, replace
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.core.mapped import row_blocks
from dcpfast.preprocessing.columns import parsing
from dcpfast.preprocessing.columns.base import Readable, listed
from dcpfast.preprocessing.columns.units import DATE, unit_of

_FITTED_CELLS, _MIN_FITTED_ROWS = 2_000_000, 10_000
_HEAD_ROWS, _HEAD_COLUMNS = 100, 10  # of floats, that are looked at for a decimal mark
_LONG_TAIL = 10  # the 99th percentile over the median, from which a column is put on a log scale
_MAX_DISCRETE = 10  # distinct values
_CLIP = 8  # standard deviations


@dataclass(frozen=True)
class Parser:
    """How to read the columns of a table that hold numbers or dates."""

    columns: list[str]
    is_date: np.ndarray
    conventions: list[str | None]  # see `parsing.convention`
    as_printed: bool  # whether a float32 stands for the decimal that a text file would hold

    def select(self, mask: np.ndarray) -> Parser:
        columns, conventions = [*compress(self.columns, mask)], [*compress(self.conventions, mask)]
        return Parser(columns, self.is_date[mask], conventions, self.as_printed)

    def parse(self, frame: pd.DataFrame, is_new: bool) -> np.ndarray:
        """Read a frame of just these columns. A decimal mark in its `attrs` overrules theirs."""
        values, given = np.empty(frame.shape[::-1]), frame.attrs.get("decimal")
        sizes = np.where(self.is_date, 0, [*map(_float_size, frame.dtypes)])
        for size in np.unique(sizes[sizes > 0]):  # numeric dtypes are converted many at a time
            places = np.flatnonzero(sizes == size)
            for block in row_blocks(values[: len(places)]):
                part = frame.iloc[:, places[block]].to_numpy(f"f{size}", na_value=np.nan).T
                values[places[block]] = _printed(part) if self.as_printed and size < 8 else part
        for at in np.flatnonzero(sizes == 0):
            column, is_date, convention = frame.iloc[:, at], self.is_date[at], self.conventions[at]
            if given and not is_date:
                convention = given
            elif is_new:
                convention = parsing.new_convention(column, is_date, convention)
            values[at] = (parsing.years if is_date else parsing.numbers_by)(column, convention)
        for at, row in np.argwhere(np.isinf(values))[:1]:
            raise ValueError(f"the table holds infinity at row {row}, column {frame.columns[at]!r}")
        return values


def parse_table(
    frame: pd.DataFrame, mark: str | None, as_printed: bool
) -> tuple[Parser, np.ndarray]:
    """Find the columns of numbers and dates, and return their parser and their values.

    A column is read by the convention that its own cells prove. Failing that, it is read by
    `mark`, the table's decimal mark, or by the convention that the other columns prove.
    """
    kinds = np.array([dtype.kind for dtype in frame.dtypes], str)
    is_date, is_kept = kinds == "M", np.isin(kinds, [*"biufmM"])
    proofs: dict[int, str | None] = {}
    for at in np.flatnonzero(~is_kept).tolist():
        if (kind := parsing.holds(column := frame.iloc[:, at])) != "text":
            is_kept[at], is_date[at] = True, kind == "date"
            proofs[at] = parsing.convention(column, kind == "date")
    proven, floats = {*proofs.values()}, np.flatnonzero(kinds == "f")
    marks, orders = proven & {".", ","}, proven & {parsing.DAY, parsing.MONTH}
    if not mark and not marks:  # take what the floats would prove if they were saved as text
        head = _head(frame, floats[:_HEAD_COLUMNS])
        mark = parsing.decimal_mark(map(str, head[head != head.round()].tolist()))
    elif not mark and (mark := _only(marks)) == ",":  # but floats with fractions had a point
        head = _head(frame, floats)
        proofs |= dict.fromkeys(floats[(np.abs(head - head.round()) > 0).any(axis=0)], ".")
    places, order = np.flatnonzero(is_kept), _only(orders)
    conventions = [proofs.get(at) or (order if is_date[at] else mark) for at in places.tolist()]
    frame = frame.iloc[:, places]
    parser = Parser(frame.columns.tolist(), is_date[places], conventions, as_printed)
    return parser, parser.parse(frame, is_new=False)


@dataclass(frozen=True)
class Measures(Parser):
    """Fills gaps with the median, and standardizes. Each array has a value for each column."""

    medians: np.ndarray
    knees: np.ndarray  # where the log scale sets in; 0 for a linear one
    centers: np.ndarray
    scales: np.ndarray
    limit: float | None  # at which scaled values are clipped; None unless they are standardized
    discrete: list[str]  # the columns that hold a few values
    is_bag: bool  # many columns that are mostly zero, such as counts of words, stay sparse

    @staticmethod
    def fit(
        parser: Parser, values: np.ndarray, scale: bool, is_bag: bool
    ) -> tuple[Measures, np.ndarray]:
        """Also return the raw values of these rows. It fills the gaps of `values` in place."""
        step = 1 + values.shape[1] // max(_FITTED_CELLS // len(values), _MIN_FITTED_ROWS)
        medians = np.concatenate([_medians(values[block], step) for block in row_blocks(values)])
        zeros = np.zeros(len(values))
        inherited = parser.columns, parser.is_date, parser.conventions, parser.as_printed
        plain = Measures(*inherited, medians, zeros, zeros, zeros + 1, None, [], is_bag)
        raw = plain._filled(values)
        if not scale:
            return plain, raw
        if is_bag:
            return replace(plain, scales=values.sum(axis=1) / (values > 0).sum(axis=1)), raw
        some = values[:, ::step]
        scalings = np.empty((3, len(values)))
        for block in row_blocks(some):
            scalings[:, block] = _scalings(some[block])
        for at in np.flatnonzero(np.ptp(some, axis=1) == 0):  # the sample missed the rare values
            scalings[:, [at]] = _scalings(values[[at]])
        knees, centers, scales = scalings
        some = np.sort(values[:, :: 1 + values.shape[1] // 1000])
        is_few = np.count_nonzero(np.diff(some), axis=1) < min(_MAX_DISCRETE, some.shape[1] // 2)
        discrete = [*compress(parser.columns, is_few)]
        scaled = replace(
            plain, knees=knees, centers=centers, scales=scales, limit=_CLIP, discrete=discrete
        )
        return scaled, raw

    @property
    def notes(self) -> dict[str, str]:
        if self.is_bag:
            return dict.fromkeys(self.columns, "counts, mostly zero")
        scaling = ", standardized" * bool(self.limit)
        kinds = np.where(self.is_date, "date, in years", "number").tolist()
        return {
            name: kind + scaling + " on a log scale" * (knee > 0)
            for name, kind, knee in zip(self.columns, kinds, self.knees.tolist(), strict=True)
        }

    def raw(self, frame: pd.DataFrame) -> np.ndarray:
        return self._filled(self.parse(frame[self.columns], is_new=True))

    def readable(self, frame: pd.DataFrame) -> Readable:
        values = self.parse(frame[self.columns], is_new=True).T
        if self.is_bag:
            return Readable(sp.csr_array(values), self.columns, "counts")
        pairs = zip(self.columns, self.is_date, strict=True)
        units = [DATE if is_date else unit_of(frame[name]) for name, is_date in pairs]
        return Readable(values, self.columns, units=units)

    def scaled(self, raw: np.ndarray) -> np.ndarray | sp.csr_array:
        values, out = raw.T, np.empty(raw.shape[::-1], np.float32)
        for block in row_blocks(values):
            part = _on_log_scale(values[block], self.knees[block]) - self.centers[block, None]
            part /= self.scales[block, None]
            with np.errstate(over="ignore"):  # infinity is refused where attributes are checked
                out[block] = part.clip(-self.limit, self.limit, part) if self.limit else part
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


def _only(proofs: set[str | None]) -> str | None:
    return next(iter(proofs)) if len(proofs) == 1 else None


def _head(frame: pd.DataFrame, places: np.ndarray) -> np.ndarray:
    return frame.iloc[:_HEAD_ROWS, places].to_numpy(np.float64, na_value=np.nan)


def _float_size(dtype: Any) -> int:
    """The bytes of the float that a numeric dtype is converted to, and 0 for other dtypes."""
    if dtype.kind == "f":
        return min(getattr(dtype, "subtype", dtype).itemsize, 8)  # a sparse dtype has a subtype
    return 8 if dtype.kind in "biu" else 0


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
    """Of every `step`-th value, but of all values where they will fill gaps."""
    gaps = np.count_nonzero(np.isnan(values), axis=1)
    medians = np.median(values[:, ::step], axis=1)
    medians[gaps > 0] = _median_of(np.sort(values[gaps > 0]), 0, values.shape[1] - gaps[gaps > 0])
    return medians


def _median_of(ordered: np.ndarray, start: np.ndarray | int, stop: np.ndarray | int) -> np.ndarray:
    """The median of `row[start:stop]` for each sorted row."""
    rows, twice = np.arange(len(ordered)), start + stop
    last = ordered.shape[1] - 1
    return (ordered[rows, (twice - 1) // 2] + ordered[rows, np.minimum(twice // 2, last)]) / 2


def _on_log_scale(values: np.ndarray, knees: np.ndarray) -> np.ndarray:
    if (is_log := knees > 0).any():
        values = values.copy()
        values[is_log] = np.arcsinh(values[is_log] / knees[is_log, None])
    return values


def _scalings(values: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return knees, centers and scales, none of which depends on the unit or on an outlier."""
    some, n = np.sort(values), values.shape[1]
    margin = -(-n // 100) * (n >= 20)
    knees = _median_of(some, np.count_nonzero(some <= 0, axis=1), n)
    knees = np.where((some[:, 0] >= 0) & (some[:, -1 - margin] > _LONG_TAIL * knees), knees, 0)
    some = _on_log_scale(some, knees)
    usual = some.clip(some[:, [margin]], some[:, [-1 - margin]])
    steps = np.sort(np.abs(some - some[:, [n // 2]]))
    # In a column that mostly holds one value, standardizing would blow the rare others up. So the
    # usual step counts as much as a change of category does.
    n_steps = np.count_nonzero(steps, axis=1)
    least = _median_of(steps, n - n_steps, n) / np.sqrt(2) * (2 * n_steps <= n)
    return knees, usual.mean(axis=1), np.maximum(usual.std(axis=1), least)
