"""A column that is tabulated by cluster, and is no attribute."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import pandas as pd

from dcpfast.preprocessing.columns import parsing
from dcpfast.preprocessing.columns.base import is_id_name
from dcpfast.preprocessing.columns.nested import flat
from dcpfast.preprocessing.columns.roles import are_whole, bare, is_serial_name
from dcpfast.preprocessing.columns.units import DATE, unit_of
from dcpfast.preprocessing.study import Groups

COMPARED_NOTE = "left out: it is compared with the clusters"
_POSTAL = ("zip", "zipcode", "postcode", "postalcode", "plz")
_FEW, _FEW_WHOLE, _MOST_CODES = 12, 20, 64  # distinct values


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
    is_category = is_category or _names_codes(str(column.name))
    if not is_category and column.nunique() > _FEW and (kind := parsing.holds(column)) != "text":
        if kind == "date":
            return Measured(str(column.name), parsing.years(column), DATE)
        values = parsing.numbers(column, mark)
        if not _are_codes(values := np.where(np.isfinite(values), values, np.nan)):
            return Measured(str(column.name), values, unit_of(column))
    return Groups.of(column.to_frame(str(column.name)), str(column.name))


def _names_codes(name: str) -> bool:
    return is_id_name(name) or is_serial_name(name) or bare(name) in _POSTAL


def _are_codes(values: np.ndarray) -> bool:
    """Whether they are a few whole numbers, or count from -1, 0 or 1 as clusters do."""
    found = np.unique(values[~np.isnan(values)])
    is_counted = np.isin(found[:1], (-1, 0, 1)).all() and (np.diff(found) == 1).all()
    return bool(
        are_whole(found).all() and len(found) <= (_MOST_CODES if is_counted else _FEW_WHOLE)
    )
