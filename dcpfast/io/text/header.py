"""Tells a row of names from a row of data, by how its cells differ from those below them."""

import re
from collections import Counter
from functools import lru_cache
from itertools import combinations, islice, zip_longest

import numpy as np

from dcpfast.io.text.dialect import Row
from dcpfast.preprocessing.columns.base import folded
from dcpfast.preprocessing.columns.names import end_columns
from dcpfast.preprocessing.columns.parsing import NO_VALUE, is_number
from dcpfast.preprocessing.columns.roles import CLASSES, bare

GAP, NUMBER = "", "0"  # two of the values of `shape`
# How a cell compares with its column. Above numbers, it is a WORD or a FIGURE (a number too).
# Above anything else, it is LIKE or UNLIKE the cells there. WORD and UNLIKE suggest a header.
WORD, FIGURE, LIKE, UNLIKE = range(4)
MOST_COLUMNS = 200  # that are looked at
_PLAIN = re.compile(r"-?\d+(\.\d*)?(e[+-]?\d+)?")
_UNMEASURED = re.compile(r"[<>]=? ?(\d.*|lo[dq]|m?dl)|unknown|missing|n\.?d\.?|bdl|tbd")
_SENTENCE = 5  # words
_FEW_ROWS = 10  # which may differ from the first by chance


@lru_cache(2**15)
def shape(cell: str) -> str:
    """A cell's pattern: the same for all numbers, for all gaps, and for `n7` and `n12`."""
    if is_number(cell):
        return NUMBER
    word = folded(cell).strip(",;|")
    return GAP if word in NO_VALUE or _UNMEASURED.fullmatch(word) else re.sub(r"\d+", "00", cell)


def columns_of(rows: list[Row], width: int) -> list[list[str]]:
    """The cells of the first columns, less their gaps."""
    columns = zip_longest([""] * width, *(row.cells[:width] for row in rows), fillvalue="")
    return [[*filter(shape, cells)] for cells in islice(columns, MOST_COLUMNS)]


def common_shape(cells: list[str]) -> str | None:
    """The shape that nine in ten cells have."""
    return next((s for s, n in Counter(map(shape, cells)).items() if n >= 0.9 * len(cells)), None)


def votes(row: Row, below: list[Row], least: int = 1) -> Counter[int]:
    """Count the WORD, FIGURE, LIKE and UNLIKE cells, in columns with at least `least` values."""
    found: Counter[int] = Counter()
    below = [other for other in below if other.cells != row.cells]
    for cell, column in zip(row.cells, columns_of(below, len(row.cells)), strict=False):
        own, common = shape(cell), common_shape(column)
        if own == GAP or len(column) < least:
            continue
        if common == NUMBER:
            found[FIGURE if own == NUMBER else WORD] += 1
        elif own == common or cell in column:
            found[LIKE] += 1
        elif common or 5 * len(set(column)) <= len(column):
            found[UNLIKE] += 1
    return found


def has_usual_names(row: Row) -> bool:
    cells = row.cells[:MOST_COLUMNS]
    return bool(end_columns(cells)) or not {"id", "name", *CLASSES}.isdisjoint(map(bare, cells))


def is_header(row: Row, below: list[Row], usual: bool | None, is_spaced: bool) -> bool:
    """Try the signs from the strongest to the weakest. It is an error if none decides.

    `usual` says whether a related file has a header, and `is_spaced` that spaces part the cells.
    """
    found, columns = votes(row, below), columns_of(below, len(row.cells))
    has_index = not row.cells[0] and len(set(columns[0])) == len(below) > 1
    if found[WORD] > found[FIGURE] or (has_index and row.filled == len(row.cells) - 1):
        return usual is not False or len(below) > _FEW_ROWS
    if usual is not False and (has_usual_names(row) or _numbers_name_columns(row, below, columns)):
        return True
    # A word above the row numbers, or the only line that begins with # or %.
    is_corner = shape(row.cells[0]) not in (GAP, NUMBER) and {*map(shape, columns[0])} == {NUMBER}
    is_alone = row.is_marked and not any(other.is_marked for other in below)
    if (is_corner or is_alone) and len(below) > _FEW_ROWS and usual is not False:
        return True
    if found[FIGURE] > 4 * found[WORD] or (found[FIGURE] and found[LIKE]):
        return False
    if usual is not None:
        return usual
    if not found[FIGURE]:
        # All is words. The row is a link if two columns share values with each other and with it.
        ends = combinations(map(set, columns if len(columns) < 5 else ()), 2)
        is_link = any(a & b and {*row.cells} & (a | b) for a, b in ends)
        has_values = any(cell and shape(cell) in (GAP, NUMBER) for cell in row.cells[1:])
        if is_link or found[LIKE] > found[UNLIKE] or has_values or is_number(row.cells[0]):
            return False
        pairs = zip(row.cells, columns, strict=False)
        if found[UNLIKE] or not any(_is_long([cell]) and _is_long(c) for cell, c in pairs):
            return not (is_spaced and len(columns) == 2)
    raise ValueError(
        f"line {row.line} ({row.text.strip()[:40]!r}) could name the columns, or be the first row. "
        "Pass --header or --no-header"
    )


def _is_long(cells: list[str]) -> bool:
    return 2 * sum(len(cell.split()) >= _SENTENCE for cell in cells) > len(cells)


def _numbers_name_columns(row: Row, below: list[Row], columns: list[list[str]]) -> bool:
    """Column numbers, years and wavelengths run in order, unlike the values below them."""
    if row.cells == [*map(str, range(max(2, len(row.cells))))] and not len(_values(columns[0])):
        return True
    pairs = [(cell, _values(column)) for cell, column in zip(row.cells, columns, strict=False)]
    pairs = [(cell, column) for cell, column in pairs if shape(cell) == NUMBER and len(column)]
    if not len(names := _values([cell for cell, _ in pairs])):
        return False
    way = -1 if names[-1] < names[0] else 1
    steps, following = way * np.diff(names), way * _values(below[0].cells[:MOST_COLUMNS])
    if not (steps > 0).all():
        return False
    counts, are_years = (steps == 1).all(), _are_years(names).all() and not (names % 1).any()
    # Years above other numbers; then a long ordered run above a row that has no such order.
    if are_years and len(row.cells) > 2 and len(names) > 1 and _are_years(pairs[0][1]).mean() < 0.3:
        return True
    if len(names) > 7 or (counts and len(names) > (3 if names[0] == 0 else 5)):
        return not (np.diff(following) > 0).all() or bool(counts and np.ptp(np.diff(following)))
    if way < 0 or (counts and are_years and len(row.cells) > 3):
        return bool(counts and are_years and len(row.cells) > 3)

    # A short run must be of whole numbers that are unlike the values below them.
    def stands_out(name: float, column: np.ndarray) -> bool:
        is_far = abs(name - np.median(column)) > 2 * np.ptp(column) and len(column) > 4
        return name % 1 == 0 and name < 3000 and (is_far or np.mean(column % 1 > 0) > 0.6)

    is_orderly = len(names) > 2 or are_years or (counts and names[0] <= (len(names) > 1))
    is_whole = all(cell.isdecimal() for cell, _ in pairs)
    enough = any if counts and len(names) > 2 and names[0] < 2 else all
    return is_orderly and is_whole and enough(map(stands_out, names, (c for _, c in pairs)))


def _are_years(values: np.ndarray) -> np.ndarray:
    return (values >= 1900) & (values <= 2100)


def _values(cells: list[str]) -> np.ndarray:
    plain = (cell.replace(",", ".") for cell in cells)
    return np.array([*filter(_PLAIN.fullmatch, plain)], float)
