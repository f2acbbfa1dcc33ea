"""Finds and numbers the true classes, which only score a result."""

import warnings
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd

from dcpfast.core.metrics import UNLABELLED
from dcpfast.io.dataset import Found, Request
from dcpfast.io.files import suffix_of
from dcpfast.io.tables import SPREADSHEETS, Table, read_table
from dcpfast.io.text.dialect import NO_SEPARATOR, Dialect
from dcpfast.preprocessing.columns.base import folded, is_id_name, listed
from dcpfast.preprocessing.columns.parsing import distinct, holds, numbers
from dcpfast.preprocessing.columns.roles import CLASSES, CLASSES_NOTE, bare, class_columns
from dcpfast.preprocessing.ids import UNKNOWN, IdColumn, NodeIndex, best_key

_NO_LABEL = ["", "-1", "NA", "N/A", "n/a", "#N/A", "NaN", "nan"]


class Classes(NamedTuple):
    numbers: np.ndarray  # from 0, or UNLABELLED
    names: list[str]


class LabelList(NamedTuple):
    """A file with a label on each line, and maybe the node that has it."""

    table: Table
    column: str
    key: str | None  # the likeliest column of nodes

    @staticmethod
    def read(path: Path, column: str | None, id_name: str | None, dialect: Dialect) -> "LabelList":
        table = read_table(path, dialect)
        if len(table.frame) == 1 and not table.has_header and len(table.names) > 2:
            table = replace(table, frame=table.frame.T.set_axis(["1"], axis=1), reread=None)
        elif column is None and suffix_of(path) not in SPREADSHEETS and _is_one_column(table):
            table = read_table(path, replace(dialect, sep=NO_SEPARATOR))
        return LabelList.of(table, column, id_name)

    @staticmethod
    def of(table: Table, column: str | None, id_name: str | None) -> "LabelList":
        key = id_name and table.find(id_name)
        if column is not None:
            column = table.column(column, "--labels")
        elif not table.names:
            raise ValueError(f"{table.source} is empty")
        elif len(table.names) > 2 and not table.has_header:
            raise ValueError(
                f"{table.source} must hold a label, or a node and a label, on each line; its lines "
                f"hold {len(table.names)} values"
            )
        else:
            column = _label_column(table, key)
        others = [name for name in table.names if name != column]
        likeliest = sorted(others, key=lambda name: (name == "index", not is_id_name(name)))
        return LabelList(table, column, key or next(iter(likeliest), None))

    @property
    def id_columns(self) -> list[IdColumn]:
        """The column of nodes, if the file has just that one beside the labels."""
        return [self.table.id_column(self.key)] if self.key and len(self.table.names) == 2 else []

    def with_length(self, n_nodes: int) -> "LabelList":
        """The number of nodes shows whether the first of a column's lines is a label."""
        table, surplus = self.table, len(self.table.frame) - n_nodes
        is_named = bare(self.column) in {*CLASSES, "target", "y"}
        if len(table.names) > 1 or not table.flip_header or is_named:
            return self
        is_lone = self.column != "1" or (table.text("1") == table.text("1")[0]).sum() == 1
        if surplus == (-1 if table.has_header else 1) and (is_lone or table.text("1")[0] == "0"):
            return LabelList.of(table.flip_header(), None, None)
        return self

    def classes(self, nodes: NodeIndex, id_name: str | None) -> Classes:
        """Join the labels to the nodes by a column of ids, or else by their order."""
        table, n_nodes = self.table, len(nodes.ids)
        listed_classes, names = _numbered_column(table.frame[self.column], table.source)
        others = Table(table.source, table.frame.drop(columns=self.column))
        key = id_name and others.find(id_name)
        key = key or best_key(others.frame, lambda name: self._share(nodes, name))
        if key is None and self.key and self._names_nodes(self.key):
            key = self.key  # which fails below, with a node that is unknown
        if key is None:
            return self._in_order(Classes(listed_classes, names), n_nodes)

        rows = nodes.rows(table.id_column(key))
        known = rows != UNKNOWN
        for at in np.flatnonzero(pd.Index(rows).duplicated() & known)[:1]:
            raise ValueError(f"{table.source} lists node {table.text(key)[at]} more than once")
        if not known.all():
            unknown = f"unknown nodes, such as {table.text(key)[known.argmin()]!r}"
            counted = f"{(~known).sum():,} of the {len(rows):,} labels in {table.source}"
            if 2 * known.sum() < min(len(rows), n_nodes):
                raise ValueError(f"{counted} name {unknown}")
            warnings.warn(f"Dropped {counted}: they name {unknown}.", stacklevel=1)
        classes = np.full(n_nodes, UNLABELLED)
        used, classes[rows[known]] = np.unique(listed_classes[known], return_inverse=True)
        classes[rows[known]] -= UNLABELLED in used
        return Classes(classes, [names[at] for at in used if at != UNLABELLED])

    def _names_nodes(self, name: str) -> bool:
        column = self.table.frame[name]
        if not self.table.has_header or (is_id_name(name) and name != "index"):
            return True
        return column.is_unique and holds(column) == "text"

    def _share(self, nodes: NodeIndex, name: str) -> float:
        """The file may list more nodes than the data has, or fewer."""
        surplus = max(1, len(self.table.frame) / len(nodes.ids))
        return nodes.share_of([self.table.id_column(name)]) * surplus

    def _in_order(self, classes: Classes, n_nodes: int) -> Classes:
        table, n_labels = self.table, len(classes.numbers)
        if len(classes.names) == n_labels > 2 and holds(table.frame[self.column]) == "text":
            raise ValueError(f"{table.source}: no two rows agree, so these are no classes")
        if n_labels != n_nodes:
            raise ValueError(
                f"{table.source} holds {n_labels} labels, but there are {n_nodes} nodes. Write -1 "
                "for a node that has none."
            )
        return classes


LabelFile = LabelList | Callable[[int], np.ndarray | None] | None  # the second: N -> an array


def find_classes(
    name: str,
    found: Found,
    request: Request,
    label_file: LabelFile,
    nodes: NodeIndex,
    notes: dict[str, str],
) -> tuple[Classes | None, bool]:
    """Return the classes, and whether they come from a column that the user did not ask for.

    Every column that holds classes is added to `notes`, so that none becomes an attribute.
    """
    table, column = found.table, None
    if request.labels:
        if table is None:
            raise FileNotFoundError(f"{request.labels}: No such file, and {name} has no columns")
        column = table.column(request.labels, "--labels is not a file")
    if table:
        usual = [c for c in class_columns(table.frame, found.label_names) if c not in notes]
        same_name = None
        if isinstance(label_file, LabelList) and label_file.table.has_header:
            same_name = table.find(label_file.column)
        for other in filter(None, (*usual, same_name)):
            notes.setdefault(other, CLASSES_NOTE)
        if not (column or label_file) and found.labels is None and usual:
            column = usual[0]
    if isinstance(label_file, LabelList):
        return label_file.with_length(len(nodes.ids)).classes(nodes, request.id), False
    if table and column:
        notes[column] = "the labels, for the scores alone"
        is_unasked = not request.labels and bare(column) in CLASSES and found.matrix is None
        return _numbered_column(table.frame[column], table.source), is_unasked
    labels = label_file(len(nodes.ids)) if label_file else found.labels
    if labels is None:
        return None, False
    classes = _numbered(labels, name)
    names = None if label_file else found.class_names
    if names and all(text.isdecimal() and int(text) < len(names) for text in classes.names):
        classes = classes._replace(names=[names[int(text)] for text in classes.names])
    return classes, False


def _numbered(labels: np.ndarray, source: str) -> Classes:
    """A label of -1, NaN, "NA" or "" means that the node has none."""
    if labels.dtype.kind in "USO":
        labels = labels.astype(str)
        missing = np.isin(labels, _NO_LABEL)
    elif labels.dtype.kind in "biuf":
        missing = np.isnan(labels) | (labels.astype(np.float64) == UNLABELLED)
        for row in np.flatnonzero(~missing & (labels != np.trunc(labels.astype(np.float64))))[:1]:
            raise ValueError(f"{source}: the label {labels[row]} is not a whole number")
    else:
        raise ValueError(f"{source}: labels must be whole numbers or text, got {labels.dtype}")
    classes = np.full(len(labels), UNLABELLED)
    names, classes[~missing] = np.unique(labels[~missing], return_inverse=True)
    return Classes(classes, distinct(pd.Series(names))[1])


def _numbered_column(column: pd.Series, source: str) -> Classes:
    if column.dtype.kind in "iuf":
        values = numbers(column)
    else:
        codes, texts = distinct(column)
        values = np.array([" ".join(text.split()) for text in texts], str)[codes]
    return _numbered(values, f"{source}, column {column.name!r}")


def _is_one_column(table: Table) -> bool:
    """Class names may hold spaces. Then the first words repeat, which the names of nodes do not."""
    if len(table.names) < 2 or (first := table.frame.iloc[:, 0]).dtype != object:
        return False
    return 2 * first.nunique() <= len(first) and not table.frame.iloc[:, 1].is_unique


def _label_column(table: Table, key: str | None) -> str:
    for usual in (CLASSES, {"target", "y"}):
        if name := next((name for name in table.names if bare(name) in usual), None):
            return name
    others = [name for name in table.names if name != key and not is_id_name(name)]
    if len(others) == 1 or len(table.names) <= 2:
        return (others or table.names)[-1]
    raise ValueError(
        f"{table.source} has several columns ({listed(table.names, 30)}). Name the one with the "
        f"labels, as in --labels {table.source}:{folded(table.names[-1])}"
    )
