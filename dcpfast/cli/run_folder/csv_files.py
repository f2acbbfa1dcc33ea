"""Writes CSV files in which no text is taken for a formula."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TextIO

import numpy as np
import pandas as pd

from dcpfast.core.mapped import slices
from dcpfast.preprocessing.columns.units import CURRENCIES

_LINES = 2**14  # at a time
_QUOTED = re.compile(r'[",\r\n]')
_AMOUNT = rf"[+-][{CURRENCIES}]?[.,]?\d[\d.,]*([eE][+-]?\d+|%)?"
_FORMULA = re.compile(rf"(?!{_AMOUNT}\Z)\s*[=+\-@](?!\Z)")


def new_csv(path: Path) -> TextIO:
    return path.open("w", encoding="utf-8", errors="backslashreplace", newline="")


def write_table(path: Path, table: pd.DataFrame, float_format: str | None = None) -> None:
    table = table.rename(columns=_inert)
    for name in table.columns[[dtype.kind == "O" for dtype in table.dtypes]]:
        table[name] = pd.Series([*map(_inert, table[name].tolist())], table.index, object)
    with new_csv(path) as file:  # with this line end, a cell that holds either part is quoted
        table.to_csv(file, index=False, float_format=float_format, lineterminator="\r\n")


def write_columns(file: TextIO, nodes: np.ndarray, columns: Mapping[str, np.ndarray]) -> None:
    """The columns hold numbers. One format for many lines is faster than `csv`."""
    file.write(",".join(["node", *columns]) + "\n")
    forms = ("%.6f" if values.dtype.kind == "f" else "%d" for values in columns.values())
    line = ",".join(["%s", *forms]) + "\n"
    for rows in slices(len(nodes), _LINES):
        cells = np.empty((len(nodes[rows]), 1 + len(columns)), object)
        cells[:, 0] = (
            nodes[rows] if nodes.dtype.kind in "iu" else [*map(_cell, nodes[rows].tolist())]
        )
        for at, values in enumerate(columns.values(), start=1):
            cells[:, at] = values[rows]
        file.write(line * len(cells) % tuple(cells.ravel()))


def _inert(cell: Any) -> Any:
    """Put an apostrophe before a text that a spreadsheet would run. An array is written whole."""
    if isinstance(cell, np.ndarray):
        return cell.tolist()
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def _cell(node: object) -> str:
    text = _inert(str(node))
    return '"' + text.replace('"', '""') + '"' if _QUOTED.search(text) else text
