"""Finds the nodes that a list of links or labels names."""

from __future__ import annotations

import warnings
from collections.abc import Sequence
from contextlib import suppress
from functools import cached_property

import numpy as np
import pandas as pd

from dcpfast.io.tables import Table
from dcpfast.preprocessing.columns.base import folded
from dcpfast.preprocessing.columns.parsing import NO_VALUE
from dcpfast.preprocessing.columns.roles import EXACT, whole_numbers

UNKNOWN = -1
_SAMPLE = 100_000
Names = tuple[Table, str]  # a column that names nodes


class Nodes:
    """Names match by their text, or else by their value as numbers: 7.0 finds the node 7."""

    def __init__(self, ids: np.ndarray, keys: np.ndarray | None = None) -> None:
        """`keys` are what lists call the nodes, where that is not their ids."""
        self.ids, self.keys = ids, ids if keys is None else keys

    def followed_by(self, others: np.ndarray) -> Nodes:
        """Add more nodes. Where one has the name of one of these, the name stands for that."""
        others = others.astype(str).astype(object)
        hidden = np.flatnonzero(self._texts.get_indexer(others) != UNKNOWN)
        others[hidden] = [str(-EXACT - at) for at in hidden]
        return Nodes(np.concatenate([self._texts.to_numpy(), others]))

    def rows(self, table: Table, name: str, step: int = 1) -> np.ndarray:
        """Return the row of each cell of a column, or UNKNOWN."""
        numbers = whole_numbers(table.frame[name].iloc[::step])
        if numbers is not None and self._numbers is not None:
            return _places(self._numbers, numbers)
        if table.frame[name].dtype == object:  # most match as they are, which spares a pass
            rows = self._texts.get_indexer(table.frame[name].to_numpy()[::step])
            if (rows != UNKNOWN).all():
                return rows
        texts = table.text(name)[::step]
        rows = self._texts.get_indexer(texts)
        if self._numbers is not None and len(rest := np.flatnonzero(rows == UNKNOWN)):
            values = np.asarray(pd.to_numeric(texts[rest], errors="coerce"), np.float64)
            is_whole = (np.abs(values) < EXACT) & (values == np.trunc(values))
            rows[rest[is_whole]] = _places(self._numbers, values[is_whole].astype(np.int64))
        return rows

    def share_of(self, columns: Sequence[Names]) -> float:
        """The share of these names that are known."""
        if self.repeated() is not None:
            return Nodes(self._texts.unique().to_numpy()).share_of(columns)
        found = [self.rows(t, name, 1 + len(t.frame) // _SAMPLE) != UNKNOWN for t, name in columns]
        return float(np.concatenate(found).mean()) if sum(map(len, found)) else 1

    def repeated(self) -> object | None:
        index = self._texts if self._numbers is None else pd.Index([])
        return None if index.is_unique else index[index.duplicated()][0]

    @cached_property
    def _texts(self) -> pd.Index:
        keys = self.keys if self.keys.dtype == object else self.keys.astype(str)
        return pd.Index(keys, dtype=object)

    @cached_property
    def _numbers(self) -> np.ndarray | None:
        """The ids as numbers, if those tell them apart."""
        for dtype in (np.int64, np.float64):
            with suppress(ValueError, OverflowError):
                numbers = whole_numbers(pd.Series(self.keys.astype(dtype)))
                if numbers is None or not len(numbers):
                    return None
                return numbers if np.diff(np.sort(numbers)).all() else None
        return None


def _places(keys: np.ndarray, wanted: np.ndarray) -> np.ndarray:
    low, high = int(keys.min()), int(keys.max())
    if low < 0 or high > 16 * len(keys):
        return pd.Index(keys).get_indexer(wanted)
    places = np.full(high + 2, UNKNOWN, np.int32)  # a table is several times faster than hashing
    places[keys] = np.arange(len(keys))
    return places.take(np.minimum(wanted.view(np.uint64), high + 1).view(np.int64))


def row_numbers(n_nodes: int, columns: Sequence[Names], warn: bool = True) -> Nodes:
    """Number the rows from 0 or from 1, whichever the names do."""

    def has(number: int) -> bool:
        cells = (table.frame[name] for table, name in columns)
        return any((c == (number if c.dtype.kind in "iuf" else str(number))).any() for c in cells)

    has_zero = has(0)
    first = int(not has_zero and has(n_nodes))
    nodes = Nodes(np.arange(first, first + n_nodes))
    is_unclear = not has_zero and not first and any(len(table.frame) for table, _ in columns)
    if warn and is_unclear and nodes.share_of(columns) > 0.5:
        warnings.warn(
            f"Neither node 0 nor node {n_nodes} is listed, so nodes are counted from 0. To count "
            f"from 1, add the link '{n_nodes} {n_nodes}'.",
            stacklevel=1,
        )
    return nodes


def listed_nodes(columns: Sequence[Names]) -> Nodes:
    """The nodes of a bare list of links: by number if they are numbered, else as they come."""
    ids = pd.unique(np.column_stack([table.text(name) for table, name in columns]).ravel())
    ids = ids[ids != ""]
    values = np.asarray(pd.to_numeric(ids, errors="coerce"))
    if pd.isna(values).all() or any(folded(text) not in NO_VALUE for text in ids[pd.isna(values)]):
        return Nodes(ids)
    values = np.asarray(pd.to_numeric(ids := ids[~pd.isna(values)]))  # NULL is no node here
    if values.dtype.kind == "f" and (whole := whole_numbers(pd.Series(values))) is not None:
        return Nodes(np.unique(whole))  # 3 and 3.0 are one node
    return Nodes(ids[np.argsort(values, kind="stable")])
