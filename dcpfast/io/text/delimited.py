"""Parses a text file with pandas, and accounts for each of its lines."""

import csv
import io
import json
import re
import warnings
from collections import defaultdict
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import chain, compress
from typing import Any

import numpy as np
import pandas as pd

from dcpfast.io.text.dialect import COLONS, NO_SEPARATOR, SEPARATORS, Dialect, Row, split
from dcpfast.io.text.header import LIKE, MOST_COLUMNS, columns_of, votes
from dcpfast.io.text.layout import find_layout
from dcpfast.preprocessing.columns.base import folded, listed
from dcpfast.preprocessing.columns.parsing import (
    NO_VALUE,
    ambiguous_numbers,
    decimal_mark,
    is_number,
    numbers,
)

_GAPS = ["NaN", "NaT", *(form(w) for w in NO_VALUE for form in (str, str.upper, str.title))]
_PLAIN = r"(?!0\d+$)[+-]?(\d*[{}]?\d*(e[+-]?\d+)?|inf)"  # a leading zero marks a code
_LETTER = re.compile(r"(?m)^[^#%\n]*[^-+.,;|\deE\s#%]")  # outside a comment
_MOST_LINES, _FEWEST_LINES, _MOST_BYTES = 1000, 30, 2**15  # of the head, which shows the layout
_WIDE, _FOOT = 2000, 8  # columns; the last lines
_FEW_ROWS = 10  # among which one gap may well be the last by chance
_TOTALS = re.compile(r"((grand )?totals?|sum(me)?|gesamt|all|average|mean|nan):?")
_FOOTNOTE = re.compile(
    r"(?i)\*+ [a-z]{5}|(sources?|notes?|quelle|date|(creat|generat|export)ed[\w ]*):"
)
_MARKS = {".": "decimal point", ",": "decimal comma"}
_EMPTY, _TITLE = "empty", "above the rows"


class Delimited:
    """A text file and its layout.

    In the frames that it gives, the index is each row's line number, and the columns are numbered
    from 0.
    """

    def __init__(self, data: bytes, source: str, dialect: Dialect) -> None:
        self._encoding = dialect.encoding or json.detect_encoding(data).removesuffix("-sig")
        self._data = data
        if self._encoding != "utf-8" or not data.isascii():
            text = data.decode(self._encoding).removeprefix("\ufeff")
            top = text[: text.find("\n") + 1]  # concatenated files repeat it, with a BOM
            self._data = text.replace(f"\ufeff{top}", top).encode()
        if re.match(rb"\d+::[^\n,;\t]*::", self._data) and not dialect.sep:
            self._data = self._data.replace(b"::", COLONS.encode())
        if b"\0" in self._data:
            raise UnicodeError
        self._source, self._dialect = source, dialect
        self.head = self._first_lines()
        if " # " in (head := "".join(self.head)) and not _LETTER.search(head):  # `1 2 # note`
            self._data = re.sub(rb"(?<=\d)[ \t]+#[ \t][^\r\n]*", b"", self._data)
            self.head = self._first_lines()
        self.layout = layout = find_layout(self.head, dialect, ".csv" in source.lower())
        self._start = sum(len(line.encode()) for line in self.head[: layout.start])
        self._sep = layout.sep
        self._lines: list[int] = []
        usual = dialect.usual and dialect.usual.decimal
        marks = dialect.columns.values() or [decimal_mark({*chain(*layout.numeric_columns)}), usual]
        self.mark = next((m for m in (dialect.decimal, *marks) if isinstance(m, str)), None)
        self._check_thousands()
        self._skipped: dict[str, list[int]] = defaultdict(list)
        names = range(layout.names.line, layout.names.last_line + 1) if layout.names else ()
        for line, text in enumerate(self.head[: layout.start], 1):
            if line not in names:
                self._skipped[_EMPTY if _is_blank(text) else _TITLE].append(line)

    def _first_lines(self) -> list[str]:
        """The lines that show the layout. They end outside quotes, unless one is never closed."""
        lines, size, n_quotes = [], 0, 0
        for line in io.TextIOWrapper(io.BytesIO(self._data), "utf-8", newline=""):
            lines.append(line)
            size += 0 if line.startswith(("# ", "% ")) else len(line)
            n_quotes += line.count('"')
            enough = _FEWEST_LINES if size > _MOST_BYTES else _MOST_LINES
            if len(lines) >= enough + n_quotes % 2 * _MOST_LINES:
                break
        return lines

    def _check_thousands(self) -> None:
        """Semicolons often go with decimal commas, and other separators with points."""
        seps = {self._sep, (self._dialect.usual and self._dialect.usual.sep) or self._sep}
        is_moved = self._dialect.columns and len(seps) > 1
        if self._dialect.decimal or ";" not in seps or (self.mark and not is_moved):
            return
        for cells in self.layout.numeric_columns:
            unclear = [cell for cell in ambiguous_numbers(cells) if (self.mark or ",") not in cell]
            if unclear and (self.mark or any(map(str.isdecimal, cells))):
                raise ValueError(f"{unclear[0]!r} could have decimals or thousands. Pass --decimal")

    @property
    def note(self) -> str:
        sep, names = self.layout.sep, self.layout.names
        apart = f"separated by {SEPARATORS.get(sep, repr(sep))}"
        parts = [
            "one column" if sep == NO_SEPARATOR else apart,
            _MARKS.get(self.mark or ""),
            self._encoding.upper(),
            f"header on line {names.line}" if names else "no header",
        ]
        counts = [f"{len(at):,} {why} ({listed(at, 3)})" for why, at in self._skipped.items()]
        skipped = f"; lines skipped: {', '.join(counts)}" if counts else ""
        return ", ".join(filter(None, parts)) + skipped

    def read(self, as_text: Collection[int]) -> pd.DataFrame:
        """Let pandas parse the bytes as they are. Only if that goes wrong, clean them line by line.

        Columns of plain numbers are parsed, except those in `as_text`. All others stay text.
        """
        layout, fitted = self.layout, {folded(c): m for c, m in self._dialect.columns.items()}
        if fitted:
            names = layout.names.cells if layout.names else range(1, layout.width + 1)
            marks = (fitted.get(folded(name)) for name in names)
            texts = {at for at, mark in enumerate(marks) if not mark or mark != self.mark}
        else:
            columns = enumerate(columns_of(layout.rows, layout.width))
            is_plain = re.compile(_PLAIN.format(self.mark or "."), re.IGNORECASE).fullmatch
            texts = {at for at, cells in columns if not (cells and all(map(is_plain, cells)))}
        texts.update(as_text)
        frame = None
        with suppress(pd.errors.ParserError):
            frame = self._parse(texts)
        if frame is None or not self._is_regular(frame, texts):
            self._rewrite()
            frame = self._parse(texts)
        if mixed := _mixed(frame, texts):
            frame = self._parse(texts := texts | mixed)
            if not (self.mark or fitted):
                self.mark = decimal_mark(frame[[*mixed]].iloc[:: 1 + len(frame) // 5000].stack())
                frame = self._parse(texts) if self.mark == "," else frame
        return self._without_totals(frame)

    def texts(self, places: list[int]) -> pd.DataFrame:
        """Read columns again, exactly as they are written."""
        return self._parse({*places}, usecols=places)[places]

    def _parse(self, texts: set[int], **options: Any) -> pd.DataFrame:
        places, is_narrow = range(self.layout.width), self.layout.width < _WIDE
        gaps = _GAPS if is_narrow else ["", "NA", "NaN", "nan"]  # the rest are read later
        if not re.compile(rb"\S").search(self._data, self._start):
            return pd.DataFrame(columns=places)
        (rows := io.BytesIO(self._data)).seek(self._start)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of mixed types, which `read` handles
            frame = pd.read_csv(
                rows,
                sep=self._sep,
                names=places,
                index_col=False,
                dtype=dict.fromkeys(texts, object) or None,
                na_values={at: [""] if at in texts else gaps for at in places} if texts else gaps,
                low_memory=is_narrow,  # joining its chunks takes time by the square of the width
                keep_default_na=False,
                skipinitialspace=self._sep != " ",
                decimal=self.mark or ".",
                float_precision=None if self.layout.names else "round_trip",  # for arrays
                **options,
            )
        first = self.layout.start + 1
        frame.index = pd.Index(self._lines or range(first, first + len(frame)))
        return frame

    def _is_regular(self, frame: pd.DataFrame, texts: set[int]) -> bool:
        """Whether each line is one whole row. pandas fills short ones up, and drops empty ones."""
        data, start, layout = self._data, self._start, self.layout
        if len(frame) != data.count(b"\n", start) + (not data.endswith(b"\n")):
            return False
        first = next(iter(layout.rows), None)
        if not first or first.line != layout.start + 1 or len(first.cells) != layout.width:
            return False
        marks = (mark for mark in (b"#", b"%") if data.find(mark, start) >= 0)
        if any(data.find(b"\n" + mark, start) >= 0 for mark in marks):
            return False
        if _mixed(frame, texts) or (layout.names and layout.names.cells[0] in frame[0].to_numpy()):
            return False
        if not frame.iloc[:, -1].hasnans:
            return True
        is_whole = data.count(layout.sep.encode(), start) == (layout.width - 1) * len(frame)
        has_remarks = frame.iloc[:, 1:].isna().all(axis=1).any() or frame.iloc[-1].count() < 3
        return is_whole and data.endswith(b"\n") and data.find(b'"', start) < 0 and not has_remarks

    def _rewrite(self) -> None:
        """Keep the lines that are rows, with regular quotes and a cell for each column."""
        lines = io.StringIO(self._data.decode(), newline="").readlines()
        rows = io.StringIO()
        writer = csv.writer(rows, quoting=csv.QUOTE_ALL)
        for row in self._rows(lines):
            writer.writerow(row.cells)
            self._lines.append(row.line)
        self._data, self._start, self._sep = rows.getvalue().encode(), 0, ","
        for why in self._skipped.keys() - {_EMPTY, _TITLE, "comments"}:
            at = self._skipped[why]
            self._warn(f"skipped {len(at):,} {why}, from line {at[0]}", lines[at[0] - 1])

    def _rows(self, lines: list[str]) -> Iterator[Row]:
        width, short, n_gaps, is_apart = self.layout.width, [], 0, False
        for row in split(lines, self.layout.sep, self.layout.start):
            if why := self._why_no_row(row, is_apart, row.line > len(lines) - _FOOT):
                self._skipped[why].extend(range(row.line, row.last_line + 1))
                is_apart = True
                continue
            cells, is_apart = row.cells, False
            if any(cells[width:]):
                raise ValueError(
                    f"line {row.line} has {len(cells)} cells, where the table has {width} columns. "
                    "Put quotes around a cell that holds the separator, such as a decimal comma"
                )
            short += [row] * (len(cells) < width)
            n_gaps += not any(cells[width - 1 :])
            if row.last_line == len(lines) and not lines[-1].endswith(("\n", "\r")):
                is_only_gap = n_gaps == 1 and not cells[-1] and len(lines) > _FEW_ROWS
                if short == [row] or is_only_gap or row.text.count('"') % 2 > row.is_sound:
                    raise ValueError(
                        f"it seems cut off in its last row, on line {row.line}. If that is meant "
                        "to be as it is, end the file with a line break"
                    )
            yield row._replace(cells=[*cells, *[""] * (width - len(cells))][:width])
        if short:
            what = f"{len(short):,} rows have fewer than {width} cells, and get empty ones"
            self._warn(f"{what}, from line {short[0].line}", short[0].text)

    def _why_no_row(self, row: Row, is_apart: bool, is_at_foot: bool) -> str | None:
        """The reason to skip a line, or None. `is_apart`: the line before it was skipped."""
        layout, cells = self.layout, row.cells
        fits, has_numbers = len(cells) == layout.width, layout.is_numeric[0]
        is_odd = has_numbers and len(layout.rows) > _FEW_ROWS
        if row.is_empty or (_is_blank(row.text) and (is_odd or not fits)):
            return _EMPTY
        if layout.names and layout.width > 1 and cells == layout.names.cells:
            return None if votes(row, layout.rows)[LIKE] == layout.width else "repeated headers"
        if is_at_foot and row.filled < min(3, layout.width) and _FOOTNOTE.match(cells[0]):
            return None if fits and self._has_data(row) else "remarks"
        if row.is_marked:  # among words, #tag and #12 are cells
            is_array = not layout.names and all(layout.is_numeric)
            is_note = is_odd and re.search(r"\w\w", cells[0])
            is_apt = is_note or not layout.names if row.is_comment else is_array
            return "comments" if is_apt or not fits else None
        if layout.width == 1 or (fits and row.filled > 1) or is_number(cells[0]):
            return None
        if fits and not (len(layout.rows) > 2 and re.search(r"[^\W\d]{4}", row.text)):
            return None
        if row.filled > 1 or not cells[0]:
            return "remarks" if is_apart and " " in row.text and not self._has_data(row) else None
        is_prose = re.search(r"^\W|\s", cells[0]) and (len(cells) == 1 or is_apart)
        return "remarks" if has_numbers or is_prose else None

    def _has_data(self, row: Row) -> bool:
        return any(map(is_number, compress(row.cells, self.layout.is_numeric)))

    def _without_totals(self, frame: pd.DataFrame) -> pd.DataFrame:
        """Drop a last row that is named like a total, if it holds the others' sums or means."""
        if len(frame) < 3 or not _TOTALS.fullmatch(label := folded(frame.iat[-1, 0])):
            return frame
        last = frame.iloc[-1, 1:MOST_COLUMNS].items()
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # of words among the numbers
            columns = (numbers(frame[at], self.mark) for at, cell in last if is_number(str(cell)))
            of = np.nanmean if label.startswith(("average", "mean")) else np.nansum
            varied = [values for values in columns if (abs(values[:-1]) > 0).sum() > 1]
            agree = [abs(of(values[:-1]) / values[-1] - 1) < 2e-3 for values in varied]
        is_sure = "total" in label or (all(agree) and len(frame) > _FEW_ROWS)
        if not (is_sure and any(agree)):
            return frame
        self._skipped["of totals"].append(frame.index[-1])
        self._warn("skipped the last row, which holds totals", str(frame.iat[-1, 0]))
        return frame.iloc[:-1]

    def _warn(self, what: str, text: str) -> None:
        warnings.warn(f"{self._source}: {what} ({text.strip()[:40]!r}).", stacklevel=1)


def _is_blank(line: str) -> bool:
    return not line.strip(" \t\r\n,;|")


def _mixed(frame: pd.DataFrame, texts: set[int]) -> set[int]:
    """The columns that were expected to hold plain numbers, and do not."""
    return {at for at, dtype in enumerate(frame.dtypes) if dtype == "O"} - texts
