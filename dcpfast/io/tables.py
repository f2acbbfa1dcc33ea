"""Reads a table from a text file, a workbook or a Parquet file."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
import pandas as pd

from dcpfast.io.files import PARQUET, errors_in, extra, parsing, require_room, suffix_of, unpacked
from dcpfast.io.text.delimited import Delimited
from dcpfast.io.text.dialect import Dialect
from dcpfast.io.text.header import MOST_COLUMNS
from dcpfast.preprocessing.columns.base import folded, is_id_name, listed
from dcpfast.preprocessing.columns.names import end_columns, surely_ends
from dcpfast.preprocessing.columns.parsing import numbers
from dcpfast.preprocessing.columns.roles import bare
from dcpfast.preprocessing.ids import IdColumn, NodeIndex, as_text

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
SPREADSHEETS = (".csv", ".tsv", ".tab", *WORKBOOKS, *PARQUET)
_LINE_END = re.compile(r"\r\n?|\n")
_GROWTH = 4  # a parsed table and its text, over the size of the file


@dataclass
class Table:
    """A data frame, and how it was read."""

    source: str
    frame: pd.DataFrame  # with text for names; without a header they are "1", "2", and so on
    dialect: Dialect = field(default_factory=partial(Dialect, header=True))  # as it was found
    note: str = ""  # the dialect in words, and the lines that were skipped
    first_line: str = ""
    reread: Callable[[list[str]], pd.DataFrame] | None = None  # columns, as the file has them
    flip_header: Callable[[], Table] | None = None  # rereads it with or without one, if in doubt
    _texts: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    @property
    def has_header(self) -> bool:
        return bool(self.dialect.header)

    @cached_property
    def names(self) -> list[str]:
        return self.frame.columns.tolist()

    def find(self, name: str) -> str | None:
        """Find a column, by its exact name if one has it."""
        forms: tuple[Callable[[str], str], ...] = (str, folded, bare)
        matches = (c for form in forms for c in self.names if form(c) == form(name) != "")
        return next(matches, None)

    def column(self, name: str, flag: str) -> str:
        """As `find`, for a column that the option `flag` names and that must exist."""
        if (found := self.find(name)) is None:
            raise ValueError(
                f"{flag}: {self.source} has no column {name!r}; it has {listed(self.names, 30)}"
            )
        return found

    def numbers(self, name: str) -> np.ndarray:
        with errors_in(self.source):
            return numbers(self.frame[name], self.dialect.decimal)

    def text(self, name: str) -> np.ndarray:
        """A column's cells as they are written, so that 007 stays 007. An empty one is ""."""
        if name not in self._texts:
            column = self.frame[name]
            if self.reread and column.dtype != object:
                column = self.cells([name])[name]
            self._texts[name] = as_text(column)
        return self._texts[name]

    def cells(self, names: list[str] | None = None) -> pd.DataFrame:
        """Columns as the file has them: the text of a text file, or the values of another."""
        names = self.names if names is None else names
        return self.reread(names).loc[self.frame.index] if self.reread else self.frame[names]

    def id_column(self, name: str) -> IdColumn:
        return IdColumn(self.frame[name], partial(self.text, name))

    def node_index(self, name: str) -> NodeIndex:
        return NodeIndex(self.text(name), column=name)


def read_table(path: Path, dialect: Dialect) -> Table:
    """Of a workbook, read the first sheet."""
    if suffix_of(path) in WORKBOOKS:
        return next(iter(read_sheets(path).values()))(dialect)
    with unpacked(path) as plain:
        files = plain.rglob("*") if plain.is_dir() else [plain]
        require_room(path, _GROWTH * sum(file.stat().st_size for file in files))
        if suffix_of(path) in PARQUET:
            return _read_parquet(plain, path)
        return _from_text(plain.read_bytes(), str(path), dialect)


def _from_text(
    data: bytes, source: str, dialect: Dialect, grid: pd.DataFrame | None = None
) -> Table:
    """`grid` is the sheet that the text was made from."""
    with errors_in(source):
        text = Delimited(data, source, dialect)
        layout = text.layout
        header = [*(layout.names.cells if layout.names else []), *[""] * layout.width]
        ids = [at for at, name in enumerate(header[:MOST_COLUMNS]) if name and is_id_name(name)]
        frame = text.read(as_text=ids if len(ids) == 1 and not end_columns(header[:9]) else ())
    # A separator at the end of each line makes a column without a name or a value.
    unnamed = (at for at in frame.columns if not header[at] and str(at + 1) not in dialect.columns)
    if empty := [at for at in unnamed if frame[at].isna().all()]:
        frame = frame.drop(columns=empty)
    header = [header[at] for at in frame.columns]
    if layout.names and header and not header[0]:
        header[0] = "index"  # as pandas and R write it
    places = dict(zip(_unique(header), frame.columns, strict=True))
    frame.columns = [*places]
    is_sure = dialect.header is not None or surely_ends(header[:MOST_COLUMNS])
    other = replace(dialect, sep=layout.sep, header=not layout.names)

    def reread(names: list[str]) -> pd.DataFrame:
        wanted = [places[name] for name in names]
        cells = text.texts(wanted) if grid is None else _by_line(grid, frame.index).iloc[:, wanted]
        return cells.set_axis(names, axis=1)

    return Table(
        source,
        frame,
        Dialect(layout.sep, text.mark, header=bool(layout.names)),
        text.note,
        "".join(text.head[:1]),
        reread,
        None if is_sure else partial(_from_text, data, source, other, grid),
    )


def _by_line(grid: pd.DataFrame, lines: pd.Index) -> pd.DataFrame:
    """The rows of a sheet that begin on these lines of its text."""
    texts = ("\0".join(cell for cell in row if isinstance(cell, str)) for row in grid.to_numpy())
    heights = np.array([1 + len(_LINE_END.findall(text)) for text in texts])
    rows = grid.iloc[heights.cumsum().searchsorted(lines)].set_axis(lines)
    return rows.mask(rows == "")


def _unique(header: list[str]) -> list[str]:
    """Number the repeats of a name, and name an unnamed column after its place."""
    seen: Counter[str] = Counter()
    names = []
    for number, cell in enumerate(header, start=1):
        seen[name := cell or str(number)] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def read_sheets(path: Path) -> dict[str, Callable[[Dialect], Table]]:
    """Each sheet that is not empty goes through the text reader, which finds titles and headers."""
    with unpacked(path) as plain, parsing(path, "a workbook"):
        require_room(path, 50 * plain.stat().st_size)
        options = {"header": None, "dtype": object, "na_filter": False, "engine": "calamine"}
        grids = pd.read_excel(plain, sheet_name=None, **options)

    def read(name: str, dialect: Dialect) -> Table:
        data = grids[name].to_csv(header=False, index=False).encode()
        written = replace(dialect, sep=",", decimal=".", encoding="utf-8")
        table = _from_text(data, f"{path} (sheet {name!r})", written, grids[name])
        found = replace(table.dialect, sep=None, decimal=dialect.decimal)
        return replace(table, dialect=found, note=f"sheet {name!r},{table.note.split('UTF-8,')[1]}")

    if not any(grid.size for grid in grids.values()):
        raise ValueError(f"{path} is empty")
    return {name: partial(read, name) for name, grid in grids.items() if grid.size}


def _read_parquet(plain: Path, path: Path) -> Table:
    extra("pyarrow", "parquet", path)
    with parsing(path, "a Parquet file"):
        # Nullable types, since a gap would turn a column of long ids into floats.
        frame = pd.read_parquet(plain, engine="pyarrow", dtype_backend="numpy_nullable")
    counts = frame.index.equals(pd.RangeIndex(len(frame))) or not frame.index.is_unique
    has_ids = any(frame.index.names) or not counts
    frame = frame.reset_index(drop=not has_ids, allow_duplicates=True)
    frame.columns = _unique([str(name) for name in frame.columns])
    return Table(str(path), frame)
