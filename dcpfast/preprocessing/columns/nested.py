"""Columns whose cells hold lists, or the text of lists."""

import re
from collections import Counter
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd

from dcpfast.preprocessing.columns.base import folded
from dcpfast.preprocessing.columns.parsing import MOST, NO_VALUE, holds, is_number

_HEAD, _SAMPLE = 10, 500  # cells for a first look, and for the decision
# What `repr` writes around the numbers, as in tensor([1, 2], device="cpu")
_CALLS = re.compile(
    r"\b(np\.|numpy\.)?(array|tensor|list|c|point ?|(float|u?int)\d+)(?=\()"
    r"|,\s*(dtype|device|grad_fn|requires_grad|shape)=(\([^)]*\)|[^,)]*)",
    re.IGNORECASE,
)
_BRACKETS = {"[]", "()", "{}"}
_SPACES = str.maketrans(dict.fromkeys("[](){},;|", " "))
_DECIMAL_COMMAS = re.compile(r";|\d\s+-?\d")  # where something else separates the numbers
_CODE = re.compile(r"(?<![\w+-])0\d")
_ELLIPSIS = "..."
_KEYWORDS = dict.fromkeys(["none", "null", "na", "<na>", _ELLIPSIS], "nan") | {
    "true": "1",
    "false": "0",
}
_LONG = 8  # numbers, from which a list without brackets is not one of codes, such as 250.1;401.9
_EXPECTED_REPEATS = 5  # where chance gives this many, it gives none in under 1% of the cases


def unnested(frame: pd.DataFrame, lengths: Mapping[str, int] | None = None) -> pd.DataFrame:
    """Give each place in a column of vectors a column of its own, and join other lists as text.

    `lengths` names the columns of vectors. Without it, their cells decide.
    """
    parts, start = [], 0
    for at in np.flatnonzero([dtype.kind == "O" for dtype in frame.dtypes]).tolist():
        column = frame.iloc[:, at]
        length = vector_length(column) if lengths is None else lengths.get(column.name)
        if (part := _expanded(column, length) if length else flat(column)) is not column:
            parts += [frame.iloc[:, start:at], part]
            start = at + 1
    return pd.concat([*parts, frame.iloc[:, start:]], axis=1) if parts else frame


def flat(column: pd.Series) -> pd.Series:
    """With text in place of lists and dicts, which have no hash, and of True, which equals 1."""
    kinds = ("mixed", "mixed-integer", "unknown-array")
    if column.dtype.kind != "O" or pd.api.types.infer_dtype(column, skipna=True) not in kinds:
        return column
    cells = [c if isinstance(c, float) else _as_text(c) or None for c in column.tolist()]
    return pd.Series(cells, column.index, object, column.name)


def vector_length(column: pd.Series) -> int | None:
    """The length of a column's vectors, if that is what it holds."""
    if column.dtype.kind != "O":
        return None
    first = column.array[:_HEAD].dropna().tolist()
    if first and all(_as_vector(c) is None or (isinstance(c, str) and is_number(c)) for c in first):
        return None
    some = column.dropna()
    some = some.iloc[:: 1 + len(some) // _SAMPLE]
    texts = some[[isinstance(cell, str) or not _is_list(cell) for cell in some.tolist()]]
    if len(texts) == len(some) and holds(texts) != "text":
        return None
    cells = [cell for cell in map(_as_vector, some.tolist()) if cell is None or len(cell)]
    lists = [cell for cell in cells if cell is not None]
    if not lists or len(lists) < MOST * len(cells):
        return None
    length = Counter(map(len, lists)).most_common(1)[0][0]
    rows = np.stack([cell for cell in lists if len(cell) == length])
    lacks_brackets = 2 * sum(str(t).strip()[-1:].isalnum() for t in texts.tolist()) > len(some)
    if lacks_brackets and length == 1:
        return None
    if len(rows) < MOST * len(cells):  # ragged: with fractions, let `_expanded` name the bad row
        has_fractions = (np.abs(rows - rows.round()) > 0).any()
        return length if has_fractions and (length >= _LONG or not lacks_brackets) else None
    if rows.dtype.kind == "f" or rows.min() < 0:
        return length
    return length if len(rows) == len(cells) and not _are_item_codes(rows, lacks_brackets) else None


def _are_item_codes(rows: np.ndarray, lacks_brackets: bool) -> bool:
    """Whether whole numbers name things, such as the products in a basket, and measure nothing."""
    n, length = rows.shape
    repeats = (np.diff(np.sort(rows)) == 0).sum(axis=1)
    if lacks_brackets and (length < 4 or np.count_nonzero(repeats) < n / 10):
        return True  # such as phone numbers
    values, counts = np.unique(rows, return_counts=True)
    if length < 3 or repeats.mean() > length / 3 or len(values) < 2:
        return False
    # A basket never holds an item twice, though measurements this alike would often coincide.
    in_place = sum((np.unique(place, return_counts=True)[1] ** 2).sum() for place in rows.T)
    never_twice = not repeats.any() and (counts @ counts - in_place) / (2 * n) > _EXPECTED_REPEATS
    # Measurements that recur lie next to each other, and codes need not.
    steps = np.diff(values) // np.gcd.reduce(np.diff(values))
    recur_far_apart = np.median(counts) > 2 and np.median(steps) > 2
    return bool(never_twice or recur_far_apart)


def _expanded(column: pd.Series, length: int) -> pd.DataFrame:
    """Turn a column "v" of vectors into the columns "v 0", "v 1", and so on."""
    rows, is_float32 = np.full((len(column), length), np.nan), True
    for row, cell in enumerate(column.astype(object)):
        values = _as_vector(cell)
        if values is not None and isinstance(cell, str) and _ELLIPSIS in cell:
            raise ValueError(
                f"column {column.name!r}: the vector in row {row} was saved with '...' in place of "
                "most of its numbers. Save the vectors as lists, with .tolist(), or in Parquet; or "
                "leave the column out with --ignore"
            )
        if values is None or len(values) not in (0, length):
            found = f"holds {str(cell)[:40]!r}" if values is None else f"has {len(values):,}"
            raise ValueError(
                f"column {column.name!r} holds vectors of {length:,} numbers, but row {row} "
                f"{found}. Empty such cells, or leave the column out with --ignore"
            )
        if len(values):
            rows[row] = values
            is_float32 &= values.dtype == np.float32
    names = [f"{column.name} {place}" for place in range(length)]
    return pd.DataFrame(rows.astype(np.float32) if is_float32 else rows, column.index, names)


def _as_vector(cell: Any) -> np.ndarray | None:
    """Return an empty array for an empty cell, and None for one that is no list of numbers."""
    if isinstance(cell, str):
        return _parse_vector(cell.strip())
    if not _is_list(cell):
        return np.empty(0) if pd.isna(cell) is True else _parse_vector(str(cell))
    with suppress(ValueError, TypeError):
        values = np.ravel(cell)
        if values.dtype.kind in "biu":
            return values.astype(np.int64)
        if values.dtype.kind in "fO" and not any(isinstance(v, str) for v in values[:1]):
            return values if values.dtype.kind == "f" else values.astype(np.float64)
    return None


def _parse_vector(text: str) -> np.ndarray | None:
    if len(text) < 10 and folded(text) in NO_VALUE:
        return np.empty(0)
    text = _CALLS.sub("", text) if "(" in text else text
    if text.startswith(("[", "(", "{")) and text[0] + text[-1] not in _BRACKETS:  # an interval
        return None
    if "." not in text and _DECIMAL_COMMAS.search(text):
        text = text.replace(",", ".")
    if ",," in text or ";;" in text:
        text = re.sub(r"([,;])(?=\1)", r"\1nan", text)
    parts = text.translate(_SPACES).split()
    try:
        values = np.array(parts, np.float64)
    except ValueError:
        try:
            values = np.array([_KEYWORDS.get(part.lower(), part) for part in parts], np.float64)
        except ValueError:
            return None
    if "." in text or not (np.abs(values) < 2**53).all() or (values % 1).any():
        return values
    return None if _CODE.search(text) or "_" in text else values.astype(np.int64)


def _is_list(cell: Any) -> bool:
    return isinstance(cell, list | tuple | set | frozenset) or getattr(cell, "ndim", 0) > 0


def _as_text(cell: Any) -> str:
    if not _is_list(cell):
        return "" if pd.isna(cell) is True else str(cell)
    items = sorted(cell, key=str) if isinstance(cell, set | frozenset) else cell
    return "; ".join(filter(None, map(_as_text, items)))
