"""Joins nodes, links and labels by their ids, and sets the attributes apart from other columns."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from dcpfast.io.dataset import Dataset, Found, Request
from dcpfast.io.files import errors_in
from dcpfast.io.labels import LabelFile, LabelList, find_classes
from dcpfast.io.links import Links
from dcpfast.io.nodes import own_ids, row_numbers
from dcpfast.io.tables import Table
from dcpfast.preprocessing.columns.compared import COMPARED_NOTE, compared
from dcpfast.preprocessing.columns.roles import IDS, TITLES_NOTE, result_columns, title_column
from dcpfast.preprocessing.containers.cells import corrected_embeddings
from dcpfast.preprocessing.study import BATCHES_NOTE, Study
from dcpfast.preprocessing.tissue import spatial_links


def assemble(
    name: str, found: Found, links: Links | None, request: Request, label_file: LabelFile
) -> Dataset:
    """`request.labels` names a column here, if it is given."""
    table, fitted, is_bare = found.table, request.fitted, found.is_bare
    if links and is_bare:
        ids = links.own_nodes()
        n_listed = links.values.shape[0] if ids is None else len(ids)
        found = replace(found, ids=ids, matrix=np.zeros((n_listed, 0)))
    if not (n_nodes := len(table.frame) if table else found.matrix.shape[0]):
        raise ValueError(f"{name} has no nodes")

    ends = links.id_columns if links else []
    label_list = label_file if isinstance(label_file, LabelList) else None
    own = own_ids(name, found, request, ends, label_list)
    nodes = own or row_numbers(n_nodes, ends + (label_list.id_columns if label_list else []))

    notes = found.notes | (result_columns(table.frame) if table else {})
    notes |= {nodes.column: IDS} if nodes.column else {}
    ignored = _columns(name, table, request.ignore, "--ignore")
    notes |= {column: "left out: as asked" for column in ignored if column != nodes.column}
    key = request.study.batch_key
    if table and key is not None and not fitted:
        notes[table.column(key, "--batch-key")] = BATCHES_NOTE
    classes, is_unasked = find_classes(name, found, request, label_file, nodes, notes)
    study = _study(found, request, notes)
    if study.batches:
        notes[study.batches.column] = BATCHES_NOTE
    title = _title(name, table, request, notes)
    compare = _columns(name, table, request.compare, "--compare")
    notes = notes | {column: COMPARED_NOTE for column in compare if column not in notes}
    attributes = found.matrix
    if table and attributes is None:
        # A model finds its own columns, whatever these few rows make them look like.
        attributes = table.frame.drop(columns=[] if fitted else [*notes])
        attributes.index = pd.RangeIndex(n_nodes)
        if mark := request.dialect.decimal if fitted else table.dialect.decimal:
            attributes.attrs["decimal"] = mark
    if fitted:
        notes = {column: note for column, note in notes.items() if column not in fitted.columns}

    matrix = None
    if links:
        known = own.followed_by(fitted.ids) if own and fitted and fitted.ids is not None else nodes
        matrix = links.matrix(known, n_nodes)
        notes |= {n if is_bare else f"{n} (links)": note for n, note in links.columns.items()}
    if study.is_spatial and (matrix is not None or study.positions is not None or not fitted):
        matrix = spatial_links(study, matrix, request.knn)
    data = Dataset(
        name,
        attributes,
        matrix,
        labels=classes and classes.numbers,
        ids=nodes.ids if own or nodes.ids[0] else None,
        id_column=nodes.column,
        table=table,
        attribute_names=found.attribute_names,
        class_names=classes and classes.names,
        notes=notes,
        study=study,
        cells=found.cells,
        labels_set_k=not is_unasked,
    )
    return with_shown_columns(data, title, compare)


def with_shown_columns(data: Dataset, title: str | None, compare: Sequence[str]) -> Dataset:
    """Take the nodes' names from a column, and add others to those that are compared."""
    known = [column.column for column in data.compared]
    titles = _columns(data.name, data.table, [title] if title else [], "--name")
    more = [c for c in _columns(data.name, data.table, compare, "--compare") if c not in known]
    if (table := data.table) is None:
        return data
    if titles:
        data = replace(data, titles=table.text(titles[0]), title_column=titles[0])
    with errors_in(table.source):
        columns = [compared(table.frame[column], table.dialect.decimal) for column in more]
    return replace(data, compared=(*data.compared, *columns))


def _title(name: str, table: Table | None, request: Request, notes: dict[str, str]) -> str | None:
    """The column that names the nodes. It goes into `notes`, as does one that only looks so."""
    if usual := table and title_column(table.frame, notes):
        notes[usual] = "left out: it holds names"
    asked = _columns(name, table, [request.name] if request.name else [], "--name")
    known = table and request.fitted and table.find(request.fitted.title_column or "")
    if len(asked) > 1:
        raise ValueError(f"--name takes one column, got {request.name!r}")
    title = next(iter(asked), known or usual or None)
    if title and (title == usual or title not in notes):
        notes[title] = TITLES_NOTE
    return title


def _study(found: Found, request: Request, notes: dict[str, str]) -> Study:
    options, frame = request.study, found.table.frame if found.table else None
    corrected = () if found.cells is None else corrected_embeddings(found.cells, options)
    others = [column for column, note in notes.items() if note == IDS]
    return Study.of(frame, options, found.positions, corrected, others, bool(request.fitted))


def _columns(name: str, table: Table | None, asked: Sequence[str], flag: str) -> list[str]:
    """The columns that an option names, one by one or with commas between them."""
    if table is None:
        if asked:
            raise ValueError(f"{flag} names columns of a table, and {name} has none")
        return []
    parts = (part for text in asked for part in ([text] if table.find(text) else text.split(",")))
    return [*dict.fromkeys(table.column(part.strip(), flag) for part in parts)]
