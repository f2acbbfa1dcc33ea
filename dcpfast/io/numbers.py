"""Reads a text file of numbers in rows, however its columns are separated."""

import re
import warnings
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dcpfast.io.layout import HASH

_PADDING = " \t\r\n\xa0,;|"
_COMMENT = re.compile(rf"^%.*|{HASH}.*")
_THOUSANDS = re.compile(r"[+-]?[1-9]\d{0,2},\d{3}")


class Line(NamedTuple):
    number: int
    text: str
    gaps: tuple[int, ...]  # the empty cells that splitting `text` would not show

    def __str__(self) -> str:
        return f"line {self.number} ({self.text[:40] + '...' * (len(self.text) > 40)!r})"


class Numbers(NamedTuple):
    values: np.ndarray  # 2-D float64
    heading: list[Line]  # the lines above the first row of numbers


def content_lines(path: Path) -> Iterator[Line]:
    """Yield the lines that are not empty or comments, without quotes or outer separators."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, raw in enumerate(file, start=1):
                text = raw.replace('"', "").strip(_PADDING)
                if text and not _COMMENT.match(text):
                    yield Line(number, text, _gaps(raw))
    except UnicodeDecodeError:
        raise ValueError(f"{path} is not UTF-8 text; save it as UTF-8") from None


def _gaps(raw: str) -> tuple[int, ...]:
    if raw[0] not in "\t,;|" and "\t\t" not in raw:
        return ()
    cells = re.split(r"[\t,;|]", raw.rstrip(_PADDING))
    return tuple(column for column, cell in enumerate(cells, start=1) if not cell)


def is_row(line: Line) -> bool:
    return all(map(_is_number, _split(line.text)))


def read_numbers(path: Path) -> Numbers:
    """Read every row of numbers. A title or column names may stand above them."""
    lines, heading = content_lines(path), []
    for first in lines:
        if is_row(first):
            break
        heading.append(first)
    else:
        if heading:
            raise ValueError(f"{path} has no line of numbers alone: see {heading[-1]}")
        return Numbers(np.empty((0, 0)), [])

    separator, width = _separator(first.text), len(_split(first.text))
    for line in heading:
        fields = _fields(line.text, separator)
        if len(fields) == width and any(map(_is_number, fields)):  # a row with a bad value
            raise ValueError(f"{path}, {line}: {_fault(fields, first)}")
    if heading:
        more = f" and {len(heading) - 1} more" * (len(heading) > 1)
        warnings.warn(f"{path}: took {heading[0]}{more} as a heading.", stacklevel=1)
    return Numbers(_parse(path, first, lines), heading)


def _parse(path: Path, first: Line, rest: Iterator[Line]) -> np.ndarray:
    separator, current = _separator(first.text), first
    with_comma = with_point = None
    comma_is_decimal = False

    def texts() -> Iterator[str]:
        nonlocal current, with_comma, with_point, comma_is_decimal
        for current in chain([first], rest):
            text = _COMMENT.sub("", current.text) if "#" in current.text else current.text
            for column in sorted({*current.gaps} ^ {*first.gaps})[:1]:
                line = current if column in current.gaps else first
                raise ValueError(f"{path}, {line}: column {column} is empty")
            if "." in text:
                with_point = current
            if separator == "," or "," not in text:
                yield text
                continue
            with_comma = with_comma or current
            comma_is_decimal = comma_is_decimal or any(
                "," in field and not _THOUSANDS.fullmatch(field)
                for field in _fields(text, separator)
            )
            yield text.replace(",", ".")

    try:
        values = np.loadtxt(texts(), delimiter=separator, ndmin=2, comments=None)
    except ValueError as error:
        fault = _fault(_fields(current.text, separator), first)
        raise ValueError(f"{path}, {current}: {fault}" if fault else str(error)) from None
    if with_comma and (with_point or not comma_is_decimal):
        raise ValueError(
            f"{path}, {with_comma}: a comma could mark decimals, thousands or columns here. Write "
            "numbers as 1234.5, with one kind of separator between them."
        )
    return values


def _separator(text: str) -> str | None:
    """None stands for any white space."""
    text = _COMMENT.sub("", text)
    for separator in ";|":
        if separator in text:
            return separator
    by_comma = "," in text and all(len(field.split()) < 2 for field in text.split(","))
    return "," if by_comma else None


def _fields(text: str, separator: str | None) -> list[str]:
    return [field.strip() for field in _COMMENT.sub("", text).split(separator)]


def _split(text: str) -> list[str]:
    return _fields(text, _separator(text))


def _is_number(field: str) -> bool:
    try:
        float(field.replace(",", "."))
    except ValueError:
        return False
    return field.isascii() and "_" not in field  # which Python takes, and numpy does not


def _fault(fields: list[str], first: Line) -> str | None:
    for column, field in enumerate(fields, start=1):
        if not _is_number(field):
            return f"column {column} " + (f"holds {field!r}, not a number" if field else "is empty")
    if len(fields) != (width := len(_split(first.text))):
        return f"{len(fields)} values, where {first} has {width}"
    return None
