"""Reads the numbers and dates in a column of text, however they are written."""

import re
import warnings
from collections.abc import Iterable, Iterator
from unicodedata import normalize

import numpy as np
import pandas as pd

from dcpfast.preprocessing.columns.base import folded
from dcpfast.preprocessing.columns.units import CURRENCIES, shared_unit

NO_VALUE = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "nat", "null", "none", "<na>", "?", "-", "--", ".", "\\n"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "\u2013", "\u2014"}
    | {"..", "...", ":"}  # as the World Bank and Eurostat write one
)
DAY, MONTH = "day", "month"
_SAMPLE = 200  # distinct values that show what a column holds
MOST = 0.9  # the share of its cells that make a column one of numbers or dates
_TRUTH = {"true": 1.0, "false": 0.0, "yes": 1.0, "no": 0.0}
_DURATION = re.compile(r"-?\d+ days( \+?\d\d:\d\d:[\d.]+)?")  # as pandas writes one
_GROUPED = re.compile(r"[.,]\d{3}(?!\d)")
_DECIMAL_REMEDY = (
    "Name the decimal mark with --decimal . or --decimal , (for a data frame, in its "
    "attrs['decimal'])"
)
_PLAIN = re.compile(r"-?[0-9.,]+")
_DECORATION = re.compile(rf"[{CURRENCIES}%]|(?<=\d)[\s'\u2019](?=\d{{3}}(?!\d))")
_NUMBERS = {
    mark: re.compile(
        rf"[+-]?((\d+|[1-9]\d{{0,2}}([{group}]\d{{3}})+)([{mark}]\d*)?|[{mark}]\d+|inf(inity)?)"
        r"(e[+-]?\d+)?",
        re.ASCII | re.IGNORECASE,
    )
    for mark, group in (".,", ",.")
}
_MONTHS = r"(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = r"([t ,]+\d{1,2}:\d\d[\d:.]*\s*([ap]m)?\s*(z|utc|[+-][\d:]+)?)?"
_ZONE = re.compile(r":\d\d[\d.]*\s*[Zz+-]")
_YEAR_LAST = re.compile(r"(\d{1,2})([-/.])(\d{1,2})[-/.](\d{4}|\d\d)")
_DATE = re.compile(
    rf"({_YEAR_LAST.pattern}|\d{{4}}[-/.]\d\d?[-/.]\d\d?|\d{{4}}-\d\d"
    rf"|([a-z]+, )?(\d\d?(st|nd|rd|th|\.)?[- ]?)?{_MONTHS}[- ](\d\d?(st|nd|rd|th)?,? )?\d{{2,4}})"
    rf"{_TIME}",
    re.IGNORECASE,
)


def _undecorated(text: str) -> str:
    """Drop currency signs, % and spaces between thousands. Turn (5) and 5- into -5."""
    if _PLAIN.fullmatch(text):
        return text
    text = _DECORATION.sub("", normalize("NFKC", text)).replace("\u2212", "-").strip()
    if text[:1] + text[-1:] == "()":
        return f"-{text[1:-1]}"
    return f"-{text[:-1]}" if text.endswith("-") else text


def is_number(text: str) -> bool:
    return bool(
        _NUMBERS["."].fullmatch(digits := _undecorated(text)) or _NUMBERS[","].fullmatch(digits)
    )


def is_code(text: str) -> bool:
    """Digits with a leading zero, such as a postal code."""
    return text.startswith("0") and len(text) > 1 and text.isdecimal()


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The one mark that some of these numbers prove to be the decimal one. 1,234 proves none."""
    marked = [text for text in texts if "." in text or "," in text or not text.isascii()]
    proven = [
        mark
        for mark, other in (".,", ",.")
        if any(
            _possible_marks(text) == mark
            for text in marked
            if mark in text or text.count(other) != 1
        )
    ]
    return proven[0] if len(proven) == 1 else None


def _possible_marks(text: str) -> str:
    """The decimal marks by which a text is a number."""
    digits = _undecorated(text)
    return "".join(mark for mark, form in _NUMBERS.items() if form.fullmatch(digits))


def distinct(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """Factorize a column as text: cell i reads `texts[codes[i]]`, which is "" if it is empty."""
    try:
        cells = column.to_numpy() if column.dtype == object else column  # which builds no index
        codes, values = pd.factorize(cells, use_na_sentinel=False)
    except (TypeError, NotImplementedError):  # cells that hold dicts, say
        texts = column.astype(object).map(str, na_action="ignore")
        codes, values = pd.factorize(texts, use_na_sentinel=False)
    pairs = zip(values.tolist(), pd.isna(values).tolist(), strict=True)
    return codes, ["" if is_empty else _cell_text(value) for value, is_empty in pairs]


def _without_unit(column: pd.Series) -> tuple[np.ndarray, list[str]]:
    """As `distinct`. A cell in another unit than the rest keeps that, and so is no number."""
    codes, texts = distinct(column)
    unit = shared_unit(texts)
    return codes, [text.removesuffix(unit).rstrip() for text in texts] if unit else texts


def _cell_text(value: object) -> str:
    """7.0 reads "7", because pandas makes floats of a column of integers that has a gap."""
    return str(int(value) if isinstance(value, float) and value.is_integer() else value).strip()


def holds(column: pd.Series) -> str:
    """Return "number", "date" or "text"."""
    if column.dtype.kind in "biufmM":
        return "date" if column.dtype.kind == "M" else "number"
    filled = column.dropna() if len(column) < 50 * _SAMPLE else column
    step = 1 + len(filled) // (10 * _SAMPLE)
    codes, texts = _without_unit(some if (some := filled.iloc[::step]).notna().any() else column)
    counts = zip(texts, np.bincount(codes).tolist(), strict=True)
    cells = [(text, n) for text, n in counts if folded(text) not in NO_VALUE][:_SAMPLE]
    if all(folded(text) in _TRUTH for text, _ in cells):
        return "number"
    if any(is_code(text) for text, _ in cells):
        return "text"
    for kind, fits in (
        ("number", is_number),
        ("number", _DURATION.fullmatch),
        ("date", _DATE.fullmatch),
    ):
        if sum(n for text, n in cells if fits(text)) >= MOST * sum(n for _, n in cells):
            return kind
    return "text"


def numbers(column: pd.Series, mark: str | None = None) -> np.ndarray:
    """Return float64, with NaN for gaps. `mark` is the decimal mark of the rest of the table."""
    return numbers_by(column, convention(column, is_date=False) or mark)


def numbers_by(column: pd.Series, mark: str | None) -> np.ndarray:
    """Read each cell by this decimal mark, or by the other if only that fits it."""
    if column.dtype.kind == "m":
        column = column.dt.total_seconds()
    if column.dtype.kind in "biuf":
        return column.to_numpy(np.float64, na_value=np.nan)
    codes, texts = _without_unit(column)
    unclear = None if mark else next(ambiguous_numbers([t for t in texts if "," in t]), None)
    if unclear and decimal_mark(texts) != ".":
        raise ValueError(
            f"column {column.name!r}: in {unclear!r}, the comma could mark decimals or "
            f"thousands. {_DECIMAL_REMEDY}"
        )
    values = np.array(pd.to_numeric(texts, errors="coerce"), np.float64)
    unparsed = np.arange(len(texts)) if mark == "," else np.flatnonzero(np.isnan(values))
    values[unparsed] = [_number(texts[at], mark or ".") for at in unparsed]
    _warn_of_unread(column, codes, texts, values, "number")
    values = values[codes]
    if mark == ",":
        native = np.array([isinstance(cell, float) for cell in column.tolist()], bool)
        values[native] = column[native].to_numpy(np.float64)  # 1.234 is no text to be read
    return values


def ambiguous_numbers(texts: list[str]) -> Iterator[str]:
    """Those that each decimal mark makes a different number, as 1,234."""
    return (text for text in texts if _GROUPED.search(text) and len(_possible_marks(text)) == 2)


def _number(text: str, mark: str) -> float:
    for tried in sorted(_NUMBERS, key=lambda other: other != mark):
        if _NUMBERS[tried].fullmatch(digits := _undecorated(text)):
            return float(digits.replace("." if tried == "," else ",", "").replace(",", "."))
    if _DURATION.fullmatch(text):
        return pd.to_timedelta(text, errors="coerce").total_seconds()
    return _TRUTH.get(folded(text), np.nan)


def convention(column: pd.Series, is_date: bool) -> str | None:
    """The decimal mark, or for dates DAY or MONTH first, if the column's cells prove which."""
    if column.dtype.kind in "biufmM":
        return None
    texts = _without_unit(column)[1]
    return _proven_order(texts) if is_date else decimal_mark(texts)


def new_convention(column: pd.Series, is_date: bool, fitted: str | None) -> str | None:
    """The convention for new rows: the fitted one, or else their own.

    It is an error if the two differ and some cell could be read by either.
    """
    proven = convention(column, is_date)
    if proven in (None, fitted or (proven if is_date else ".")):
        return fitted
    texts = _without_unit(column)[1]
    if is_date:
        if text := next(_ambiguous_dates(texts), None):
            raise ValueError(
                f"column {column.name!r}: the model's dates had the {fitted} first, but some of "
                f"these have the {proven} first, so {text!r} could be either. Write dates as "
                "2024-12-31"
            )
    elif text := next((t for t in ambiguous_numbers(texts) if fitted or "." in t), None):
        raise ValueError(
            f"column {column.name!r}: the model reads {fitted or '.'!r} as the decimal mark, but "
            f"some of these numbers have {proven!r}, so {text!r} could be either. {_DECIMAL_REMEDY}"
        )
    return fitted or proven


def years(column: pd.Series, order: str | None = None) -> np.ndarray:
    """Return dates as years with a fraction, and NaN for gaps.

    `order` is DAY or MONTH first, for the dates that could be either.
    """
    if column.dtype.kind == "M":
        return _as_years(pd.to_datetime(column, utc=True))
    codes, texts = distinct(column)
    dates, values = pd.Series(texts, dtype=object), np.empty(len(texts))
    # Times with and without a zone are parsed apart: pandas would carry a zone to the next time.
    for _, alike in dates.groupby(np.array([bool(_ZONE.search(text)) for text in texts], bool)):
        parsed = pd.to_datetime(alike, errors="coerce", format="ISO8601", utc=True)
        values[alike.index] = _as_years(parsed)
    rest = dates[np.isnan(values)]
    rest = rest[rest.str.fullmatch(_DATE).astype(bool)]
    if len(rest):
        order = order or _proven_order(rest) or _unproven_order(rest, column.name)
        ordered = r"\3/\1/\4" if order == DAY else r"\1/\3/\4"
        rest = rest.str.replace(f"^{_YEAR_LAST.pattern}", ordered, regex=True)
        parsed = pd.to_datetime(rest, errors="coerce", format="mixed", utc=True)
        values[rest.index] = _as_years(parsed)
    _warn_of_unread(column, codes, texts, values, "date")
    return values[codes]


def _leading_numbers(dates: Iterable[str]) -> Iterator[tuple[str, int, int]]:
    """Yield each date that ends in its year, with its first two numbers."""
    matches = filter(None, map(_YEAR_LAST.match, dates))
    return ((match.string, int(match[1]), int(match[3])) for match in matches)


def _proven_order(dates: Iterable[str]) -> str | None:
    pairs = {(first, second) for _, first, second in _leading_numbers(dates)}
    by_day, by_month = any(a > 12 for a, _ in pairs), any(b > 12 for _, b in pairs)
    return None if by_day == by_month else DAY if by_day else MONTH


def _ambiguous_dates(dates: Iterable[str]) -> Iterator[str]:
    return (date for date, a, b in _leading_numbers(dates) if a != b and max(a, b) <= 12)


def _unproven_order(dates: Iterable[str], name: object) -> str:
    """Without proof, a date must be unambiguous or be written with points."""
    if text := next((t for t in _ambiguous_dates(dates) if not re.match(r"\d+\.", t)), None):
        raise ValueError(
            f"column {name!r}: in dates such as {text!r}, the day could come before or after the "
            "month. Write dates as 2024-12-31"
        )
    return DAY  # as in every country that writes dates with points


def _as_years(dates: pd.Series) -> np.ndarray:
    seconds = dates.dt.tz_localize(None).to_numpy("datetime64[s]") - np.datetime64(0, "s")
    return 1970 + seconds / np.timedelta64(1, "D") / 365.2425


def _warn_of_unread(
    column: pd.Series, codes: np.ndarray, texts: list[str], values: np.ndarray, kind: str
) -> None:
    unread = [at for at in np.flatnonzero(np.isnan(values)) if folded(texts[at]) not in NO_VALUE]
    if unread:
        warnings.warn(
            f"Column {column.name!r}: {np.isin(codes, unread).sum():,} cells hold no {kind}, such "
            f"as {texts[unread[0]][:40]!r}, and are taken as empty.",
            stacklevel=1,
        )
