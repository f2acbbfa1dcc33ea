"""Finds the column of a table that holds the nodes' ids."""

import warnings
from collections.abc import Callable, Sequence

import numpy as np

from dcpfast.io.header import MOST_COLUMNS
from dcpfast.io.nodes import Names, Nodes, row_numbers
from dcpfast.io.tables import Table
from dcpfast.preprocessing.columns import roles
from dcpfast.preprocessing.columns.base import is_id_name
from dcpfast.preprocessing.columns.roles import FIRST, ID, NAME, id_rank


def _ranks(table: Table) -> dict[str, int]:
    """The columns that could hold ids, with the likeliest first."""
    first, rest = table.names[:MOST_COLUMNS], table.names[MOST_COLUMNS:]
    ranks = {name: id_rank(table.frame, name) for name in (*first, *filter(is_id_name, rest))}
    return dict(sorted(ranks.items(), key=lambda pair: pair[1]))


def best_key(table: Table, share: Callable[[str], float], least: float = 0) -> str | None:
    """The key for which `share` finds most. One that is not named like an id must reach `least`."""
    ranks = _ranks(table)
    for is_named in (True, False):
        names = (name for name, rank in ranks.items() if (rank <= NAME) == is_named)
        shares = {name: share(name) for name in names if roles.is_key(table.frame, name)}
        best = max(shares, key=shares.__getitem__, default=None)
        if best is not None and shares[best] >= (0.5 if is_named else max(0.5, least)):
            return best
    return None


def id_column(table: Table, named: Sequence[Names]) -> tuple[str | None, Nodes | None]:
    """Take the column that the links or labels refer to, or else one that is named like an id."""
    nodes: dict[str, Nodes] = {}

    def share(name: str) -> float:
        return nodes.setdefault(name, Nodes(table.text(name))).share_of(named)

    ranks = _ranks(table)
    likeliest = next((name for name, rank in ranks.items() if rank == ID), None)
    if named:
        if likeliest and share(likeliest) == 1:
            return likeliest, nodes[likeliest]  # if its values repeat, that is the fault to name
        by_rows = row_numbers(len(table.frame), named, warn=False).share_of(named)
        found = best_key(table, share, by_rows)
        if not found and not likeliest and by_rows < 0.5:  # name the likeliest cause
            likely = (name for name, rank in ranks.items() if rank <= FIRST)
            found = next((name for name in likely if share(name) >= 0.5), None)
        found = found or likeliest
        return (found, nodes[found]) if found else (None, None)

    if found := roles.id_column(table.frame):
        return found, Nodes(table.text(found))
    if likeliest:
        cause = f"{table.source}: values of {likeliest!r} repeat or are missing"
        warnings.warn(f"{cause}, so the nodes go by their row numbers.", stacklevel=1)
    return None, None


def checked(nodes: Nodes, source: str) -> Nodes:
    if nodes.ids.dtype == object and len(gaps := np.flatnonzero(nodes.ids == "")):
        raise ValueError(f"{source}: row {gaps[0] + 1} of the nodes has no id")
    if (repeated := nodes.repeated()) is not None:
        raise ValueError(
            f"{source}: the id {repeated!r} stands for more than one node. Remove the repeats, or "
            "name another column with --id."
        )
    return nodes
