"""Joins nodes, links and labels by their ids, and sets the attributes apart from other columns."""

import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from dcpfast.columns.spelling import holds
from dcpfast.io.dataset import Dataset, Found, Request
from dcpfast.io.keys import checked, id_column
from dcpfast.io.labels import Classes, LabelList, class_columns, classes_of, column_classes
from dcpfast.io.links import LinkList
from dcpfast.io.names import TITLES, bare
from dcpfast.io.nodes import Names, Nodes, row_numbers
from dcpfast.io.tables import Table

LabelFile = LabelList | Callable[[int], np.ndarray | None] | None  # the second: N -> an array


def assemble(name: str, found: Found, request: Request, label_file: LabelFile) -> Dataset:
    """`request.labels` names a column here, if it is given."""
    links = LinkList.of(found.links) if isinstance(found.links, Table) else found.links
    ends = links.ends if isinstance(links, LinkList) else []
    if found.matrix is None and found.table is None:
        found.ids = links.nodes().ids if isinstance(links, LinkList) else None
        found.matrix = np.zeros((found.links.shape[0] if found.ids is None else len(found.ids), 0))
    n_nodes = len(found.table.frame) if found.table else found.matrix.shape[0]
    if not n_nodes:
        raise ValueError(f"{name} has no nodes")
    key, nodes, is_own = _nodes(name, found, request, ends, label_file, n_nodes)

    notes = {key: "the nodes' ids"} if key else {}
    asked = _ignored(name, found.table, request.ignore)
    notes |= {column: "left out: as asked" for column in asked if column != key}
    classes = _classes(name, found, request, label_file, nodes, notes)
    titles = _titles(found.table, notes) if found.table else None
    if isinstance(links, LinkList):
        notes |= {"(links)": links.note} if len(links.table.names) > 2 else {}
        links = links.matrix(_with_fitted(nodes, request) if is_own else nodes)
    elif links is not None and links.shape != (n_nodes, n_nodes):
        raise ValueError(f"the links have the shape {links.shape}, but there are {n_nodes} nodes")

    attributes = found.matrix
    if attributes is None:
        assert found.table is not None
        # A model finds its own columns, whatever these few rows make them look like.
        attributes = _attributes(found.table, [key] if request.fitted else [*notes])
    return Dataset(
        name,
        attributes,
        links,
        labels=classes and classes.numbers,
        ids=nodes.ids if is_own or nodes.ids[0] else None,
        id_column=key,
        titles=titles,
        attribute_names=found.attribute_names,
        class_names=classes and classes.names,
        notes=notes,
        cells=found.cells,
    )


def _nodes(
    name: str, found: Found, request: Request, ends: list[Names], labels: LabelFile, n_nodes: int
) -> tuple[str | None, Nodes, bool]:
    """Return the column of ids, the nodes, and whether their ids are the user's own."""
    table, wanted = found.table, request.id
    label_list = labels if isinstance(labels, LabelList) else None
    named = ends + (label_list.named if label_list else [])
    is_elsewhere = label_list and wanted and label_list.table.find(wanted)
    if wanted and (is_elsewhere or (found.ids is not None and bare(wanted) == "id")):
        wanted = wanted if table and table.find(wanted) else None
    elif not wanted and table and request.fitted and request.fitted.id_column:
        wanted = table.find(request.fitted.id_column)
    if wanted:
        if table is None:
            raise ValueError(f"--id names a column of a table, and {name} has none")
        key = table.column(wanted, "--id")
        nodes = checked(Nodes(table.text(key)), table.source)
        if found.ids is not None and ends and nodes.share_of(ends) < 0.5:
            nodes = Nodes(nodes.ids, found.ids)  # a graph file's links name its own ids
        return key, nodes, True
    if found.ids is not None:
        return found.id_column, _given_ids(name, found.ids, named), True
    if table:
        hints = ends or ([] if request.fitted else named)
        key_found, own = id_column(table, hints)
        if own is None and hints and not ends:
            key_found, own = id_column(table, [])
        if own is not None:
            return key_found, checked(own, table.source), True
    return None, row_numbers(n_nodes, named), False


def _given_ids(name: str, ids: np.ndarray, named: list[Names]) -> Nodes:
    """A list may count the rows even where they have names."""
    nodes = Nodes(ids)
    if not named:
        return nodes
    if nodes.repeated() is None and (share := nodes.share_of(named)) == 1:
        return nodes
    counted = row_numbers(len(ids), named, warn=False)
    if counted.share_of(named) < 1 or (nodes.repeated() is None and share > 0.9):
        return checked(nodes, name)
    warnings.warn(
        f"The listed nodes do not match the ids in {name}, so they are taken as row numbers.",
        stacklevel=1,
    )
    return Nodes(ids, counted.ids)


def _with_fitted(nodes: Nodes, request: Request) -> Nodes:
    if request.fitted is None or request.fitted.ids is None:
        return nodes
    return nodes.followed_by(request.fitted.ids)


def _classes(
    name: str,
    found: Found,
    request: Request,
    label_file: LabelFile,
    nodes: Nodes,
    notes: dict[str, str],
) -> Classes | None:
    """Also note every column that holds classes, so that none of them becomes an attribute."""
    table, column = found.table, None
    if request.labels:
        if table is None:
            raise FileNotFoundError(f"{request.labels}: No such file, and {name} has no columns")
        column = table.column(request.labels, "--labels is not a file")
    if table:
        usual = [name for name in class_columns(table) if name not in notes]
        twin_name = None
        if isinstance(label_file, LabelList) and label_file.table.has_header:
            twin_name = table.find(label_file.column)
        for other in filter(None, (*usual, twin_name)):
            notes.setdefault(other, "left out: it holds classes")
        if not (column or label_file) and found.labels is None and usual:
            column = usual[0]
    if isinstance(label_file, LabelList):
        return label_file.classes(nodes, request.id)
    if table and column:
        notes[column] = "the labels, for the scores alone"
        return column_classes(table, column)
    labels = label_file(len(nodes.ids)) if label_file else found.labels
    if labels is None:
        return None
    classes = classes_of(labels, name)
    names = None if label_file else found.class_names
    if names and all(text.isdecimal() and int(text) < len(names) for text in classes.names):
        return classes._replace(names=[names[int(text)] for text in classes.names])
    return classes


def _titles(table: Table, notes: dict[str, str]) -> np.ndarray | None:
    for name in table.names:
        column = table.frame[name]
        is_named = name not in notes and bare(name) in TITLES
        if is_named and holds(column) == "text" and 2 * column.nunique() > column.count():
            notes[name] = "the nodes' names, for the report"
            return table.text(name)
    return None


def _ignored(name: str, table: Table | None, ignore: tuple[str, ...]) -> list[str]:
    if table is None:
        if ignore:
            raise ValueError(f"--ignore names columns of a table, and {name} has none")
        return []
    parts = (part for text in ignore for part in ([text] if table.find(text) else text.split(",")))
    return [table.column(part.strip(), "--ignore") for part in parts]


def _attributes(table: Table, others: list[Any]) -> pd.DataFrame:
    """Numbers that are still text are read here, where the file's decimal mark is known."""
    kept = {name: column for name, column in table.frame.items() if name not in others}
    for name, column in kept.items():
        if column.dtype == object and holds(column) == "number":
            kept[name] = table.numbers(name)
    return pd.DataFrame(kept, index=table.frame.index, copy=False)
