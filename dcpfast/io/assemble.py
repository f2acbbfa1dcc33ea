"""Joins nodes, links and labels by their ids, and sets the attributes apart from other columns."""

import warnings
from collections.abc import Callable
from dataclasses import replace

import numpy as np
import pandas as pd

from dcpfast.io.dataset import Dataset, Found, Request
from dcpfast.io.keys import checked, id_column
from dcpfast.io.labels import LabelList
from dcpfast.io.links import Links
from dcpfast.io.nodes import Names, Nodes, row_numbers
from dcpfast.io.tables import Table
from dcpfast.preprocessing.columns.classes import Classes, classes_of, column_classes
from dcpfast.preprocessing.columns.roles import CLASSES, IDS, bare, class_columns, title_column

LabelFile = LabelList | Callable[[int], np.ndarray | None] | None  # the second: N -> an array


def assemble(
    name: str, found: Found, links: Links | None, request: Request, label_file: LabelFile
) -> Dataset:
    """`request.labels` names a column here, if it is given."""
    table, is_bare = found.table, found.matrix is None and found.table is None
    if links and is_bare:
        found.ids = links.own_nodes()
        found.matrix = np.zeros((links.values.shape[0] if found.ids is None else len(found.ids), 0))
    if not (n_nodes := len(table.frame) if table else found.matrix.shape[0]):
        raise ValueError(f"{name} has no nodes")
    ends = links.names if links else []
    key, nodes, is_own = _nodes(name, found, request, ends, label_file, n_nodes)

    notes = found.notes | ({key: IDS} if key else {})
    asked = _ignored(name, table, request.ignore)
    notes |= {column: "left out: as asked" for column in asked if column != key}
    classes, is_unasked = _classes(name, found, request, label_file, nodes, notes)
    if title := table and title_column(table.frame, notes):
        notes[title] = "the nodes' names, for the report"
    attributes = found.matrix
    if table and attributes is None:
        # A model finds its own columns, whatever these few rows make them look like.
        attributes = table.frame.drop(columns=[] if request.fitted else [*notes])
        attributes.index = pd.RangeIndex(n_nodes)
        if mark := request.dialect.decimal if request.fitted else table.dialect.decimal:
            attributes.attrs["decimal"] = mark
    read = request.fitted.columns if request.fitted else ()
    notes = {column: note for column, note in notes.items() if column not in read}
    fitted = request.fitted.ids if request.fitted and is_own else None
    joined = nodes if fitted is None else nodes.followed_by(fitted)
    matrix = links and links.between(joined, n_nodes)
    for column, note in links.columns.items() if links else ():
        notes[column if is_bare else f"{column} (links)"] = note
    return Dataset(
        name,
        attributes,
        matrix,
        labels=classes and classes.numbers,
        ids=nodes.ids if is_own or nodes.ids[0] else None,
        id_column=key,
        titles=table.text(title) if table and title else None,
        attribute_names=found.attribute_names,
        class_names=classes and classes.names,
        notes=notes,
        cells=found.cells,
        labels_set_k=not is_unasked,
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
        if request.fitted:  # what a model reads is no id, though it may look like one in a few rows
            unused = table.frame.drop(columns=[*request.fitted.columns], errors="ignore")
            table = replace(table, frame=unused)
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


def _classes(
    name: str,
    found: Found,
    request: Request,
    label_file: LabelFile,
    nodes: Nodes,
    notes: dict[str, str],
) -> tuple[Classes | None, bool]:
    """Also return whether only the name of their column points them out.

    Note every column that holds classes, so that none of them becomes an attribute.
    """
    table, column = found.table, None
    if request.labels:
        if table is None:
            raise FileNotFoundError(f"{request.labels}: No such file, and {name} has no columns")
        column = table.column(request.labels, "--labels is not a file")
    if table:
        usual = [c for c in class_columns(table.frame, table.class_names) if c not in notes]
        twin_name = None
        if isinstance(label_file, LabelList) and label_file.table.has_header:
            twin_name = table.find(label_file.column)
        for other in filter(None, (*usual, twin_name)):
            notes.setdefault(other, "left out: it holds classes")
        if not (column or label_file) and found.labels is None and usual:
            column = usual[0]
    if isinstance(label_file, LabelList):
        return label_file.fitted_to(len(nodes.ids)).classes(nodes, request.id), False
    if table and column:
        notes[column] = "the labels, for the scores alone"
        is_unasked = not request.labels and bare(column) in CLASSES and found.matrix is None
        return column_classes(table.frame[column], table.source), is_unasked
    labels = label_file(len(nodes.ids)) if label_file else found.labels
    if labels is None:
        return None, False
    classes = classes_of(labels, name)
    names = None if label_file else found.class_names
    if names and all(text.isdecimal() and int(text) < len(names) for text in classes.names):
        classes = classes._replace(names=[names[int(text)] for text in classes.names])
    return classes, False


def _ignored(name: str, table: Table | None, ignore: tuple[str, ...]) -> list[str]:
    if table is None:
        if ignore:
            raise ValueError(f"--ignore names columns of a table, and {name} has none")
        return []
    parts = (part for text in ignore for part in ([text] if table.find(text) else text.split(",")))
    return [table.column(part.strip(), "--ignore") for part in parts]
