"""Interprets a table that may list links.

`lists_links` tells it from a table of nodes, `find_ends` and `find_weight` pick its columns, and
`is_bipartite` says whether its two ends number different kinds of node.

Without a header, the columns are named "1", "2", and so on.
"""

from __future__ import annotations

import warnings
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pandas as pd

from dcpfast.preprocessing.columns import names as words
from dcpfast.preprocessing.columns import roles
from dcpfast.preprocessing.columns.base import TOO_MANY_FOR_CHANCE, is_id_name
from dcpfast.preprocessing.columns.names import end_columns, is_named, surely_ends
from dcpfast.preprocessing.columns.parsing import holds, numbers
from dcpfast.preprocessing.columns.roles import bare, is_key, whole_numbers

Ends = tuple[str, str]
_SAMPLE, _MOST_COLUMNS = 50_000, 30
_FEW = 12  # values, which make a long column one of categories rather than of nodes
_MEASURES = (words.WEIGHT, words.STRENGTH, words.DISTANCE, words.TIME)
_TELLING = 7  # if chance gives this many loops or repeats, a list with none avoids them


class _Pair(NamedTuple):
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
    def of(frame: pd.DataFrame, ends: Ends) -> _Pair:
        both = _sample(frame)[[*ends]].dropna()
        if (n_numeric := sum(dtype.kind in "iuf" for dtype in both.dtypes)) < 2:
            both = both.astype(str)
        a, b = (column for _, column in both.items())
        p, q = a.value_counts(normalize=True), b.value_counts(normalize=True)
        shared, fewest, n = p.index.intersection(q.index), min(len(p), len(q)), len(both)
        return _Pair(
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


def _has_header(frame: pd.DataFrame) -> bool:
    return not all(name.isdecimal() or name == "index" for name in frame.columns[:_MOST_COLUMNS])


def _is_time(frame: pd.DataFrame, name: str) -> bool:
    """Dates, Unix times, days or years written as whole numbers, and a log's rising seconds."""
    column = _sample(frame)[name].dropna()
    if column.dtype.kind not in "iuf" or column.empty:
        return holds(column) == "date"
    spans = [(1e8, np.inf), (1.9e7, 2.1e7), (1800, 2100)]
    is_long = len(column) > 4 * _FEW and column.max() - column.min() > max(1e4, 10 * len(frame))
    is_rising = is_long and column.is_monotonic_increasing and whole_numbers(column) is not None
    return is_rising or any(column.between(*span).all() for span in spans)


def _may_name_nodes(frame: pd.DataFrame, name: str) -> bool:
    column = _sample(frame)[name].dropna()
    if column.dtype.kind == "O":
        return holds(column) != "date"
    return whole_numbers(column) is not None


def counts_rows(values: np.ndarray | None) -> bool:
    """Whether the values count up by one, from 0 or 1."""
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
    if [*names] == ["1", "2", "3"] and counts_rows(whole_numbers(frame[names[0]])):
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
    letters = [name for name in names[:2] if len(name) == 1]  # there, `p` is no p-value
    others = [n for n in names if n in letters or not any(is_named(n, kind) for kind in _MEASURES)]
    others = [n for n in others if bare(n) not in ("index", "id", "edgeid", "type")]
    names = others if len(others) > 1 else names
    is_serial = len(names) > 3 and counts_rows(whole_numbers(frame[names[0]]))
    if is_serial or (len(names) > 2 and _has_own_id(frame, names)):
        names = names[1:]
    valid = [name for name in names[:3] if _may_name_nodes(frame, name)]
    if len(valid) < 3:
        return next(combinations(valid if len(valid) == 2 else names, 2), None)
    pairs = {ends: _Pair.of(frame, ends) for ends in combinations(valid, 2)}
    first, outer, _ = pairs
    best = max(pairs, key=lambda ends: pairs[ends].jaccard)
    if pairs[best].jaccard > 0.2 + 3 * pairs[first].jaccard:
        return best
    has_kind = pairs[first].fewest <= _FEW < pairs[outer].fewest  # node, kind, node
    return outer if has_kind and frame[valid[1]].dtype.kind == "O" else first


def _has_own_id(frame: pd.DataFrame, names: list[str]) -> bool:
    """Whether the first column identifies the links, as `call_id` before two columns of nodes."""
    if not (is_id_name(names[0]) and all(_may_name_nodes(frame, name) for name in names[1:3])):
        return False
    return is_key(frame, names[0]) and _Pair.of(frame, (names[1], names[2])).jaccard > 0.5


def find_weight(frame: pd.DataFrame, ends: Ends, of_distances: bool = False) -> str | None:
    """The column with the links' strengths, or with their distances if those are asked for."""
    names = [name for name in frame.columns[:_MOST_COLUMNS] if name not in ends]
    names = [n for n in names if bare(n) == "weight" or holds(_sample(frame)[n]) == "number"]
    if not _has_header(frame):
        later = frame.columns[frame.columns.get_loc(ends[1]) :]
        return next((n for n in later if n in names and not _is_time(frame, n)), None)
    serials = [name for name in names if roles.is_serial_name(name) or is_id_name(name)]
    measures = [name for name in names if bare(name) == "num" or name not in serials]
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
    plain = [n for n in plain or measures if not (_is_time(frame, n) or is_named(n, words.KIND))]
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
    """The numbers in a column, with the median for a gap. `mark` is the decimal mark."""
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


def lists_links(frame: pd.DataFrame, is_expected: bool = False) -> bool | None:
    """Return None if it could be either. `is_expected`: the file is named like a list of links."""
    names, is_headed = frame.columns[:_MOST_COLUMNS].tolist(), _has_header(frame)
    is_wide = len(names) > (8 if is_headed else 5) and not end_columns(names)
    if (is_wide and not is_expected) or not (ends := _likeliest_ends(frame)):
        return is_expected
    others = [name for name in names if name not in ends and name != "index"]
    extra = [n for n in others if not any(is_named(n, kind) for kind in (*_MEASURES, words.KIND))]
    extra = extra if is_headed else [name for name in others if not _is_time(frame, name)][1:]
    are_valid, are_named = all(_may_name_nodes(frame, name) for name in ends), end_columns(ends)
    if not (are_valid or is_expected or are_named):
        return False
    table = _Candidate(frame, ends, pair := _Pair.of(frame, ends), others, extra)
    if is_expected:
        is_apart = pair.overlap < 0.3 and is_key(frame, ends[0])
        return not (extra and not are_named and (is_apart or not are_valid))
    if not are_valid:  # ids such as 1704.1001
        return pair.n_numeric == 2 and pair.overlap > 0.5 and not pair.loops and not extra
    if table.is_long and not pair.recur:
        return False
    return table.by_sure_names() if surely_ends(ends) else table.by_values()


class _Candidate(NamedTuple):
    """A table, and the two columns that would be the ends if it listed links."""

    frame: pd.DataFrame
    ends: Ends
    pair: _Pair
    others: list[str]
    extra: list[str]  # those of the others that are no weight, time or type

    @property
    def is_long(self) -> bool:
        return len(self.frame) > 4 * _FEW

    @property
    def has_categories(self) -> bool:
        is_crowded = self.pair.loops > 0 and len(self.frame) > self.pair.fewest**2
        return (self.is_long or is_crowded) and self.pair.fewest <= _FEW

    @property
    def describes_rows(self) -> bool:
        """As a table of shipments does, whose ends stand among many other columns."""
        place = self.frame.columns.get_loc
        return len(self.extra) > 2 and place(self.extra[0]) < place(self.ends[0])

    def by_sure_names(self) -> bool | None:
        """`source` and `target` list links, unless they hold a few unrelated categories."""
        pair, is_gephis = self.pair, {"type", "weight"} & {*map(bare, self.others)}
        if self.is_long and self.has_categories and pair.overlap < 0.1 and not is_gephis:
            return False if self.extra else pair.n_numeric != 1 or None
        return (not self.describes_rows and (pair.overlap > 0.1 or len(self.extra) < 2)) or None

    def by_values(self) -> bool | None:
        """Otherwise it takes two columns with many values in common, and little beside them."""
        frame, ends, pair, others, extra = self
        if self.has_categories or any(is_id_name(n) and is_key(frame, n) for n in others):
            return False
        has_key, overlaps = is_key(frame, ends[0]), pair.overlap > 0.3
        is_headed, are_ids = (
            _has_header(frame),
            all(map(roles.ends_in_id, ends)) or words.name_two_kinds(ends),
        )
        if pair.n_numeric == 2 and is_headed and not are_ids:
            return self._by_numbers()
        if end_columns(ends) or (overlaps and not pair.n_numeric and words.name_one_kind(ends)):
            if pair.overlap > 0.1:
                return not self.describes_rows or None
            return not extra and (are_ids or pair.n_numeric < 2)
        if len(extra) > (not has_key) or len(frame) < 3:
            return None if overlaps and not pair.loops and pair.chance_loops > _TELLING else False
        if are_ids or (is_headed and pair.n_numeric):
            return are_ids and (overlaps or not has_key)
        if overlaps and self.is_long:
            if pair.n_numeric == 2 and pair.loops and not any(self._id_signs()):
                return False
            if others and self._is_third_alike():
                return None if len(others) == 1 else False
            if (extra and pair.loops > 2) or counts_rows(whole_numbers(frame[ends[0]])):
                return None
        return overlaps or (pair.chance_repeats > 8 and not (pair.has_repeats or extra))

    def _is_third_alike(self) -> bool:
        third = self.others[0]
        is_able = _may_name_nodes(self.frame, third)
        least = max(0.3, 0.7 * self.pair.jaccard)
        return is_able and _Pair.of(self.frame, (self.ends[0], third)).jaccard > least

    def _id_signs(self) -> tuple[bool, bool]:
        """Two signs of ids: they number things from 0 or 1; they recur though lying far apart."""
        ids = np.unique(self.frame[[*self.ends]].dropna().to_numpy(np.int64))
        is_sparse = np.ptp(ids) > 10 * len(ids) * np.gcd.reduce(np.diff(ids))
        return ids[0] in (0, 1) and len(ids) > 0.7 * ids[-1], is_sparse and self.pair.overlap > 0.5

    def _by_numbers(self) -> bool | None:
        """Whole numbers are measurements, unless loops and repeats are rarer than by chance."""
        frame, ends, pair, _, extra = self
        if pair.overlap < 0.1 or any(_is_time(frame, name) for name in ends):
            return False
        chance = pair.chance_loops + pair.chance_repeats * (not pair.has_repeats)
        avoids = not pair.loops and chance > _TELLING
        is_spread = any(self._id_signs()) and pair.loops <= pair.chance_loops / 10
        if end_columns(ends) and len(extra) < 2:
            return avoids or is_spread or not extra or None
        spans = frame[[*ends]].agg(["min", "max"]).to_numpy(float)
        are_level = np.ptp(spans, axis=1).sum() < 0.2 * np.ptp(spans)
        if pair.jaccard < 0.5 or not ((avoids and are_level) or (is_spread and len(extra) < 2)):
            return False
        return (len(extra) < 2 and words.name_one_kind(ends)) or None


def is_bipartite(frame: pd.DataFrame, ends: Ends) -> bool:
    """Whether 5 at one end is another node than 5 at the other. It is an error if it could be."""
    a, b = (whole_numbers(frame[name]) for name in ends)
    if a is None or b is None or not len(a) or any(is_named(n, words.RELATION) for n in ends):
        return False
    if words.name_two_kinds(ends):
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
