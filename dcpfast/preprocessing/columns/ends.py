"""Finds which columns of a list of links are their ends and their weights.

Without a header, the columns are named "1", "2", and so on.
"""

from __future__ import annotations

import warnings
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from dcpfast.preprocessing.columns import names as words
from dcpfast.preprocessing.columns.base import TOO_MANY_FOR_CHANCE, is_id_name
from dcpfast.preprocessing.columns.names import end_columns, is_named
from dcpfast.preprocessing.columns.parsing import holds, numbers
from dcpfast.preprocessing.columns.roles import bare, is_key, is_serial_name, whole_numbers

Ends = tuple[str, str]
_SAMPLE, MOST_COLUMNS = 50_000, 30
FEW = 12  # values, which make a long column one of categories rather than of nodes
MEASURES = (words.WEIGHT, words.STRENGTH, words.DISTANCE, words.TIME)


class Pair(NamedTuple):
    """How the values of two columns relate."""

    overlap: float  # the share of the smaller set of values that the other has too
    jaccard: float
    fewest: int  # distinct values
    recur: bool  # whether any value stands twice
    n_numeric: int  # of the two columns
    loops: int  # rows with the same value twice
    chance_loops: float  # as many, if the columns had nothing to do with each other
    has_repeats: bool  # of a pair
    chance_repeats: float

    @staticmethod
    def of(frame: pd.DataFrame, ends: Ends) -> Pair:
        both = _sample(frame)[[*ends]].dropna()
        if (n_numeric := sum(dtype.kind in "iuf" for dtype in both.dtypes)) < 2:
            both = both.astype(str)
        a, b = (column for _, column in both.items())
        p, q = a.value_counts(normalize=True), b.value_counts(normalize=True)
        shared, fewest, n = p.index.intersection(q.index), min(len(p), len(q)), len(both)
        return Pair(
            len(shared) / max(fewest, 1),
            len(shared) / max(len(p) + len(q) - len(shared), 1),
            fewest,
            len(p) + len(q) - len(shared) < 2 * n,
            n_numeric,
            int((a == b).sum()),
            n * float((p[shared] * q[shared]).sum()),
            bool(both.duplicated().any()),
            (n * (p**2).sum() - 1) * (n * (q**2).sum() - 1) / 2,
        )


def _sample(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[:: 1 + len(frame) // _SAMPLE]


def has_header(frame: pd.DataFrame) -> bool:
    return not all(name.isdecimal() or name == "index" for name in frame.columns[:MOST_COLUMNS])


def is_time(frame: pd.DataFrame, name: str) -> bool:
    """Dates, Unix times, days or years written as whole numbers, and a log's rising seconds."""
    column = _sample(frame)[name].dropna()
    if column.dtype.kind not in "iuf" or column.empty:
        return holds(column) == "date"
    spans = [(1e8, np.inf), (1.9e7, 2.1e7), (1800, 2100)]
    is_long = len(column) > 4 * FEW and column.max() - column.min() > max(1e4, 10 * len(frame))
    is_rising = is_long and column.is_monotonic_increasing and whole_numbers(column) is not None
    return is_rising or any(column.between(*span).all() for span in spans)


def may_name_nodes(frame: pd.DataFrame, name: str) -> bool:
    column = _sample(frame)[name].dropna()
    return (
        holds(column) != "date" if column.dtype.kind == "O" else whole_numbers(column) is not None
    )


def counts_rows(values: np.ndarray | None) -> bool:
    if values is None or len(values) < TOO_MANY_FOR_CHANCE:
        return False
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def find_ends(frame: pd.DataFrame) -> Ends:
    """For a table that is known to list links."""
    ends, names = likeliest_ends(frame), frame.columns
    if ends is None or (len(names) > 5 and not has_header(frame)):
        raise ValueError(
            "it must list a link on each line, as two nodes and optionally a weight; its lines "
            f"hold {len(names)} values. See --ends, --sep and --as"
        )
    if [*names] == ["1", "2", "3"] and counts_rows(whole_numbers(frame[names[0]])):
        third = whole_numbers(frame[names[2]])
        if third is not None and np.ptp(third):
            raise ValueError(
                "the first column counts up by one, so it could number the lines. If it does, pass "
                "--ends 2 3. If it holds nodes, pass --ends 1 2"
            )
    return ends


def likeliest_ends(frame: pd.DataFrame) -> Ends | None:
    """The named ends, or else the first two columns, unless two others name the same things."""
    names = frame.columns[:MOST_COLUMNS].tolist()
    if ends := end_columns(names):
        return ends
    letters = [name for name in names[:2] if len(name) == 1]  # there, `p` is no p-value
    others = [n for n in names if n in letters or not any(is_named(n, kind) for kind in MEASURES)]
    others = [n for n in others if bare(n) not in ("index", "id", "edgeid", "type")]
    names = others if len(others) > 1 else names
    is_serial = len(names) > 3 and counts_rows(whole_numbers(frame[names[0]]))
    if is_serial or (len(names) > 2 and _has_own_id(frame, names)):
        names = names[1:]
    able = [name for name in names[:3] if may_name_nodes(frame, name)]
    if len(able) < 3:
        return next(combinations(able if len(able) == 2 else names, 2), None)
    pairs = {ends: Pair.of(frame, ends) for ends in combinations(able, 2)}
    first, outer, _ = pairs
    best = max(pairs, key=lambda ends: pairs[ends].jaccard)
    if pairs[best].jaccard > 0.2 + 3 * pairs[first].jaccard:
        return best
    has_kind = pairs[first].fewest <= FEW < pairs[outer].fewest  # node, kind, node
    return outer if has_kind and frame[able[1]].dtype.kind == "O" else first


def _has_own_id(frame: pd.DataFrame, names: list[str]) -> bool:
    """As `call_id` is, before two columns of nodes."""
    are_nodes = is_id_name(names[0]) and all(may_name_nodes(frame, name) for name in names[1:3])
    return (
        are_nodes and is_key(frame, names[0]) and Pair.of(frame, (names[1], names[2])).jaccard > 0.5
    )


def find_weight(frame: pd.DataFrame, ends: Ends, of_distances: bool = False) -> str | None:
    names = [name for name in frame.columns[:MOST_COLUMNS] if name not in ends]
    names = [n for n in names if bare(n) == "weight" or holds(_sample(frame)[n]) == "number"]
    if not has_header(frame):
        return next(
            (
                n
                for n in frame.columns[frame.columns.get_loc(ends[1]) :]
                if n in names and not is_time(frame, n)
            ),
            None,
        )
    measures = [n for n in names if bare(n) == "num" or not (is_serial_name(n) or is_id_name(n))]
    plain = [name for name in measures if not is_named(name, words.TIME)]
    near = [name for name in plain if not is_named(name, words.DISTANCE)]
    for kind, among in [
        (words.DISTANCE, plain * of_distances),
        (words.WEIGHT, names),
        (words.SIMILARITY, near),
        (words.STRENGTH, near),
    ]:
        if name := next((name for name in among if is_named(name, kind)), None):
            return name
    plain = [n for n in plain or measures if not (is_time(frame, n) or is_named(n, words.KIND))]
    if plain == ["V3"]:  # R's name for a column that had none
        return "V3"
    if not plain or (of_distances and len(plain) > 1):
        return None
    plain.sort(key=near.__contains__)
    # Where nearly every pair is listed, only the numbers can tell anything.
    codes, nodes = pd.factorize(frame[[*ends]].to_numpy().ravel())
    n, pairs = len(nodes), np.sort(codes.reshape(-1, 2))
    is_full = 7 < n < 2 * len(frame) ** 0.5 and len(np.unique(pairs @ [n, 1])) > 0.45 * n * (n - 1)
    is_full = is_full and not frame.duplicated([*ends]).any()
    return plain[0] if is_full or of_distances else None


def link_weights(frame: pd.DataFrame, name: str | None, mark: str | None = None) -> np.ndarray:
    if name is None:
        return np.ones(len(frame), np.float32)
    if holds(frame[name]) != "number" or np.isinf(weights := numbers(frame[name], mark)).any():
        raise ValueError(f"the weights in {name!r} must be finite numbers; see --weight")
    if (gaps := np.isnan(weights)).any():
        median = 1 if gaps.all() else np.median(weights[~gaps])
        message = f"{gaps.sum():,} links have no weight, and get the median, {median:g}."
        warnings.warn(message, stacklevel=1)
        return np.where(gaps, median, weights)
    return weights
