"""Reads a table from a text file, a workbook or a Parquet file."""

from __future__ import annotations

import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pandas as pd

from dcpfast.columns import spelling
from dcpfast.columns.base import folded, is_id_name, listed
from dcpfast.columns.nested import unnested
from dcpfast.io.delimited import Delimited
from dcpfast.io.files import extra, parsing, require_room, suffix_of, unpacked
from dcpfast.io.names import CLASSES, bare, end_columns

WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
PARQUET = (".parquet", ".pq")
SPREADSHEETS = (".csv", ".tsv", ".tab", *WORKBOOKS, *PARQUET)
_TOTALS = ("total", "totals", "grand total", "sum")
_GROWTH = 4  # a parsed table and its text, over the size of the file


@dataclass(frozen=True)
class Dialect:
    """How a text file is written. What is None is found from the file."""

    sep: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    header: bool | None = None


@dataclass
class Table:
    source: str
    frame: pd.DataFrame  # with text for names; without a header they are "1", "2", and so on
    has_header: bool = True
    mark: str | None = None  # the decimal mark, where it is known
    reread: Callable[[str], pd.Series] | None = None  # a column, as it is written
    class_names: frozenset[str] = CLASSES  # those of a column of classes, in this format
    _texts: dict[str, np.ndarray] = field(default_factory=dict, init=False)

    @property
    def names(self) -> list[str]:
        return self.frame.columns.tolist()

    def find(self, name: str) -> str | None:
        """Find a column, by its exact name if one has it."""
        forms: tuple[Callable[[str], str], ...] = (str, folded, bare)
        matches = (c for form in forms for c in self.names if form(c) == form(name) != "")
        return next(matches, None)

    def column(self, name: str, flag: str) -> str:
        if (found := self.find(name)) is None:
            raise ValueError(
                f"{flag}: {self.source} has no column {name!r}; it has {listed(self.names, 30)}"
            )
        return found

    def numbers(self, name: str) -> np.ndarray:
        with _blaming(self.source):
            return spelling.numbers(self.frame[name], self.mark)

    def text(self, name: str) -> np.ndarray:
        """A column's cells as they are written, so that 007 stays 007. An empty one is ""."""
        if name not in self._texts:
            column = self.frame[name]
            if self.reread and column.dtype != object:
                column = self.reread(name).loc[self.frame.index]
            self._texts[name] = as_text(column)
        return self._texts[name]


def as_text(column: pd.Series) -> np.ndarray:
    if column.dtype.kind == "f" and column.equals(column.round()) and column.abs().max() < 2**63:
        column = column.astype("Int64")  # whole numbers, which a gap has made floats
    cells = column.to_numpy(object, na_value="").tolist()
    return np.fromiter(map(str.strip, map(str, cells)), object, len(cells))


def read_table(path: Path, has_header: bool | None = None, separator: str | None = None) -> Table:
    """Of a workbook, read the first sheet."""
    if suffix_of(path) in WORKBOOKS:
        return next(iter(read_sheets(path).values()))()
    with unpacked(path) as plain:
        return from_unpacked(plain, path, has_header, separator)


def from_unpacked(
    plain: Path, path: Path, has_header: bool | None = None, separator: str | None = None
) -> Table:
    """Read text or Parquet from `plain`. Messages name `path`."""
    require_room(path, _GROWTH * plain.stat().st_size)
    if suffix_of(path) in PARQUET:
        return _read_parquet(plain, path)
    return from_text(plain.read_bytes(), str(path), has_header, separator)


def from_text(
    data: bytes, source: str, has_header: bool | None = None, separator: str | None = None
) -> Table:
    with _blaming(source):
        text = Delimited(data, source, has_header, separator)
        layout = text.layout
        header = [*(layout.names or []), *[""] * layout.width][: layout.width]
        ends = end_columns(header) or ()
        ids = [at for at, name in enumerate(header) if name and is_id_name(name) and not ends]
        frame = text.read(as_text=ids if len(ids) == 1 else ())
    if len(frame) > 2 and folded(frame.iat[-1, 0]).rstrip(":") in _TOTALS:
        frame = _without_totals(frame, source)
    for at in [at for at in frame if not header[at] and frame[at].isna().all()]:
        del frame[at]
    header = [header[at] for at in frame.columns]
    if layout.names and header and not header[0]:
        header[0] = "index"  # as pandas and R write it
    places = dict(zip(_unique(header), frame.columns, strict=True))
    frame.columns = [*places]

    def reread(name: str) -> pd.Series:
        return text.texts([places[name]]).iloc[:, 0]

    return Table(source, frame, layout.names is not None, layout.mark, reread)


def _without_totals(frame: pd.DataFrame, source: str) -> pd.DataFrame:
    """A node may be called Total, but its numbers are not the sums of the others'."""
    numbers = frame.select_dtypes("number")
    if not np.isclose(numbers.iloc[:-1].sum(), numbers.iloc[-1], 1e-3).any():
        return frame
    warnings.warn(f"{source}: skipped the last row, which holds totals.", stacklevel=1)
    return frame.iloc[:-1]


@contextmanager
def _blaming(source: str) -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise ValueError(f"{source} is not UTF-8 text; save it as UTF-8") from None
    except ValueError as error:
        raise ValueError(f"{source}: {error}") from None


def _unique(header: list[str]) -> list[str]:
    seen: Counter[str] = Counter()
    names = []
    for number, cell in enumerate(header, start=1):
        seen[name := cell or str(number)] += 1
        names.append(name if seen[name] == 1 else f"{name} ({seen[name]})")
    return names


def read_sheets(path: Path) -> dict[str, Callable[[], Table]]:
    """Each sheet that is not empty goes through the text reader, which finds titles and headers."""
    with unpacked(path) as plain, parsing(path, "a workbook"):
        require_room(path, 50 * plain.stat().st_size)
        options = {"header": None, "dtype": object, "na_filter": False, "engine": "calamine"}
        grids = pd.read_excel(plain, sheet_name=None, **options)

    def reader(name: str) -> Callable[[], Table]:
        def read() -> Table:
            data = grids[name].to_csv(header=False, index=False).encode()
            return from_text(data, f"{path} (sheet {name!r})", separator=",")

        return read

    if sheets := {name: reader(name) for name, grid in grids.items() if grid.size}:
        return sheets
    raise ValueError(f"{path} is empty")


def _read_parquet(plain: Path, path: Path) -> Table:
    extra("pyarrow", "parquet", path)
    with parsing(path, "a Parquet file"):
        # Nullable types, since a gap would turn a column of long ids into floats.
        frame = pd.read_parquet(plain, engine="pyarrow", dtype_backend="numpy_nullable")
    has_ids = any(frame.index.names) or not frame.index.equals(pd.RangeIndex(len(frame)))
    frame = frame.reset_index(drop=not has_ids, allow_duplicates=True)
    frame.columns = _unique([str(name) for name in frame.columns])
    return Table(str(path), unnested(frame))
