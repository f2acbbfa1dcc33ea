"""Finds how a table is laid out in a text file: its separator, its header and its first row."""

import csv
import io
import re
from collections import Counter
from itertools import islice, zip_longest
from typing import NamedTuple

from dcpfast.columns.base import folded, is_id_name
from dcpfast.columns.spelling import NO_VALUE, decimal_mark, is_code, is_number
from dcpfast.io.names import CLASSES, bare, end_columns

SPACE, NO_SEPARATOR = " ", "\x1f"
BARE = (SPACE, NO_SEPARATOR)  # these mark no empty cells, and lines may end in a remark
_MOST_LINES, _FEWEST_LINES, _MOST_BYTES = 1000, 30, 2**15
HASH = r"#(?!N/A|[A-Z][A-Z/0]+[!?])"  # a spreadsheet's errors, such as #DIV/0!, start no comment
_COMMENT, _HASHTAG = re.compile(rf"\s*(%|{HASH})"), re.compile(r"#\w")


class Row(NamedTuple):
    line: int  # from 0
    cells: list[str]

    @property
    def filled(self) -> int:
        return sum(map(bool, self.cells))


class Layout(NamedTuple):
    separator: str
    names: list[str] | None
    width: int
    first_line: int  # from 0
    offset: int  # of that line, in bytes
    is_numeric: list[bool]  # for each column, as far as the first rows show
    has_words: bool  # whether a column holds nothing else
    mark: str | None  # the decimal mark, if those prove it


def find_layout(
    data: bytes, has_header: bool | None = None, separator: str | None = None
) -> Layout:
    lines = _first_lines(data)
    separator = separator or _separator(lines)
    rows = _rows(lines, separator)
    if not rows:
        return Layout(separator, None, 0, 0, len(data), [], False, None)
    width = _usual([len(row.cells) for row in rows])
    start = _start(rows, width, separator)
    above, (first, *body) = rows[:start], rows[start:]
    names = None
    if has_header or (has_header is None and _is_header(first, body, separator)):
        names, width = first.cells, max(width, len(first.cells))
        while not any(row.cells[len(names) - 1 :] for row in body) and not names[-1]:
            names, width = names[:-1], width - 1
    else:
        body = [first, *body]
        if has_header is None and above:
            names = _short_header(above[-1], body, width, separator)
        elif has_header is None and first.line:  # numpy's savetxt makes a comment of the header
            words = lines[first.line - 1].lstrip("#% ").split()
            is_named = any(bare(word) in {*CLASSES, "id"} for word in words)
            names = words if is_named and len(words) == width else None
    for row in (row for row in body if any(row.cells[width:])):
        raise ValueError(
            f"line {row.line + 1} has {len(row.cells)} cells, where the table has {width} columns. "
            "Put quotes around a cell that holds the separator"
        )
    columns = _columns(body, width)
    is_numeric = [_is_numeric(column) for column in columns]
    numbers = {cell for cells, n in zip(columns, is_numeric, strict=True) if n for cell in cells}
    line = body[0].line if body else len(lines)
    offset = sum(len(text.encode()) for text in lines[:line])
    has_words = any(cells and all(map(_is_word, cells)) for cells in columns)
    mark = decimal_mark(numbers)
    is_numeric = [n and not any(map(is_code, c)) for n, c in zip(is_numeric, columns, strict=True)]
    return Layout(separator, names, width, line, offset, is_numeric, has_words, mark)


def _first_lines(data: bytes) -> list[str]:
    lines, size = [], 0
    for line in islice(io.BytesIO(data), _MOST_LINES):
        lines.append(line.decode())
        if (size := size + len(line)) > _MOST_BYTES and len(lines) >= _FEWEST_LINES:
            break
    return lines


def split(lines: list[str], separator: str) -> list[Row]:
    """Return the rows that are not empty."""
    if separator == SPACE:
        lines = [line.replace("\t", " ").strip(" \r\n,;|") for line in lines]
    csv.field_size_limit(2**31 - 1)
    reader, rows, line = csv.reader(lines, delimiter=separator, skipinitialspace=True), [], 0
    for cells in reader:
        if any(cells := [cell.strip() for cell in cells]):
            rows.append(Row(line, cells))
        line = reader.line_num
    return rows


def _rows(lines: list[str], separator: str) -> list[Row]:
    """A line that starts with # or % is a comment, unless it has the cells of a row."""
    if separator in BARE:
        lines = [re.sub(r"\s#\s.*|^[\s,;|]+$", "", line) for line in lines]
    rows = split(lines, separator)
    plain = [row for row in rows if not _COMMENT.match(lines[row.line])]
    width = _usual([len(row.cells) for row in plain or rows])
    has_tags = not plain or _is_word(plain[-1].cells[0])

    def is_kept(row: Row) -> bool:
        is_tag = has_tags and _HASHTAG.match(row.cells[0])
        is_row = len(row.cells) == width and (separator not in BARE or bool(is_tag))
        return is_row or not _COMMENT.match(lines[row.line])

    return [*filter(is_kept, rows)]


def _usual(counts: list[int]) -> int:
    return Counter(reversed(counts)).most_common(1)[0][0] if counts else 0


def _separator(lines: list[str]) -> str:
    """The one that gives most rows one width. Of equals, that which is rarest in text."""
    scores = {NO_SEPARATOR: 0.0}
    for separator in ("\t", ";", "|", ",", SPACE):
        rows = _rows(lines, separator)
        widths = [len(row.cells) for row in rows]
        if (width := _usual(widths)) < 2:
            continue
        if separator != SPACE:
            uncut = (row.cells for row in rows if not any(c.count('"') % 2 for c in row.cells))
            scores[separator] = sum(1 if len(c) == width else (len(c) > 1) / 2 for c in uncut)
        elif 10 * widths.count(width) >= 9 * (len(widths) - widths.index(width)):
            has_commas = all(map(is_number, rows[-1].cells)) and "," in "".join(rows[-1].cells)
            scores[SPACE] = len(widths) + 1 if has_commas and "\t" not in scores else 0.5
    return max(scores, key=scores.__getitem__)


def _start(rows: list[Row], width: int, separator: str) -> int:
    """Pass over titles, to the header or else the first row."""
    usual = _usual([row.filled for row in rows])

    def is_full(row: Row) -> bool:
        fits = len(row.cells) == width if separator == SPACE else len(row.cells) >= width
        is_header = row.filled == len(row.cells) == usual == width - 1 > 1
        filled = row.filled + (not row.cells[0] and row.filled == width - 1)  # an unnamed index
        return (fits or is_header) and filled >= min(usual, max(2, (usual + 1) // 2))

    start = next((at for at, row in enumerate(rows) if is_full(row)), 0)
    for at, row in enumerate(rows[start + 1 : start + 6], start + 1):
        pairs = list(zip(row.cells, _columns(rows[at + 1 :], len(row.cells)), strict=True))
        is_data = any(is_number(cell) or (cell and cell in column) for cell, column in pairs)
        if is_data or _has_usual_names(rows[start]):
            break
        over_numbers = [cell for cell, column in pairs if _is_numeric(column)]
        is_whole = row.filled >= min(rows[start].filled, usual) and is_full(row)
        if is_whole and (
            _has_usual_names(row) or (over_numbers and all(map(_is_word, over_numbers)))
        ):
            start = at
    return start


def _has_usual_names(row: Row) -> bool:
    return bool(end_columns(row.cells)) or "id" in map(bare, row.cells)


def _columns(rows: list[Row], width: int) -> list[set[str]]:
    columns = [set(cells) for cells in zip_longest(*(row.cells for row in rows), fillvalue="")]
    return (columns + [set()] * width)[:width]


def _is_word(cell: str) -> bool:
    return not is_number(cell) and folded(cell) not in NO_VALUE


def _is_numeric(cells: set[str]) -> bool:
    return not any(map(_is_word, cells)) and any(map(is_number, cells))


def _is_header(first: Row, body: list[Row], separator: str) -> bool:
    pairs = list(zip(first.cells, _columns(body, len(first.cells)), strict=True))
    name, below = pairs[0]
    if any(_is_word(cell) and _is_numeric(column) for cell, column in pairs):
        return True
    if _has_usual_names(first) or (not name and below and "" not in below):
        return True
    if numbers := [cell for cell in first.cells if is_number(cell)]:
        # Column numbers or years, unless the table could as well list links.
        first_number = int(numbers[0]) if numbers[0].isdecimal() else 0
        counts_up = numbers == [str(first_number + at) for at in range(len(numbers))]
        has_fractions = not all(cell.isdecimal() for _, c in pairs[:2] for cell in c if cell)
        if _is_word(name):
            return counts_up and (len(numbers) > 2 or is_id_name(name))
        return counts_up and (len(numbers) > 3 or (len(numbers) > 1 and has_fractions))
    if any(bare(cell) in CLASSES for cell in first.cells):
        return True
    recurs = any(cell in column for cell, column in pairs if cell)
    recurs = recurs or (len(pairs) in (2, 3) and (name in pairs[1][1] or pairs[1][0] in below))
    return not recurs and not (separator == SPACE and len(pairs) == 2)


def _short_header(line: Row, body: list[Row], width: int, separator: str) -> list[str] | None:
    """R names every column but the first. Any other header that is too short is a fault."""
    firsts = [row.cells[0] for row in body]
    has_keys = len(set(firsts)) == len(firsts) and not any("." in cell for cell in firsts)
    if line.filled < 2 or line.filled < len(line.cells) or line.line + 1 < body[0].line:
        return None
    if len(line.cells) == width - 1 and has_keys:
        return ["", *line.cells]
    if separator != SPACE and not any(" " in cell for cell in line.cells):
        raise ValueError(
            f"line {line.line + 1} names {len(line.cells)} columns, but line {body[0].line + 1} "
            f"has {width} cells. If commas mark decimals, separate the columns with semicolons"
        )
    return None
