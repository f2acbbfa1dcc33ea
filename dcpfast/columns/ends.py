"""Finds whether a table lists links, and which of its columns are their ends and their weights.

Without a header, the columns are named "1", "2", and so on.
"""

from __future__ import annotations

import warnings
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from dcpfast.columns import names as words
from dcpfast.columns.base import TOO_MANY_FOR_CHANCE, is_id_name
from dcpfast.columns.names import end_columns, is_named, surely_ends
from dcpfast.columns.roles import bare, is_key, whole_numbers
from dcpfast.columns.spelling import holds, numbers

Ends = tuple[str, str]
_SAMPLE, _MOST_COLUMNS = 50_000, 30
_FEW = 12  # values, which make a long column one of categories rather than of nodes
_MEASURES = (words.WEIGHT, words.STRENGTH, words.DISTANCE, words.TIME)


class _Pair(NamedTuple):
    """How the values of two columns relate."""

    overlap: float  # the share of the smaller set of values that the other has too
    jaccard: float
    fewest: int  # distinct values
    n_numeric: int  # of the two columns
    loops: int  # rows with the same value twice
    chance_loops: float  # as many, if the columns had nothing to do with each other
    avoids_repeats: bool  # whether no pair repeats, where chance would repeat several

    @staticmethod
    def of(frame: pd.DataFrame, ends: Ends) -> _Pair:
        both = _sample(frame)[[*ends]].dropna()
        if (n_numeric := sum(dtype.kind in "iuf" for dtype in both.dtypes)) < 2:
            both = both.astype(str)
        a, b = (column for _, column in both.items())
        p, q = a.value_counts(normalize=True), b.value_counts(normalize=True)
        shared, fewest, n = p.index.intersection(q.index), min(len(p), len(q)), len(both)
        chance_repeats = (n * (p**2).sum() - 1) * (n * (q**2).sum() - 1) / 2
        return _Pair(
            len(shared) / max(fewest, 1),
            len(shared) / max(len(p) + len(q) - len(shared), 1),
            fewest,
            n_numeric,
            int((a == b).sum()),
            n * float((p[shared] * q[shared]).sum()),
            chance_repeats > 8 and not both.duplicated().any(),
        )


def _sample(frame: pd.DataFrame) -> pd.DataFrame:
    return frame.iloc[:: 1 + len(frame) // _SAMPLE]


def _has_header(frame: pd.DataFrame) -> bool:
    return not all(map(str.isdecimal, frame.columns[:_MOST_COLUMNS]))


def _is_time(frame: pd.DataFrame, name: str) -> bool:
    """Dates, Unix times, and days or years written as whole numbers."""
    column = _sample(frame)[name].dropna()
    if column.dtype.kind not in "iuf" or column.empty:
        return holds(column) == "date"
    return any(
        column.between(*span).all() for span in [(1e8, np.inf), (1.9e7, 2.1e7), (1800, 2100)]
    )


def _may_name_nodes(frame: pd.DataFrame, name: str) -> bool:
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
    ends, names = _likeliest_ends(frame), frame.columns
    if ends is None or (len(names) > 5 and not _has_header(frame)):
        raise ValueError(
            "it must list a link on each line, as two nodes and optionally a weight; its lines "
            f"hold {len(names)} values. See --ends, --sep and --as"
        )
    if len(names) == 3 and not _has_header(frame) and counts_rows(whole_numbers(frame[names[0]])):
        third = whole_numbers(frame[names[2]])
        if third is not None and np.ptp(third):
            raise ValueError(
                "the first column counts up by one, so it could number the lines. If it does, pass "
                "--ends 2 3. If it holds nodes, pass --ends 1 2"
            )
    return ends


def _likeliest_ends(frame: pd.DataFrame) -> Ends | None:
    """The named ends, or else the first two columns, unless two others name the same things."""
    names = frame.columns[:_MOST_COLUMNS].tolist()
    if ends := end_columns(names):
        return ends
    others = [n for n in names if not any(is_named(n, kind) for kind in _MEASURES)]
    others = [n for n in others if bare(n) not in ("index", "id", "edgeid", "type")]
    names = others if len(others) > 1 else names
    if len(names) > 3 and counts_rows(whole_numbers(frame[names[0]])):
        names = names[1:]
    able = [name for name in names[:3] if _may_name_nodes(frame, name)]
    if len(able) < 3:
        return next(combinations(able if len(able) == 2 else names, 2), None)
    pairs = {ends: _Pair.of(frame, ends) for ends in combinations(able, 2)}
    first, outer, _ = pairs
    best = max(pairs, key=lambda ends: pairs[ends].jaccard)
    if pairs[best].jaccard > 0.2 + 3 * pairs[first].jaccard:
        return best
    has_kind = pairs[first].fewest <= _FEW < pairs[outer].fewest  # node, kind, node
    return outer if has_kind and frame[able[1]].dtype.kind == "O" else first


def find_weight(frame: pd.DataFrame, ends: Ends, of_distances: bool = False) -> str | None:
    names = [name for name in frame.columns[:_MOST_COLUMNS] if name not in ends]
    names = [n for n in names if bare(n) == "weight" or holds(_sample(frame)[n]) == "number"]
    if not _has_header(frame):
        return next((n for n in names if int(n) > int(ends[1]) and not _is_time(frame, n)), None)
    plain = [n for n in names if not is_named(n, words.TIME) and not is_named(n, words.KIND)]
    for kind, among in [
        (words.DISTANCE, plain * of_distances),
        (words.WEIGHT, names),
        (words.STRENGTH, [name for name in plain if not is_named(name, words.DISTANCE)]),
    ]:
        if name := next((name for name in among if is_named(name, kind)), None):
            return name
    if len(plain) != 1 or _is_time(frame, plain[0]):
        return None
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
        raise ValueError(f"the weights in {name!r} must be finite numbers, or be left out")
    if (gaps := np.isnan(weights)).any():
        median = 1 if gaps.all() else np.median(weights[~gaps])
        message = f"{gaps.sum():,} links have no weight, and get the median, {median:g}."
        warnings.warn(message, stacklevel=1)
        return np.where(gaps, median, weights)
    return weights


def lists_links(frame: pd.DataFrame) -> bool | None:
    """Tell a list of links from a table of nodes. Return None if it could be either."""
    names, has_header = frame.columns.tolist(), _has_header(frame)
    if len(names) > (8 if has_header else 4) and not end_columns(names[:_MOST_COLUMNS]):
        return False
    if not (ends := _likeliest_ends(frame)) or not all(
        _may_name_nodes(frame, name) for name in ends
    ):
        return False
    others = [name for name in names if name not in ends and name != "index"]
    odd = [n for n in others if not any(is_named(n, kind) for kind in (*_MEASURES, words.KIND))]
    odd = odd if has_header else [name for name in others if not _is_time(frame, name)][1:]
    pair, is_long = _Pair.of(frame, ends), len(frame) > 4 * _FEW
    has_categories = is_long and pair.fewest <= _FEW
    if surely_ends(ends):
        if has_categories and pair.overlap < 0.1 and not {"type", "weight"} & {*map(bare, others)}:
            return False if odd else pair.n_numeric != 1 or None
        return pair.overlap > 0.1 or len(odd) < 2 or None
    if has_categories or any(is_id_name(name) and is_key(frame, name) for name in others):
        return False
    if end_columns(ends):
        return pair.overlap > 0.1 or not (odd or pair.n_numeric == 2)
    has_key, overlaps = is_key(frame, ends[0]), pair.overlap > 0.3
    if len(odd) > (not has_key) or len(frame) < 3:
        return False
    if all(bare(name).endswith("id") or is_id_name(name) for name in ends):
        return overlaps or not has_key
    if has_header and pair.n_numeric:  # measurements, unless they count nodes and avoid each other
        is_counted = pair.n_numeric == 2 and frame[[*ends]].min(axis=None) in (0, 1)
        return None if is_counted and pair.chance_loops > 5 and not pair.loops else False
    if others and overlaps and is_long and pair.loops and _may_name_nodes(frame, others[0]):
        is_third_alike = _Pair.of(frame, (ends[0], others[0])).jaccard > 0.5
        return not is_third_alike or (None if len(others) == 1 else False)
    return overlaps or (pair.avoids_repeats and not odd)


def are_two_kinds(frame: pd.DataFrame, ends: Ends) -> bool:
    """Whether 5 at one end is another node than 5 at the other. It is an error if it could be."""
    a, b = (whole_numbers(frame[name]) for name in ends)
    if a is None or b is None or not len(a) or any(is_named(n, words.RELATION) for n in ends):
        return False
    kinds = [[is_named(name, kind) for kind in (words.PEOPLE, words.THINGS)] for name in ends]
    if all(map(any, kinds)) and kinds[0] != kinds[1]:
        return True
    # Each kind is numbered up to its own count, and 5 meets 5 as often as chance has it.
    fewer, more = sorted([a.max(), b.max()])
    if {a.min(), b.min()} - {0, 1} or not _FEW < fewer < 0.9 * more or more > len(a) + _FEW:
        return False
    p, q = (np.bincount(column, minlength=more + 1) for column in (a, b))
    are_full = all(np.mean(n[1 : column.max() + 1] > 0) > 0.9 for n, column in ((p, a), (q, b)))
    chance, loops = p @ q / len(a), np.count_nonzero(a == b)
    is_chance = loops < 1 + chance + 3 * np.sqrt(chance) and (loops > 0 or chance < 4)
    if not (is_chance and are_full) or (a <= b).all() or (a >= b).all():
        return False
    if _has_header(frame) and not end_columns(ends):
        return True
    raise ValueError(
        f"the columns {ends[0]!r} and {ends[1]!r} are numbered up to {a.max():,} and {b.max():,}, "
        "as two kinds of node would be. Pass --bipartite or --no-bipartite"
    )
