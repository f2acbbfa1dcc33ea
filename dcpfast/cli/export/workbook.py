"""A workbook with sheets for the rows, the clusters and their markers."""

from datetime import date, time, timedelta
from decimal import Decimal
from math import isfinite
from pathlib import Path
from typing import Any

import pandas as pd

from dcpfast.cli.export import rows
from dcpfast.explanation import tables
from dcpfast.explanation.profiles import Profiles
from dcpfast.io.dataset import Dataset

MAX_ROWS, MAX_COLUMNS, MAX_CHARACTERS = 1_048_575, 16_384, 32_767  # Excel's, less the header
_EXACT = 10**15  # from here, it loses digits
_REMEDY = "Export to .csv or .parquet instead"
_LISTS = {"profile": 70, "typical": 110, "outliers": 110}  # an item on each line, and the width
_STYLES = {"share": "0.0%", "share_then": "0.0%", "share_inside": "0%", "share_outside": "0%"}
_STYLES |= {"links_inside": "0%", "confidence": "0.00", "effect": "0.00"}
_NARROWEST, _WIDEST, _SAMPLE = 8, 50, 100  # characters; rows


def check(path: Path, data: Dataset) -> None:
    width = len(data.table.names) if data.table else 0
    sizes = {"rows": (len(data.nodes), MAX_ROWS), "columns": (width, MAX_COLUMNS - rows.MOST_ADDED)}
    for what, (size, limit) in sizes.items():
        if size > limit:
            raise ValueError(
                f"{path}: a sheet has room for {limit:,} {what}, and {data.name} has {size:,}. "
                f"{_REMEDY}"
            )
    texts = data.table.frame.select_dtypes(["object", "string"]) if data.table else pd.DataFrame()
    for name, cells in texts.items():
        if (longest := max(map(_length, map(rows.cell_text, cells.tolist())))) > MAX_CHARACTERS:
            raise ValueError(
                f"{path}: a cell of a sheet has room for {MAX_CHARACTERS:,} characters, and one in "
                f"the column {name!r} has {longest:,}. {_REMEDY}"
            )


def _length(text: str) -> int:
    """As Excel counts, for which an emoji is two."""
    return len(text) if text.isascii() else len(text.encode("utf-16-le", "replace")) // 2


def write(path: Path, data: Dataset, profiles: Profiles) -> None:
    import xlsxwriter

    about_clusters = {
        "clusters": tables.clusters(profiles),
        "markers": tables.markers(profiles, MAX_ROWS // profiles.chosen.k),
    }
    if len(profiles.levels) > 1:
        about_clusters["levels"] = tables.levels(profiles)
    if profiles.comparisons:
        about_clusters["comparison"] = tables.comparison(profiles).head(MAX_ROWS)
    options = {"constant_memory": True, "tmpdir": path.parent, "use_zip64": True}
    try:
        with xlsxwriter.Workbook(path, options) as book:
            _add_sheet(book, "rows", rows.with_results(data, profiles), False)
            for name, table in about_clusters.items():
                _add_sheet(book, name, table, is_styled=True)
    except xlsxwriter.exceptions.FileCreateError as error:
        raise error.args[0] from None


def _add_sheet(book: Any, title: str, table: pd.DataFrame, is_styled: bool) -> None:
    """Text goes through `write_string`, which makes no formula, link or number of it."""
    sheet, bold = book.add_worksheet(title), book.add_format({"bold": True})
    days, moments, clock, span = (
        book.add_format({"num_format": form})
        for form in ("yyyy-mm-dd", "yyyy-mm-dd hh:mm:ss", "hh:mm:ss", "[h]:mm:ss")
    )
    lists = table.columns.intersection([*_LISTS] * is_styled)
    table = table.assign(
        **{n: table[n].str.replace(tables.APART, "\n", regex=False) for n in lists}
    )
    for at, (name, cells) in enumerate(table.items()):
        shown = [] if cells.dtype.kind == "f" else cells.head(_SAMPLE)
        length = max(_NARROWEST, len(name) + 3, *(len(str(cell)) + 1 for cell in shown))
        width = min(length, _LISTS[name] if name in lists else _WIDEST)
        style = {"valign": "top", "text_wrap": name in lists}
        if is_styled and cells.dtype.kind == "f":
            style["num_format"] = _STYLES.get(name, "General")
        sheet.set_column(at, at, width, book.add_format(style))
        sheet.write_string(0, at, name, bold)
    sheet.freeze_panes(1, 0)
    sheet.autofilter(0, 0, len(table), table.shape[1] - 1)

    for row, values in enumerate(table.itertuples(index=False, name=None), start=1):
        for at, value in enumerate(map(rows.plain, values)):
            if value is None:
                continue
            if isinstance(value, bool):
                sheet.write_boolean(row, at, value)
            elif _is_number(value):
                sheet.write_number(row, at, value)
            elif _is_moment(value):
                is_day = str(value).removesuffix(" 00:00:00").count(":") == 0
                style = clock if isinstance(value, time) else days if is_day else moments
                sheet.write_datetime(row, at, value, style)
            elif isinstance(value, timedelta) and value >= timedelta(0):
                sheet.write_number(row, at, value / timedelta(days=1), span)
            else:
                sheet.write_string(row, at, rows.cell_text(value))


def _is_number(value: object) -> bool:
    if isinstance(value, Decimal):
        return value.is_finite() and Decimal(f"{value:.15g}") == value
    return (
        isfinite(value)
        if isinstance(value, float)
        else isinstance(value, int) and abs(value) < _EXACT
    )


def _is_moment(value: object) -> bool:
    """Excel knows no time zones, and no day before 1900."""
    is_plain = isinstance(value, date | time) and getattr(value, "tzinfo", None) is None
    return is_plain and getattr(value, "year", 2000) > 1900
