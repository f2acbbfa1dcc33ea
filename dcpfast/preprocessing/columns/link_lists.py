"""Tells a list of links from a table of nodes, and one kind of node from two."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dcpfast.preprocessing.columns import names as words
from dcpfast.preprocessing.columns.base import is_id_name
from dcpfast.preprocessing.columns.ends import (
    FEW,
    MEASURES,
    MOST_COLUMNS,
    Ends,
    Pair,
    counts_rows,
    has_header,
    is_time,
    likeliest_ends,
    may_name_nodes,
)
from dcpfast.preprocessing.columns.names import (
    end_columns,
    is_named,
    name_one_kind,
    name_two_kinds,
    surely_ends,
)
from dcpfast.preprocessing.columns.roles import bare, ends_in_id, is_key, whole_numbers

_TELLING = 7  # loops or repeats that chance would give, so that a list with none avoids them


def lists_links(frame: pd.DataFrame, is_expected: bool = False) -> bool | None:
    """Return None if it could be either. `is_expected`: the file is named like a list of links."""
    names, is_headed = frame.columns[:MOST_COLUMNS].tolist(), has_header(frame)
    is_wide = len(names) > (8 if is_headed else 5) and not end_columns(names)
    if (is_wide and not is_expected) or not (ends := likeliest_ends(frame)):
        return is_expected
    others = [name for name in names if name not in ends and name != "index"]
    odd = [n for n in others if not any(is_named(n, kind) for kind in (*MEASURES, words.KIND))]
    odd = odd if is_headed else [name for name in others if not is_time(frame, name)][1:]
    are_able, are_named = all(may_name_nodes(frame, name) for name in ends), end_columns(ends)
    if not (are_able or is_expected or are_named):
        return False
    table = _Candidate(frame, ends, pair := Pair.of(frame, ends), others, odd)
    if is_expected:
        is_apart = pair.overlap < 0.3 and is_key(frame, ends[0])
        return not (odd and not are_named and (is_apart or not are_able))
    if not are_able:  # ids such as 1704.1001
        return pair.n_numeric == 2 and pair.overlap > 0.5 and not pair.loops and not odd
    if table.is_long and not pair.recur:
        return False
    return table.by_sure_names() if surely_ends(ends) else table.by_values()


class _Candidate(NamedTuple):
    """A table, and the two columns that would be the ends if it listed links."""

    frame: pd.DataFrame
    ends: Ends
    pair: Pair
    others: list[str]
    odd: list[str]  # those of the others that are no weight, time or type

    @property
    def is_long(self) -> bool:
        return len(self.frame) > 4 * FEW

    @property
    def has_categories(self) -> bool:
        is_crowded = self.pair.loops > 0 and len(self.frame) > self.pair.fewest**2
        return (self.is_long or is_crowded) and self.pair.fewest <= FEW

    @property
    def describes_rows(self) -> bool:
        """As a table of shipments does, whose ends stand among many other columns."""
        place = self.frame.columns.get_loc
        return len(self.odd) > 2 and place(self.odd[0]) < place(self.ends[0])

    def by_sure_names(self) -> bool | None:
        pair, is_gephis = self.pair, {"type", "weight"} & {*map(bare, self.others)}
        if self.is_long and self.has_categories and pair.overlap < 0.1 and not is_gephis:
            return False if self.odd else pair.n_numeric != 1 or None
        return (not self.describes_rows and (pair.overlap > 0.1 or len(self.odd) < 2)) or None

    def by_values(self) -> bool | None:
        frame, ends, pair, others, odd = self
        if self.has_categories or any(is_id_name(n) and is_key(frame, n) for n in others):
            return False
        has_key, overlaps = is_key(frame, ends[0]), pair.overlap > 0.3
        is_headed, are_ids = has_header(frame), all(map(ends_in_id, ends)) or name_two_kinds(ends)
        if pair.n_numeric == 2 and is_headed and not are_ids:
            return self._by_numbers()
        if end_columns(ends) or (overlaps and not pair.n_numeric and name_one_kind(ends)):
            if pair.overlap > 0.1:
                return not self.describes_rows or None
            return not odd and (are_ids or pair.n_numeric < 2)
        if len(odd) > (not has_key) or len(frame) < 3:
            return None if overlaps and not pair.loops and pair.chance_loops > _TELLING else False
        if are_ids or (is_headed and pair.n_numeric):
            return are_ids and (overlaps or not has_key)
        if overlaps and self.is_long:
            if pair.n_numeric == 2 and pair.loops and not any(self._spread()):
                return False
            if others and self._is_third_alike():
                return None if len(others) == 1 else False
            if (odd and pair.loops > 2) or counts_rows(whole_numbers(frame[ends[0]])):
                return None
        return overlaps or (pair.chance_repeats > 8 and not (pair.has_repeats or odd))

    def _is_third_alike(self) -> bool:
        third = self.others[0]
        is_able = may_name_nodes(self.frame, third)
        least = max(0.3, 0.7 * self.pair.jaccard)
        return is_able and Pair.of(self.frame, (self.ends[0], third)).jaccard > least

    def _spread(self) -> tuple[bool, bool]:
        """Whether whole numbers count things, and whether they recur though they lie far apart."""
        ids = np.unique(self.frame[[*self.ends]].dropna().to_numpy(np.int64))
        is_sparse = np.ptp(ids) > 10 * len(ids) * np.gcd.reduce(np.diff(ids))
        return ids[0] in (0, 1) and len(ids) > 0.7 * ids[-1], is_sparse and self.pair.overlap > 0.5

    def _by_numbers(self) -> bool | None:
        """Whole numbers are measurements, unless they avoid each other as the ends of links do."""
        frame, ends, pair, _, odd = self
        if pair.overlap < 0.1 or any(is_time(frame, name) for name in ends):
            return False
        chance = pair.chance_loops + pair.chance_repeats * (not pair.has_repeats)
        avoids = not pair.loops and chance > _TELLING
        is_spread = any(self._spread()) and pair.loops <= pair.chance_loops / 10
        if end_columns(ends) and len(odd) < 2:
            return avoids or is_spread or not odd or None
        spans = frame[[*ends]].agg(["min", "max"]).to_numpy(float)
        are_level = np.ptp(spans, axis=1).sum() < 0.2 * np.ptp(spans)
        if pair.jaccard < 0.5 or not ((avoids and are_level) or (is_spread and len(odd) < 2)):
            return False
        return (len(odd) < 2 and name_one_kind(ends)) or None


def are_two_kinds(frame: pd.DataFrame, ends: Ends) -> bool:
    """Whether 5 at one end is another node than 5 at the other. It is an error if it could be."""
    a, b = (whole_numbers(frame[name]) for name in ends)
    if a is None or b is None or not len(a) or any(is_named(n, words.RELATION) for n in ends):
        return False
    if name_two_kinds(ends):
        return True
    # Each kind is numbered up to its own count, and 5 meets 5 as often as chance has it.
    fewer, more = sorted([a.max(), b.max()])
    if {a.min(), b.min()} - {0, 1} or not FEW < fewer < 0.9 * more or more > len(a) + FEW:
        return False
    p, q = (np.bincount(column, minlength=more + 1) for column in (a, b))
    are_full = all(np.mean(n[1 : column.max() + 1] > 0) > 0.9 for n, column in ((p, a), (q, b)))
    chance, loops = p @ q / len(a), np.count_nonzero(a == b)
    is_chance = loops < 1 + chance + 3 * np.sqrt(chance) and (loops > 0 or chance < 4)
    if not (is_chance and are_full) or (a <= b).all() or (a >= b).all():
        return False
    if has_header(frame) and not end_columns(ends):
        return True
    raise ValueError(
        f"the columns {ends[0]!r} and {ends[1]!r} are numbered up to {a.max():,} and {b.max():,}, "
        "as two kinds of node would be. Pass --bipartite or --no-bipartite"
    )
