"""Decides what the nodes' ids are: a column, a format's own ids, or the row numbers.

Throughout, `listed` are the columns of other tables that refer to the nodes: the ends of the
links, and the ids beside the labels.
"""

import warnings
from collections.abc import Iterable, Sequence
from functools import cache

import numpy as np
import pandas as pd

from dcpfast.io.dataset import Found, Request
from dcpfast.io.labels import LabelList
from dcpfast.io.tables import Table
from dcpfast.preprocessing.columns import roles
from dcpfast.preprocessing.columns.base import folded
from dcpfast.preprocessing.columns.parsing import NO_VALUE
from dcpfast.preprocessing.ids import IdColumn, NodeIndex, best_key, id_ranks


def own_ids(
    name: str, found: Found, request: Request, ends: list[IdColumn], labels: LabelList | None
) -> NodeIndex | None:
    """Return None if the nodes have no ids, and so go by their row numbers."""
    table, wanted, fitted = found.table, request.id, request.fitted
    labelled = labels.id_columns if labels else []
    # --id may be meant for the file of labels alone, or for a format's own ids.
    is_elsewhere = wanted and labels and labels.table.find(wanted)
    if wanted and (is_elsewhere or (found.ids is not None and roles.bare(wanted) == "id")):
        wanted = table.find(wanted) if table else None
    elif not wanted and table and fitted and fitted.id_column:
        wanted = table.find(fitted.id_column)
    if wanted:
        if table is None:
            raise ValueError(f"--id names a column of a table, and {name} has none")
        nodes = _checked(table.node_index(table.column(wanted, "--id")), table.source)
        if found.ids is not None and ends and nodes.share_of(ends) < 0.5:
            return NodeIndex(nodes.ids, found.ids, nodes.column)  # a graph file's links use its own
        return nodes
    if found.ids is not None:
        nodes = NodeIndex(found.ids, column=found.id_column)
        if request.id and roles.bare(request.id) in ("id", roles.bare(found.id_column or "id")):
            return _checked(nodes, name)
        _refuse_doubt(name, nodes, ends or labelled, ())
        return _ids_or_rows(name, nodes, ends + labelled)
    if table is None:
        return None
    # What a model reads is no id, though it may look like one in a few rows.
    frame = table.frame.drop(columns=[*fitted.columns], errors="ignore") if fitted else table.frame
    listed = ends or ([] if fitted else labelled)
    column = _listed_column(table, frame, listed) if listed else None
    if column is None and not ends:
        column = _likely_column(table, frame)
    if column:
        keys = (table.node_index(key) for key in id_ranks(frame) if roles.is_key(frame, key))
        _refuse_doubt(table.source, _checked(column, table.source), listed, keys)
    return column


def _refuse_doubt(
    source: str, ids: NodeIndex, listed: list[IdColumn], keys: Iterable[NodeIndex]
) -> None:
    """Ids that miss a few listed nodes may lack those, or be off by one from the true ones."""
    if not 0.5 < ids.share_of(listed) < 1:
        return
    name = ids.column or "id"
    doubt = f"Most of the listed nodes are among the ids in {source}, but all"
    for other in (key.column for key in keys if key.share_of(listed) == 1):
        raise ValueError(f"{doubt} are in {other!r}. Pass --id {name} or --id {other}.")
    if (counted := row_numbers(len(ids.ids), listed, warn=False)).share_of(listed) == 1:
        raise ValueError(
            f"{doubt} could be row numbers from {counted.ids[0]}. If they are ids, pass --id "
            f"{name}. If they are row numbers, add a column that holds those, and name it."
        )


def _ids_or_rows(name: str, nodes: NodeIndex, listed: list[IdColumn]) -> NodeIndex:
    """A list may count the rows even where they have ids."""
    share = nodes.share_of(listed) if nodes.repeated() is None else 0
    if not listed or share == 1:
        return nodes
    counted = row_numbers(len(nodes.ids), listed, warn=False)
    if share > 0.9 or counted.share_of(listed) < 1:
        return _checked(nodes, name)
    warnings.warn(
        f"The listed nodes do not match the ids in {name}, so they are taken as row numbers.",
        stacklevel=1,
    )
    return NodeIndex(nodes.ids, counted.ids, nodes.column)


def _listed_column(table: Table, frame: pd.DataFrame, listed: list[IdColumn]) -> NodeIndex | None:
    """The column that the lists refer to, or else one that is surely named like an id.

    Its values may repeat, so that the error can name that as the cause.
    """
    index_of = cache(table.node_index)

    def share(name: str) -> float:
        return index_of(name).share_of(listed)

    ranks = id_ranks(frame)
    named = next((name for name, rank in ranks.items() if rank == roles.ID), None)
    if named and share(named) == 1:
        return index_of(named)
    by_rows = row_numbers(len(frame), listed, warn=False).share_of(listed)
    key = best_key(frame, share, by_rows) or named
    if not key and by_rows < 0.5:
        likely = (name for name, rank in ranks.items() if rank <= roles.FIRST)
        key = next((name for name in likely if share(name) >= 0.5), None)
    return index_of(key) if key else None


def _likely_column(table: Table, frame: pd.DataFrame) -> NodeIndex | None:
    """The column that looks like ids, where no list shows which it is."""
    if key := roles.id_column(frame):
        return table.node_index(key)
    if named := [name for name, rank in id_ranks(frame).items() if rank == roles.ID]:
        cause = f"{table.source}: values of {named[0]!r} repeat or are missing"
        warnings.warn(f"{cause}, so the nodes go by their row numbers.", stacklevel=1)
    return None


def _checked(nodes: NodeIndex, source: str) -> NodeIndex:
    if nodes.ids.dtype == object and len(gaps := np.flatnonzero(nodes.ids == "")):
        raise ValueError(f"{source}: row {gaps[0] + 1} of the nodes has no id")
    if (repeated := nodes.repeated()) is not None:
        raise ValueError(
            f"{source}: the id {repeated!r} stands for more than one node. Remove the repeats, or "
            "name another column with --id."
        )
    return nodes


def row_numbers(n_nodes: int, listed: Sequence[IdColumn], warn: bool = True) -> NodeIndex:
    """Number the rows from 0 or from 1, whichever the lists do."""
    columns = [column.values for column in listed]

    def has(number: int) -> bool:
        return any((c == (number if c.dtype.kind in "iuf" else str(number))).any() for c in columns)

    has_zero = has(0)
    first = int(not has_zero and has(n_nodes))
    nodes = NodeIndex(np.arange(first, first + n_nodes))
    is_unclear = not has_zero and not first and any(map(len, columns))
    if warn and is_unclear and nodes.share_of(listed) > 0.5:
        warnings.warn(
            f"Neither node 0 nor node {n_nodes} is listed, so nodes are counted from 0. To count "
            f"from 1, add the link '{n_nodes} {n_nodes}'.",
            stacklevel=1,
        )
    return nodes


def distinct_ids(ends: Sequence[IdColumn]) -> np.ndarray:
    """The nodes of a bare list of links: by number if they are numbered, else as they come."""
    ids = pd.unique(np.column_stack([column.text for column in ends]).ravel())
    ids = ids[ids != ""]
    is_word = pd.isna(pd.to_numeric(ids, errors="coerce"))
    if is_word.all() or any(folded(text) not in NO_VALUE for text in ids[is_word]):
        return ids
    values = np.asarray(pd.to_numeric(ids := ids[~is_word]))  # among numbers, NULL is no node
    if values.dtype.kind == "f" and roles.are_whole(values).all():
        return np.unique(values.astype(np.int64))  # 3 and 3.0 are one node
    return ids[np.argsort(values, kind="stable")]
