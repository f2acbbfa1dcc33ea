"""Parses a table in a text file with pandas, once its layout is known."""

import codecs
import io
import re
import warnings
from collections.abc import Collection
from typing import Any

import pandas as pd

from dcpfast.columns.spelling import NO_VALUE
from dcpfast.io.layout import BARE, HASH, SPACE, find_layout, split

_GAPS = ["NaN", "NaT", *(form(w) for w in NO_VALUE for form in (str, str.upper, str.title))]
_FEW_ROWS = 10  # among which one gap may well be the last by chance
_FILLED = re.compile(rb"\S")
_REMARKS = {  # by whether the first column holds numbers; among words, #tag is one
    is_numeric: re.compile(rf"(?m)(^[ \t]*(%|{start})|[ \t]#[ \t]).*|^[ \t,;|]+\r?$".encode())
    for is_numeric, start in [(True, HASH), (False, r"#(?!\w)")]
}


def tidy(data: bytes) -> bytes:
    if b"\0" in data[:1000]:
        raise ValueError("it is not UTF-8 text; save it as UTF-8")
    data = data.removeprefix(codecs.BOM_UTF8)
    return data if b"\n" in data else data.replace(b"\r", b"\n")


class Delimited:
    def __init__(
        self, data: bytes, source: str, has_header: bool | None = None, separator: str | None = None
    ) -> None:
        data = tidy(data)
        self.layout, self._source = find_layout(data, has_header, separator), source
        self._data, self._start = data, self.layout.offset
        if self.layout.separator in BARE and any(data.find(c, self._start) >= 0 for c in b"#%,;|"):
            remarks = _REMARKS[any(self.layout.is_numeric[:1])]
            self._data, self._start = remarks.sub(b"", data[self._start :]), 0

    def read(self, as_text: Collection[int] = ()) -> pd.DataFrame:
        """Return the rows that are not empty. Columns go by their place."""
        numeric = {at for at, is_it in enumerate(self.layout.is_numeric) if is_it} - {*as_text}
        texts = [at for at in range(self.layout.width) if at not in numeric]
        frame = self._parse(
            dtype=dict.fromkeys(texts, object),
            na_values=dict.fromkeys(texts, ("",)) | dict.fromkeys(numeric, _GAPS)
            if texts
            else _GAPS,
            decimal=self.layout.mark if self.layout.mark and self.layout.separator != "," else ".",
        )
        if mixed := [at for at, dtype in enumerate(frame.dtypes) if at in numeric and dtype == "O"]:
            frame[mixed] = self.texts(mixed)
        if frame.empty or not frame.iloc[:, -1].hasnans:
            return frame
        return self._without_short_rows(frame).dropna(how="all")

    def texts(self, places: list[int]) -> pd.DataFrame:
        """Read some columns again, exactly as they are written. The index is that of `read`."""
        return self._parse(usecols=places, dtype=object, na_values=[""])[places]

    def _parse(self, **options: Any) -> pd.DataFrame:
        separator, width = self.layout.separator, self.layout.width
        if not _FILLED.search(self._data, self._start):
            return pd.DataFrame(columns=range(width))
        (rows := io.BytesIO(self._data)).seek(self._start)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # of mixed types, which `read` sees to
                return pd.read_csv(
                    rows,
                    sep=r"\s+" if separator == SPACE else separator,
                    names=range(width),
                    index_col=False,
                    keep_default_na=False,
                    skipinitialspace=True,
                    **options,
                )
        except pd.errors.ParserError as error:
            if found := re.search(r"line (\d+), saw (\d+)", str(error)):
                line = int(found[1]) + self.layout.first_line
                raise ValueError(
                    f"line {line} has {found[2]} cells, where the table has {width} columns"
                ) from None
            raise ValueError(f"it is cut off, or a quote is not closed ({error})") from None

    def _without_short_rows(self, frame: pd.DataFrame) -> pd.DataFrame:
        """pandas fills short rows up in silence. A lone last one is what a cut file ends with."""
        separator, width = self.layout.separator, self.layout.width
        is_only_gap = len(frame) > _FEW_ROWS and not frame.iloc[:-1, -1].hasnans
        last_line = self._data[self._data.rfind(b"\n") + 1 :].decode()
        if is_only_gap and last_line.endswith(separator) and last_line.strip(separator):
            raise ValueError(
                "it seems cut off: its very last cell is missing. If that is meant to be empty, "
                "end the file with a line break"
            )
        is_plain = separator not in BARE and b'"' not in self._data
        if width < 2 or (
            is_plain
            and self._data.count(separator.encode(), self._start) == (width - 1) * len(frame)
        ):
            return frame
        rows = split(
            io.StringIO(self._data[self._start :].decode(), newline="").readlines(), separator
        )
        short = [row for row in rows if len(row.cells) < width]
        if not short:
            return frame
        where = f"line {short[0].line + self.layout.first_line + 1}"
        if short == rows[-1:] and not self._data.endswith((b"\n", b"\r")):
            raise ValueError(
                f"it seems cut off: its last row, on {where}, has {len(short[0].cells)} of {width} "
                "cells. If that line is a remark, delete it"
            )
        remarks = {row.cells[0] for row in short if len(row.cells) == 1}
        is_remark = frame.iloc[:, 1:].isna().all(axis=1) & frame[0].astype(str).str.strip().isin(
            remarks
        )
        is_remark &= frame[0].astype(str).str.contains(r"^\W|\s")
        if is_remark.any():
            warnings.warn(
                f"{self._source}: skipped {is_remark.sum():,} lines as remarks, such as "
                f"{frame[0][is_remark].iloc[0][:40]!r}.",
                stacklevel=1,
            )
        if len(short) > is_remark.sum():
            warnings.warn(
                f"{self._source}: {len(short) - is_remark.sum():,} rows, from {where} on, have "
                f"fewer than {width} cells. Their last cells are taken as empty.",
                stacklevel=1,
            )
        return frame[~is_remark]
