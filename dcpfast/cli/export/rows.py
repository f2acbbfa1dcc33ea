"""The user's own rows, and the results beside them."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from dcpfast.core import memory
from dcpfast.explanation import tables
from dcpfast.explanation.profiles import Profiles
from dcpfast.io.dataset import Dataset
from dcpfast.preprocessing.columns.base import folded
from dcpfast.preprocessing.columns.parsing import NO_VALUE, convention

MOST_ADDED = 10  # columns: the node, four results, and three levels with two names
_CELL_BYTES = 100
# Neither 007, +49 nor a card's number, which has more digits than a spreadsheet keeps.
_WHOLE = re.compile(r"0|-?[1-9][0-9]{0,14}")
_NUMBER = (  # Nor 2E10, which is more often a code; nor more digits than a float prints with
    r"(?!.*[1-9][0-9]{{17}})-?(0|[1-9][0-9]{{0,14}}|(?=[{0}][0-9]))"
    r"([{0}][0-9]+([eE][+-]?[0-9]{{1,2}})?|[eE][+-][0-9]{{1,2}})?"
)
_GROUPED = r"-?[1-9][0-9]{{0,2}}(?![{0}])([.,'\s])[0-9]{{3}}(\1[0-9]{{3}})*([{0}]|\Z)"  # 1,200.5


def require_room(path: Path, data: Dataset) -> None:
    n_cells = len(data.nodes) * MOST_ADDED + (data.table.frame.size if data.table else 0)
    memory.require(_CELL_BYTES * n_cells, f"Writing {path}", "Leave --export out.")


def _own_rows(data: Dataset, as_written: bool) -> pd.DataFrame:
    """All columns of the table of nodes, if there is one. Gaps are NA.

    A text file's plain numbers become numbers, or `as_written` only get their usual spelling.
    """
    if (table := data.table) is None:
        return pd.DataFrame(index=range(len(data.nodes)))
    cells = table.cells().reset_index(drop=True).rename(columns=str)
    if table.dialect.sep is None:  # the file has types of its own
        return cells

    def typed(name: str) -> pd.Series:
        mark = convention(cells[name], is_date=False) or table.dialect.decimal or "."
        number, grouped = (re.compile(form.format(mark)) for form in (_NUMBER, _GROUPED))
        codes, values = pd.factorize(cells[name])
        is_key = name in (data.id_column, data.title_column)
        texts = np.full(len(values) + 1, None)  # the last is for gaps
        for at, value in enumerate(values):
            text = value.strip()
            if name not in data.notes and (groups := grouped.match(text)):
                text = text.replace(groups[1], "")
            if (_WHOLE if is_key else number).fullmatch(text):
                texts[at] = text.replace(mark, ".")
            elif is_key or folded(text) not in NO_VALUE:
                return cells[name]
        spellings = {*filter(None, texts)}
        # In a column that the fit did not read as numbers, 1.1 and 1.10 may be two codes.
        if not spellings or (name in data.notes and len({*map(float, spellings)}) < len(spellings)):
            return cells[name]
        if as_written:
            return pd.Series(texts[codes]).fillna(cells[name])
        numbers = pd.Series(texts.astype(np.float64)[codes])
        return numbers.astype("Int64") if all(map(_WHOLE.fullmatch, spellings)) else numbers

    return pd.DataFrame({name: typed(name) for name in cells.columns})


def with_results(data: Dataset, profiles: Profiles, as_written: bool = False) -> pd.DataFrame:
    """The user's columns keep their names, so one of ours may get a prefix."""
    own, added = _own_rows(data, as_written), tables.results(profiles)
    if data.id_column is None:
        added.insert(0, "node", data.nodes)
    added.columns = tables.free_names(added.columns, own.columns, "dcpfast_")
    n_before = int(data.id_column is None and data.ids is not None and data.ids.dtype == object)
    return pd.concat([added.iloc[:, :n_before], own, added.iloc[:, n_before:]], axis=1)


def cell_text(value: object) -> str:
    """numpy would leave out the middle of a long array."""
    return str(value.tolist() if isinstance(value, np.ndarray) else value)


def plain(value: Any) -> Any:
    """A cell in Python's own types, and None for a gap."""
    if isinstance(value, np.generic):
        value = float(str(value)) if isinstance(value, np.floating) else value.item()
    is_gap = value is pd.NA or value is pd.NaT or (isinstance(value, float) and value != value)
    return None if is_gap else value
