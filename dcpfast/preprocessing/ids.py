"""Matches the ids in a list of links or labels to the rows of the nodes.

Files, data frames and networkx graphs all go through `NodeIndex`.
"""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.preprocessing.columns import roles
from dcpfast.preprocessing.columns.base import is_id_name
from dcpfast.preprocessing.columns.roles import whole_numbers

UNKNOWN = -1
_SAMPLE = 100_000  # rows of a list, to estimate how many of its ids are known
_ALL = slice(None)
_MOST_KEYS = 200  # columns that are tried for ids, besides those named like one


def as_text(column: pd.Series) -> np.ndarray:
    """The cells as stripped strings, with "" for a gap."""
    if column.dtype.kind == "f" and column.equals(column.round()) and column.abs().max() < 2**63:
        column = column.astype("Int64")  # whole numbers, which a gap has made floats
    cells = column.to_numpy(object, na_value="").tolist()
    return np.fromiter(map(str.strip, map(str, cells)), object, len(cells))


class IdColumn(NamedTuple):
    """A column whose cells refer to nodes."""

    values: pd.Series
    read_text: Callable[[], np.ndarray] | None = None  # the cells as a file spells them

    @property
    def text(self) -> np.ndarray:
        return self.read_text() if self.read_text else as_text(self.values)


class NodeIndex:
    """Finds a node's row by the text of its id, or else by its value: 7.0 finds the node 7.

    Args:
        ids: (N,) strings or integers.
        keys: (N,) what the lists call the nodes, if that is not their ids.
        column: The name of the column that the ids come from.
    """

    def __init__(
        self, ids: np.ndarray, keys: np.ndarray | None = None, column: str | None = None
    ) -> None:
        self.ids, self.column = ids, column
        self._keys = ids if keys is None else keys

    def followed_by(self, others: np.ndarray) -> "NodeIndex":
        """Append more nodes. An id that both have finds the first of the two."""
        others = others.astype(str).astype(object)
        hidden = np.flatnonzero(self._texts.get_indexer(others) != UNKNOWN)
        others[hidden] = [str(-roles.EXACT - at) for at in hidden]
        return NodeIndex(np.concatenate([self._texts.to_numpy(), others]))

    def rows(self, column: IdColumn, at: slice | np.ndarray = _ALL) -> np.ndarray:
        """Return the row of the node in each cell, or UNKNOWN."""
        cells = column.values.iloc[at]
        numbers = whole_numbers(cells)
        if numbers is not None and self._numbers is not None:
            return _positions(self._numbers, numbers)
        rows = np.full(len(cells), UNKNOWN)
        if cells.dtype == object:  # most match as they are, which spares a pass
            rows = self._texts.get_indexer(cells.to_numpy())
        if not len(rest := np.flatnonzero(rows == UNKNOWN)):
            return rows
        texts = column.text[at]
        rows[rest] = self._texts.get_indexer(texts[rest])
        if self._numbers is not None and len(rest := np.flatnonzero(rows == UNKNOWN)):
            values = np.asarray(pd.to_numeric(texts[rest], errors="coerce"), np.float64)
            is_whole = roles.are_whole(values)
            rows[rest[is_whole]] = _positions(self._numbers, values[is_whole].astype(np.int64))
        return rows

    def share_of(self, columns: Sequence[IdColumn]) -> float:
        """The share of these cells that name a known node."""
        if self.repeated() is not None:
            return NodeIndex(self._texts.unique().to_numpy()).share_of(columns)
        found = [self.rows(ids, _sample(ids.values)) != UNKNOWN for ids in columns]
        return float(np.concatenate(found).mean()) if sum(map(len, found)) else 1

    def repeated(self) -> object | None:
        """An id that several nodes have."""
        if self._numbers is not None or self._texts.is_unique:
            return None
        return self._texts[self._texts.duplicated()][0]

    @cached_property
    def _texts(self) -> pd.Index:
        keys = self._keys if self._keys.dtype == object else self._keys.astype(str)
        return pd.Index(keys, dtype=object)

    @cached_property
    def _numbers(self) -> np.ndarray | None:
        """The ids as whole numbers, if those tell them apart."""
        for dtype in (np.int64, np.float64):
            with suppress(ValueError, OverflowError):
                numbers = whole_numbers(pd.Series(self._keys.astype(dtype)))
                if numbers is None or not len(numbers):
                    return None
                return numbers if np.diff(np.sort(numbers)).all() else None
        return None


def _sample(cells: pd.Series) -> slice | np.ndarray:
    """It has the extremes of numbers, which alone may show that ids are off by one."""
    if len(cells) < _SAMPLE:
        return _ALL
    extremes = [cells.argmin(), cells.argmax()] if cells.dtype.kind in "iu" else []
    return np.r_[0 : len(cells) : 1 + len(cells) // _SAMPLE, extremes].astype(np.int64)


def _positions(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    low, high = int(keys.min()), int(keys.max())
    if low < 0 or high > 16 * len(keys):
        return pd.Index(keys).get_indexer(wanted)
    if np.array_equal(keys, np.arange(len(keys))) and (wanted.view(np.uint64) <= high).all():
        return wanted.astype(np.int32)
    places = np.full(high + 2, UNKNOWN, np.int32)  # a table is several times faster than hashing
    places[keys] = np.arange(len(keys))
    return places.take(np.minimum(wanted.view(np.uint64), high + 1).view(np.int64))


def id_ranks(frame: pd.DataFrame) -> dict[str, int]:
    """The columns that could hold ids and their `id_rank`, with the likeliest first."""
    names = (n for at, n in enumerate(frame.columns.tolist()) if at < _MOST_KEYS or is_id_name(n))
    ranks = {name: roles.id_rank(frame, name) for name in names}
    return dict(sorted(ranks.items(), key=lambda pair: pair[1]))


def best_key(frame: pd.DataFrame, share: Callable[[str], float], least: float = 0) -> str | None:
    """The column of unique values with the highest `share` of matches, which must be half or more.

    Those named like an id come first. Any other must also reach `least`.
    """
    ranks = id_ranks(frame)
    for is_named in (True, False):
        names = (name for name, rank in ranks.items() if (rank <= roles.NAME) == is_named)
        shares = {name: share(name) for name in names if roles.is_key(frame, name)}
        best = max(shares, key=shares.__getitem__, default=None)
        if best is not None and shares[best] >= (0.5 if is_named else max(0.5, least)):
            return best
    return None


def link_matrix(
    rows: np.ndarray,
    weights: np.ndarray,
    n_nodes: int,
    source: str,
    ends: Sequence[IdColumn] | None = None,
) -> sp.coo_array:
    """Return an entry for each link, less those with an unknown end. Most must be known.

    Args:
        rows: (2, E) the rows of the links' ends, or UNKNOWN.
        weights: (E,).
        n_nodes: The side of the matrix.
        source: Where the links are from, for the messages.
        ends: The two columns that `rows` was made from, so that a message can quote an id.
    """
    kept = (rows[0] != UNKNOWN) & (rows[1] != UNKNOWN)
    if dropped := len(kept) - np.count_nonzero(kept):
        counted, first = f"{dropped:,} of the {len(kept):,} links in {source}", int(kept.argmin())
        which = "unknown nodes"
        if ends:
            which += f", such as {ends[int(rows[0, first] != UNKNOWN)].text[first]!r}"
        if 2 * dropped > len(kept):
            raise ValueError(
                f"{counted} name {which}. That is more than half: check that the links and the "
                "nodes use the same ids."
            )
        warnings.warn(f"Dropped {counted}: they name {which}.", stacklevel=1)
        rows, weights = rows[:, kept], weights[kept]
    return sp.coo_array((weights, tuple(rows)), shape=(n_nodes, n_nodes))
