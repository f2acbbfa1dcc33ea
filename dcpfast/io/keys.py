"""Finds the column of a table that holds the nodes' ids."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from dcpfast.columns.base import is_id_name
from dcpfast.columns.spelling import holds
from dcpfast.io.names import bare
from dcpfast.io.nodes import Names, Nodes, row_numbers, whole_numbers
from dcpfast.io.tables import Table

_SUREST = ("id", "nodeid", "node", "vertex", "vertexid")
_ID, _LIKE_AN_ID, _NAME, _INDEX, _FIRST, _ANY, _COUNTER = range(7)


def _rank(table: Table, name: str) -> int:
    """How much a column's name and place say that it holds ids. The lowest rank says most."""
    is_first = name == table.names[0]
    if bare(name) in _SUREST:
        return _ID
    if bare(name) == "name":
        return _NAME
    if bare(name) in ("index", "unnamed0"):
        numbers = whole_numbers(table.frame[name])
        return _COUNTER if numbers is not None and (np.diff(numbers) == 1).all() else _INDEX
    if is_id_name(name) or (is_first and bare(name).endswith("id")):
        return _LIKE_AN_ID
    return _FIRST if is_first else _ANY


def _is_key(table: Table, name: str) -> bool:
    """Whether a column has words or whole numbers, of which no two are the same."""
    column = table.frame[name]
    if not column.iloc[:100].is_unique or column.hasnans:
        return False
    if column.dtype.kind == "f" and _rank(table, name) > _ID and not is_id_name(name):
        return whole_numbers(column) is not None and column.is_unique
    return column.is_unique or (column.dtype != object and len({*table.text(name)}) == len(column))


def best_key(table: Table, share: Callable[[str], float], least: float = 0) -> str | None:
    """The key for which `share` finds most. One that is not named like an id must reach `least`."""
    names = sorted((_rank(table, name), at, name) for at, name in enumerate(table.names))
    for ranks in ((_ID, _LIKE_AN_ID, _NAME), (_INDEX, _FIRST, _ANY, _COUNTER)):
        keys = [name for rank, _, name in names if rank in ranks and _is_key(table, name)]
        shares = {name: share(name) for name in keys}
        best = max(shares, key=shares.__getitem__, default=None)
        if best is not None and shares[best] >= (0.5 if _ID in ranks else max(0.5, least)):
            return best
    return None


def id_column(table: Table, named: Sequence[Names]) -> tuple[str | None, Nodes | None]:
    """Take the column that the links or labels refer to, or else one that is named like an id."""
    nodes: dict[str, Nodes] = {}

    def share(name: str) -> float:
        return nodes.setdefault(name, Nodes(table.text(name))).share_of(named)

    by_name = sorted(table.names, key=lambda name: _rank(table, name))
    likeliest = by_name[0] if by_name and _rank(table, by_name[0]) == _ID else None
    if named:
        if likeliest and share(likeliest) == 1:
            return likeliest, nodes[likeliest]  # if its values repeat, that is the fault to name
        by_rows = row_numbers(len(table.frame), named, warn=False).share_of(named)
        found = best_key(table, share, by_rows)
        if not found and not likeliest and by_rows < 0.5:  # name the likeliest cause
            texts = [n for n in by_name if _rank(table, n) <= _FIRST]
            found = next((name for name in texts if share(name) >= 0.5), None)
        found = found or likeliest
        return (found, nodes[found]) if found else (None, None)

    first = next((name for name in table.names if _rank(table, name) != _COUNTER), None)
    for name in by_name:
        rank = _rank(table, name)
        is_wordy = name == first and _is_short_text(table, name)
        if (rank < _FIRST or rank == _COUNTER or is_wordy) and _is_key(table, name):
            return name, Nodes(table.text(name))
    if likeliest:
        warnings.warn(
            f"{table.source}: values of {likeliest!r} repeat or are missing, so the nodes go by "
            "their row numbers.",
            stacklevel=1,
        )
    return None, None


def _is_short_text(table: Table, name: str) -> bool:
    if holds(table.frame[name]) != "text":
        return False
    return bool(np.mean([len(str(cell).split()) for cell in table.frame[name].iloc[:100]]) < 4)


def checked(nodes: Nodes, source: str) -> Nodes:
    if nodes.ids.dtype == object and len(gaps := np.flatnonzero(nodes.ids == "")):
        raise ValueError(f"{source}: row {gaps[0] + 1} of the nodes has no id")
    if (repeated := nodes.repeated()) is not None:
        raise ValueError(
            f"{source}: the id {repeated!r} stands for more than one node. Remove the repeats, or "
            "name another column with --id."
        )
    return nodes
