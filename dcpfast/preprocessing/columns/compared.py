"""A column that is tabulated by cluster, and is no attribute."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from dcpfast.preprocessing.columns import parsing
from dcpfast.preprocessing.columns.nested import flat
from dcpfast.preprocessing.columns.units import DATE, unit_of
from dcpfast.preprocessing.study import Groups

COMPARED_NOTE = "left out: it is compared with the clusters"
_FEW, _MOST_CODES = 12, 64  # distinct values


class Measured(NamedTuple):
    """A column of many different numbers or dates."""

    column: str
    values: np.ndarray  # (N,) with NaN for a gap
    unit: str


Compared = Groups | Measured


def compared(column: pd.Series, mark: str | None = None) -> Compared:
    """`mark` is the table's decimal mark. Numbers that only tell groups apart are taken as such."""
    column = flat(column)
    is_category = isinstance(column.dtype, pd.CategoricalDtype)
    if not is_category and column.nunique() > _FEW and (kind := parsing.holds(column)) != "text":
        if kind == "date":
            return Measured(str(column.name), parsing.years(column), DATE)
        values = parsing.numbers(column, mark)
        if not _are_codes(values := np.where(np.isfinite(values), values, np.nan)):
            return Measured(str(column.name), values, unit_of(column))
    return Groups.of(column.to_frame(str(column.name)), str(column.name))


def _are_codes(values: np.ndarray) -> bool:
    """Whether they count from -1, 0 or 1, as the clusters of another program do."""
    found = np.unique(values[~np.isnan(values)])
    is_counted = np.isin(found[:1], (-1, 0, 1)).all() and (np.diff(found) == 1).all()
    return len(found) <= _MOST_CODES and bool(is_counted)
