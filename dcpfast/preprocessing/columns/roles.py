"""Finds the columns of a table that are not attributes: its ids, its classes and its titles.

A frame's columns have text for names, and hold native numbers or text as it is written.
"""

import re
from collections.abc import Collection

import numpy as np
import pandas as pd
from scipy.special import xlog1py

from dcpfast.preprocessing.columns.base import TOO_MANY_FOR_CHANCE, folded, is_id_name
from dcpfast.preprocessing.columns.nested import flat, vector_length
from dcpfast.preprocessing.columns.parsing import distinct, holds, is_number
from dcpfast.preprocessing.columns.scripts import word_count

CLASSES = frozenset({"label", "labels", "class", "classlabel"})
# The notes on the columns that are set aside.
IDS, CLASSES_NOTE = "the nodes' ids", "left out: it holds classes"
TITLES_NOTE = "the nodes' names, for the report"
TITLES = frozenset({"label", "name", "displayname", "fullname"})
ID, LIKE_AN_ID, NAME, INDEX, FIRST, ANY, COUNTER = range(7)  # the values of `id_rank`
EXACT = 2**53  # up to here, a float holds every whole number

_SUREST = ("id", "nodeid", "node", "vertex", "vertexid")
_TYPES = re.compile(
    r":(string|char|byte|short|int|long|float|double|bool|boolean|date|datetime)(\[\])?$"
)
_ID_SPACE, _MARKS = re.compile(r"(?<=id)\(.*\)$"), re.compile(r"[\W_]")
_ENDS_IN_ID = re.compile(r"(?!(.*(pa|ac|lip|flu|liqu|sol|hum|val|cov|hybr)|b|gr)id$).*id")
_NUMBERED = (
    "account|acct|customer|cust|client|member|patient|employee|student|user|person|subject"
    "|participant|respondent|order|invoice|ticket|transaction|record|case|item|product|serial|row"
)
_SERIAL = re.compile(
    rf"(.* )?(no|nr|num|number|numero|code|ref|reference|sku|ean|isbn|ssn|mrn|identifier|pk)"
    rf"|.*(#|nummer|nr|编号|番号|번호)|({_NUMBERED})(no|num|number|code|ref)?"
)
_WHOLE = re.compile(r"[+-]?[0-9]+(\.0+)?")
_RESULT = re.compile(r"(dcpfast_)*((cluster|k\d+)(_name)?|confidence|typicality)")
_SAMPLE = 100
_LONG_NUMBER = 8  # digits
_IMPROBABLE = 1e-3


def bare(name: str) -> str:
    """A name's letters and digits in lower case, less the marks of graph databases.

    Those are as in `~id`, `:START_ID(Person)` and `runways:int`.
    """
    if name.isascii() and name.isalnum():
        return name.lower()
    return _MARKS.sub("", untyped(_ID_SPACE.sub("", folded(name))))


def untyped(name: str) -> str:
    return _TYPES.sub("", name)


def are_whole(values: np.ndarray) -> np.ndarray:
    """Which values are whole numbers that a float holds exactly."""
    return (np.abs(values) < EXACT) & (values == values.round())


def whole_numbers(column: pd.Series) -> np.ndarray | None:
    """The values of a column of native numbers, if none is missing or has a fraction."""
    if column.dtype.kind not in "iuf" or column.hasnans:
        return None
    values = np.asarray(column)
    if values.dtype.kind != "i" and not are_whole(values).all():
        return None
    return values.astype(np.int64, copy=False)


def id_rank(frame: pd.DataFrame, name: str) -> int:
    """How much a column's name and place say that it holds ids. The lowest rank says most."""
    core, is_first = bare(name), name == frame.columns[0]
    if core in _SUREST:
        return ID
    if core == "name":
        return NAME
    if core in ("index", "unnamed0"):
        numbers = _integers(frame[name])
        return COUNTER if numbers is not None and (np.diff(numbers) == 1).all() else INDEX
    if is_id_name(name) or (is_first and _ENDS_IN_ID.fullmatch(core)):
        return LIKE_AN_ID
    return FIRST if is_first else ANY


def ends_in_id(name: str) -> bool:
    return is_id_name(name) or bool(_ENDS_IN_ID.fullmatch(bare(name)))


def is_key(frame: pd.DataFrame, name: str) -> bool:
    """Whether a column has words or whole numbers, of which no two are the same."""
    column = flat(frame[name])
    if not column.iloc[:_SAMPLE].is_unique or column.hasnans:
        return False
    is_named = id_rank(frame, name) == ID or is_id_name(name)
    return (is_named or not _has_fractions(column)) and column.is_unique


def id_column(frame: pd.DataFrame) -> str | None:
    """The column that holds the ids, where no links show which does."""
    ranks = {name: id_rank(frame, name) for name in frame.columns.tolist()}
    others = [name for name, rank in ranks.items() if rank not in (INDEX, COUNTER)]
    if others and ranks[first := others[0]] >= FIRST:
        ranks[first] = ANY
        if len(others) > 1 and _holds_serials(first, frame[first]):
            ranks[first] = NAME
        elif len(others) > 1 and _is_short_text(frame[first]):
            ranks[first] = FIRST
    likely = sorted((name for name, rank in ranks.items() if rank != ANY), key=ranks.__getitem__)
    return next((name for name in likely if is_key(frame, name)), None)


def class_columns(frame: pd.DataFrame, names: Collection[str] = CLASSES) -> list[str]:
    """Those named like a class. Gephi's `Label`, whose values do not repeat, is none."""

    def holds_classes(column: pd.Series) -> bool:
        return 2 < 2 * column.nunique() <= column.count() and not _has_fractions(column)

    named = (name for name in frame.columns.tolist() if bare(name) in names)
    return [name for name in named if holds_classes(flat(frame[name]))]


def title_column(frame: pd.DataFrame, taken: Collection[str] = ()) -> str | None:
    """The column that names the nodes for people."""
    for name in frame.columns.tolist():
        if bare(name) in TITLES and name not in taken:
            column = flat(frame[name])
            if holds(column) == "text" and 2 * column.nunique() > column.count():
                return name
    return None


def result_columns(frame: pd.DataFrame) -> dict[str, str]:
    """A note on each column that `--export` has added, if the table is such an export."""
    names = {*frame.columns.tolist()}
    if not names >= {"cluster", "cluster_name", "confidence", "typicality"}:
        return {}
    found = filter(_RESULT.fullmatch, frame.columns.tolist())
    return {name: "left out: dcpfast added it" for name in found if f"dcpfast_{name}" not in names}


def set_aside(frame: pd.DataFrame) -> dict[str, str]:
    """The columns that are no attributes where the user names none, and what each is taken for."""
    notes = {key: IDS} if (key := id_column(frame)) is not None else {}
    notes = dict.fromkeys(class_columns(frame), CLASSES_NOTE) | result_columns(frame) | notes
    if title := title_column(frame, notes):
        notes[title] = TITLES_NOTE
    return notes


def is_serial_name(name: str) -> bool:
    """Such as `account_no`, which marks ids only where no value repeats."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|[^\w#]|_", " ", name)
    return bool(_SERIAL.fullmatch(folded(spaced)))


def _holds_serials(name: str, column: pd.Series) -> bool:
    """Whether whole numbers are ids, rather than measurements that happen to differ."""
    texts = distinct(flat(column.iloc[:_SAMPLE]))[1] if column.dtype.kind in "iuO" else []
    n_hashes = sum(len(text) > len(str(EXACT)) and bool(_WHOLE.fullmatch(text)) for text in texts)
    if 2 * n_hashes > len(texts):  # too long for a float, and for any measurement
        return True
    if (numbers := _integers(column)) is None or not len(numbers):
        return False
    numbers = np.sort(numbers)
    if not (steps := np.diff(numbers)).all():
        return False
    if is_serial_name(name):
        return True
    if len(numbers) < TOO_MANY_FOR_CHANCE:
        return False
    if numbers[0] > 0 and len(str(numbers[0])) == len(str(numbers[-1])) >= _LONG_NUMBER:
        return True
    # The birthday problem: where a share p of the possible values is taken, the log of the chance
    # that no two draws agree is -1 - (1 - p) log(1 - p) / p for each draw.
    near = TOO_MANY_FOR_CHANCE - 1
    places = np.r_[0, np.cumsum(steps // np.gcd.reduce(steps), dtype=np.float64)]
    p = near / (places[near:] - places[:-near]).clip(min=near)
    return bool(len(numbers) * np.mean(-1 - xlog1py(1 - p, -p) / p) < np.log(_IMPROBABLE))


def _integers(column: pd.Series) -> np.ndarray | None:
    """As `whole_numbers`, for text too."""
    if column.dtype.kind != "O":
        return whole_numbers(column)
    if not all(map(_WHOLE.fullmatch, distinct(column.iloc[:_SAMPLE])[1])):
        return None
    return whole_numbers(pd.to_numeric(column.astype(object), errors="coerce"))


def _has_fractions(column: pd.Series) -> bool:
    if column.dtype.kind != "O":
        return column.dtype.kind == "f" and whole_numbers(column.dropna()) is None
    texts = distinct(column.dropna().iloc[:_SAMPLE])[1]
    return all(map(is_number, texts)) and not all(map(_WHOLE.fullmatch, texts))


def _is_short_text(column: pd.Series) -> bool:
    cells = [str(cell) for cell in column.iloc[:_SAMPLE]]
    n_lists = sum(";" in cell or cell[:1] + cell[-1:] == "[]" for cell in cells)
    if 2 * n_lists > len(cells) or vector_length(column) or holds(flat(column)) != "text":
        return False
    return bool(np.mean([*map(word_count, cells)]) < 4)
