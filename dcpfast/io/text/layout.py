"""Finds from its first lines how a table is laid out: its separator, its header and first row."""

import re
from collections import Counter
from itertools import compress, dropwhile, islice
from typing import NamedTuple

from dcpfast.io.text import header
from dcpfast.io.text.dialect import COMMENT, NO_SEPARATOR, SEPARATORS, SPACES, Dialect, Row, split
from dcpfast.io.text.header import FIGURE, LIKE, UNLIKE, WORD, columns_of, has_usual_names, votes
from dcpfast.preprocessing.columns.base import folded
from dcpfast.preprocessing.columns.names import end_columns, surely_ends
from dcpfast.preprocessing.columns.parsing import is_code, is_number

_MOST_HEADINGS, _MOST_TITLES = 8, 50
_SURVEY = re.compile('"ImportId"|Open-Ended Response')  # in a survey's last row of headings
_RULE = re.compile(r"[-+=:|,;\s]*--[+|,;\s:]+--[-+=:|,;\s]*")  # ---+--- under a header
# What a wrong separator leaves: several cells in one.
_JOINED = re.compile(r"\t|[;|,](?! )|^[\d.,]+( +[\d.,]+)+$")


class Layout(NamedTuple):
    sep: str
    names: Row | None  # the header
    width: int
    start: int  # the number of lines above the first row
    rows: list[Row]  # the first rows of data
    is_numeric: list[bool]  # for the first columns

    @property
    def numeric_columns(self) -> list[list[str]]:
        """Their cells in the first rows, which may prove the decimal mark."""
        return [*compress(columns_of(self.rows, self.width), self.is_numeric)]


def find_layout(lines: list[str], dialect: Dialect, is_csv: bool) -> Layout:
    if named := _by_fitted_names(lines, dialect):
        return named
    usual = dialect.usual.sep if dialect.usual else None
    sep = dialect.sep or _separator(lines, usual, is_csv)
    if sep not in (dialect.sep, usual, NO_SEPARATOR) and _is_one_column(lines, sep, dialect):
        sep = NO_SEPARATOR
    rows, width = _rows(lines, sep)
    names, body = _find_header(lines, rows, width, sep, dialect) if rows else (None, [])
    return _layout(sep, names, body, lines)


def _layout(sep: str, names: Row | None, body: list[Row], lines: list[str]) -> Layout:
    width = _width(body)
    if names and len(names.cells) == width - 1 and _has_keys(body):
        names = names._replace(cells=["", *names.cells])  # R names every column but the first
    if names and (len(names.cells) > width or any(any(r.cells[len(names.cells) :]) for r in body)):
        width = len(names.cells)
    start = body[0].line - 1 if body else names.last_line if names else len(lines)
    rows = [row for row in body if len(row.cells) >= width and row.filled >= min(2, width)]
    rows = [row for row in rows if not (row.is_marked or (names and row.cells == names.cells))]
    return Layout(sep, names, width, start, rows, _are_numeric(rows, width))


def _are_numeric(rows: list[Row], width: int) -> list[bool]:
    return [header.common_shape(cells) == header.NUMBER for cells in columns_of(rows, width)]


def _by_fitted_names(lines: list[str], dialect: Dialect) -> Layout | None:
    """A model's columns show the header and the separator, however few rows follow."""
    wanted = {*map(_base_name, dialect.columns)}
    are_names = (dialect.usual and dialect.usual.header) or not all(map(str.isdecimal, wanted))
    if dialect.header is False or not (wanted and are_names):
        return None
    for sep in [dialect.sep] if dialect.sep else [NO_SEPARATOR, *SEPARATORS]:
        rows = [row for row in islice(split(lines, sep), _MOST_TITLES) if not row.is_empty]
        for at, names in enumerate(rows):
            if 2 * len(wanted.intersection(map(_base_name, names.cells))) > len(wanted):
                body, has_numbers = rows[at + 1 :], any(dialect.columns.values())
                return _layout(sep, names, _without_units(body, 1) if has_numbers else body, lines)
    return None


def _base_name(name: str) -> str:
    """A column `v` of vectors is `v 0`, `v 1` and so on to a model."""
    return re.sub(r"(?<=.) \d+$", "", folded(name))


def _rows(lines: list[str], sep: str) -> tuple[list[Row], int]:
    """Return the rows below any comments, and how many cells most have."""
    rows = [row for row in split(lines, sep) if not row.is_empty]
    rows = rows[next((at for at, r in enumerate(rows) if not r.is_comment), len(rows)) :]
    return rows, _width(rows)


def _width(rows: list[Row]) -> int:
    return _mode([len(row.cells) for row in [row for row in rows if not row.is_marked] or rows])


def _has_keys(rows: list[Row]) -> bool:
    """Whether the first cells could name the rows, and no separator ends the lines."""
    firsts = {key for key, *_ in (row.cells for row in rows) if not ("." in key and is_number(key))}
    return len(firsts) == len(rows) and any(row.cells[-1] for row in rows)


def _mode(counts: list[int]) -> int:
    return Counter(reversed(counts)).most_common(1)[0][0] if counts else 0


def _separator(lines: list[str], usual: str | None, is_csv: bool) -> str:
    """The one that gives most rows one width, and leaves fewest of the others in their cells."""
    scores: dict[str, tuple[int, float]] = {}
    for sep in dict.fromkeys([*SEPARATORS, usual or ","]):
        rows, width = _rows(lines, sep)
        fitting = [row for row in rows if len(row.cells) == width > 1 and row.is_sound]
        cells = [cell for row in fitting[-20:] for cell in row.cells[:20]]
        clean = [_is_whole(cell, row) for row in fitting[-20:] for cell in row.cells[:20]]
        score = len(fitting), sum(clean) / max(len(clean), 1)
        if sep in (SPACES, " ") and fitting:  # any text has spaces, so they need more evidence
            below = [row for row in rows[rows.index(fitting[0]) :] if not row.is_comment]
            is_ragged = len(fitting) < 0.9 * len(below) - 1
            recurs = any({*below[0].cells} & {*row.cells} for row in below[1:])
            is_name = is_csv and len(below) > 1 and not (recurs or end_columns(below[0].cells))
            is_prose = (width > 4 or is_name) and not any(map(is_number, cells))
            if is_ragged or is_prose or (scores and score[1] < max(scores.values())[1]):
                continue
            score = score[0], score[1] - 0.2
        if fitting:
            scores[sep] = score
    if usual == NO_SEPARATOR or (usual in scores and scores[usual][0] == max(scores.values())[0]):
        return usual
    return max(scores, key=scores.__getitem__, default=NO_SEPARATOR)


def _is_whole(cell: str, row: Row) -> bool:
    """Whether it is one cell, and neither a part of a quoted one nor several."""
    if '"' in row.text:
        return cell.count('"') % 2 == 0
    return is_number(cell) or not _JOINED.search(cell)


def _is_one_column(lines: list[str], sep: str, dialect: Dialect) -> bool:
    """Under a lone name, a separator may be part of the cells, as in `5,21`."""
    rows, width = _rows(lines, sep)
    first = next(at for at, row in enumerate(rows) if len(row.cells) > 1)
    body, top = rows[first:], rows[0]
    is_named = first > 0 and top.last_line + 1 == rows[1].line and not is_number(top.cells[0])
    is_named = is_named and not top.is_marked
    if sep == "," and all(is_number(row.text.strip()) for row in body):
        lefts, rights = columns_of(body, 2)
        has_zeros = any(map(is_code, rights)) and not any(map(is_code, lefts))
        has_whole = any(len(row.cells) == 1 for row in rows[1:-1])
        return is_named or has_zeros or has_whole or dialect.decimal == ","
    row, *below = _without_titles(rows, width, sep)
    found = votes(row, below)
    is_even = all(len(r.cells) == width and r.is_sound and f"{sep} " not in r.text for r in body)
    is_table = is_even and (sep in ",\t" or (found[UNLIKE] and not found[LIKE]))
    if not is_named or found[WORD] or has_usual_names(row) or (is_table and len(below) > 4):
        return False
    is_short = sum(len(r.cells) == width for r in below) < 3
    return is_short or not (all if sep in (SPACES, " ") else any)(_are_numeric(body, width))


def _without_titles(rows: list[Row], width: int, sep: str) -> list[Row]:
    """Pass over titles, which have fewer cells than a row."""
    usual = _mode([row.filled for row in rows])

    at = next((at for at, row in enumerate(rows[:_MOST_TITLES]) if row.filled > 2), 0)
    if at and (at > 2 or rows[at].line > rows[at - 1].last_line + 1):  # below keys and values
        found = votes(rows[at], rows[at + 1 :][-20:])
        rows = rows[at:] if found[WORD] and not (found[FIGURE] or found[LIKE]) else rows

    def is_full(row: Row) -> bool:
        if len(row.cells) < width or (sep == SPACES and len(row.cells) > width):
            return False
        filled = row.filled + (not row.cells[0] and row.filled == width - 1)  # an unnamed index
        found = votes(row, rows[-20:]) if filled < usual else {}
        is_row = WORD not in found and (LIKE in found or (FIGURE in found and filled > 1))
        return is_row or filled >= min(usual, max(2, (usual + 1) // 2))

    return rows[next((at for at, row in enumerate(rows) if is_full(row)), 0) :]


def _find_header(
    lines: list[str], rows: list[Row], width: int, sep: str, dialect: Dialect
) -> tuple[Row | None, list[Row]]:
    """Return the header and the rows of data."""
    if dialect.header is False:
        return None, [*dropwhile(lambda row: len(row.cells) < width, rows)]
    rows = _without_titles(rows, width, sep)
    # A title may be as wide as the table, so a later row of words can be the header instead.
    top = 0
    for at, row in enumerate(rows[1:_MOST_HEADINGS], 1):
        above, before = rows[top], rows[at - 1]
        is_apart = row.line > before.last_line + 1 or not before.filled
        if len(row.cells) < width or header.NUMBER in map(header.shape, row.cells):
            if not is_apart and len(row.cells) >= width and votes(above, rows[at:])[WORD]:
                break
        elif row.cells != above.cells and not has_usual_names(above):
            found = votes(row, rows[at + 1 + (len(rows) > at + 4) :], 3)  # the next may hold units
            is_title = above.filled < width or re.search(r"[\s\d:]", "".join(above.cells))
            is_full = row.filled >= above.filled and any(r.filled for r in rows[at + 4 :])
            is_named = has_usual_names(row) and is_title and is_full and (width > 1 or at < 3)
            outranks = is_apart or row.filled > above.filled or is_named
            is_heading = (found[WORD] and not found[LIKE]) or (is_apart and is_named)
            top = at if surely_ends(row.cells) or (is_heading and outranks) else top
    # A line of dashes, or a survey's further headings, belong to the header.
    under = [row.text for row in rows[top + 1 : top + 3]]
    last = top + sum(_RULE.fullmatch(text) is not None for text in under[:1])
    last = next((at for at, text in enumerate(under, top + 1) if _SURVEY.search(text)), last)
    first, rest, body = rows[top], rows[last + 1 :], _without_units(rows[last + 1 :], 3)
    is_plain = top or votes(first, body)[WORD] or has_usual_names(first)
    if not is_plain and (names := _header_above(lines, rows, sep, dialect)):
        return names, rows
    usual = dialect.usual.header if dialect.usual else None
    if dialect.header or last or header.is_header(first, body, usual, sep == SPACES):
        return first, rest if end_columns(first.cells[:9]) else body
    return None, rows


def _without_units(rows: list[Row], n_numbers: int) -> list[Row]:
    """Under the header may stand units or types: words, where all other rows have numbers."""
    for at, row in enumerate(rows[:2]):
        found = votes(row, rows[2:] if len(rows) > 5 else rows[at + 1 :], n_numbers)
        words = [cell for cell in row.cells[: header.MOST_COLUMNS] if header.shape(cell)]
        is_unit = len(rows) > 3 and len(words) == 1 and not re.search(r"\b\d", words[0])
        least = 1 if is_unit else max(2, len(words) / 2)
        is_dashed = {*row.cells} - {""} == {"-"} and row.filled > 1 and len(rows) > 5
        is_dashed = is_dashed and any(_are_numeric(rows, len(row.cells)))
        if found[FIGURE] or found[LIKE] or (found[WORD] < least and not is_dashed):
            return rows[at:]
    return rows[2:]


def _header_above(lines: list[str], rows: list[Row], sep: str, dialect: Dialect) -> Row | None:
    """Find a header on the line above the rows.

    It was passed over if it is a comment, as numpy and SNAP write it, or has too few cells.
    """
    line, width = rows[0].line - 1, _width(rows)
    text = lines[line - 1] if line else ""
    is_name = sep != SPACES and text.startswith(("#\t", "# of ", "% ", "%\t"))
    names = text if is_name and text.count(sep) == width - 1 else COMMENT.sub("", text, 1)
    row = next(split([names or " "], sep))._replace(line=line, last_line=line)
    if not 1 < row.filled == len(row.cells) or any(map(is_number, row.cells)):
        return None
    if COMMENT.match(text):
        is_apt = sep != SPACES or dialect.header or has_usual_names(row)
        return row if row.filled == width and is_apt else None
    is_short = row.filled == width - 1 and (_has_keys(rows) or not any(r.cells[-1] for r in rows))
    return row if is_short or (sep != SPACES and " " not in text) else None
