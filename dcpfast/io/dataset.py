"""What is asked of a reader, what it finds, and the data set that is made of that."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from dcpfast.io.tables import Table
from dcpfast.io.text.dialect import NO_SEPARATOR, Dialect
from dcpfast.preprocessing.columns.compared import Compared
from dcpfast.preprocessing.columns.roles import CLASSES
from dcpfast.preprocessing.study import Study, StudyOptions


@dataclass(frozen=True)
class Request:
    """The options for reading, as on the command line."""

    edges: str | None = None  # a file, or the name of a part of the data
    labels: str | None = None  # COLUMN, FILE or FILE:COLUMN
    id: str | None = None
    ignore: tuple[str, ...] = ()
    name: str | None = None
    compare: tuple[str, ...] = ()
    study: StudyOptions = field(default_factory=StudyOptions)
    fitted: FittedInputs | None = None
    mapped: bool = False  # leave the arrays of NumPy's files on disk, even where they would fit
    holds: str | None = None  # "nodes", "links" or "distances"
    expects_links: bool = False  # by the file's name
    dialect: Dialect = field(default_factory=Dialect)
    ends: tuple[str, str] | None = None
    weight: str | None = None  # a column, or "none"
    bipartite: bool | None = None
    knn: int = 10  # the nearest that each node is linked to, by distances or positions
    has_other_links: bool = False  # in another file or sheet than the one being read

    @property
    def names_columns(self) -> bool:
        return any(
            (self.id, self.labels, self.ignore, self.name, self.compare, self.study.batch_key)
        )

    @property
    def holds_links(self) -> bool | None:
        """Whether the data is links alone, if that is known without a look at it."""
        if self.has_other_links or self.holds == "nodes":
            return False
        if self.holds or self.ends or self.weight or self.bipartite is not None:
            return True
        if self.names_columns:
            return False
        return None if self.fitted is None else not self.fitted.has_attributes

    @property
    def width(self) -> int | None:
        return self.fitted.width if self.fitted else None

    @property
    def main_dialect(self) -> Dialect:
        """The dialect of the main file. For a model, it defaults to that of the training data."""
        if self.fitted is None:
            return self.dialect
        usual = Dialect(**self.fitted.reading.get("dialect", {}))
        return replace(self.dialect, usual=usual, columns=self.fitted.columns)

    @property
    def side_dialect(self) -> Dialect:
        """The dialect of the other files, for which the options are only defaults."""
        given = self.dialect
        usual = replace(given, sep=None) if given.sep == NO_SEPARATOR else given
        return Dialect(encoding=given.encoding, usual=usual)


@dataclass(frozen=True)
class FittedInputs:
    """What a saved model knows, when new nodes are read for it."""

    id_column: str | None
    title_column: str | None
    ids: np.ndarray | None  # the nodes that links may name beside the new ones
    width: int | None
    has_attributes: bool
    reading: dict[str, Any]  # as in `Dataset`
    columns: dict[str, str | None]  # for each that it reads, the decimal mark, or None for text


@dataclass
class Found:
    """One file's content. With neither a matrix nor a table, the links say which nodes exist."""

    matrix: Any = None  # (N, F): dense, sparse or an Expression
    table: Table | None = None  # a row for each node. Without a matrix, it holds the attributes
    ids: np.ndarray | None = None
    id_column: str | None = None  # the column of `table` that the ids come from
    links: Any = None  # an (N, N) matrix, or a Table that lists them
    labels: np.ndarray | None = None
    attribute_names: list[str] = field(default_factory=list)
    class_names: list[str] = field(default_factory=list)
    positions: np.ndarray | None = None  # (N, 2 or more) in a tissue
    cells: Any = None  # an AnnData, to write a copy of
    text: Table | None = None  # the rows of numbers that the matrix comes from
    notes: dict[str, str] = field(default_factory=dict)  # on the table's non-attribute columns
    label_names: frozenset[str] = CLASSES  # what a column of classes is called in this format
    files: dict[Path, str] = field(default_factory=dict)  # others that were read, and what to say

    @property
    def is_bare(self) -> bool:
        return self.matrix is None and self.table is None


@dataclass(frozen=True)
class Dataset:
    """The nodes, links and labels that were read. The estimators check the values."""

    name: str
    attributes: Any  # (N, F): a matrix, an Expression or a data frame. F is 0 for links alone
    links: Any = None  # square, with direction and repeats. Any fitted nodes follow the N
    labels: np.ndarray | None = None  # (N,) classes from 0, or UNLABELLED
    ids: np.ndarray | None = None  # (N,) the user's own; None for row numbers from 0
    id_column: str | None = None
    table: Table | None = None  # a row for each node, with all of the user's columns
    titles: np.ndarray | None = None  # (N,) names to show
    title_column: str | None = None
    compared: tuple[Compared, ...] = ()
    attribute_names: list[str] = field(default_factory=list)  # those of a matrix
    class_names: list[str] | None = None
    notes: dict[str, str] = field(default_factory=dict)  # on the columns that are not attributes
    study: Study = field(default_factory=Study)
    cells: Any = None
    files: tuple[Path, ...] = ()  # all that were read
    readings: dict[str, str] = field(default_factory=dict)  # by file: how it was read, in words
    reading: dict[str, Any] = field(default_factory=dict)  # the choices made, for a model to repeat
    labels_set_k: bool = True  # not if they come from a column that only its name points out

    @property
    def nodes(self) -> np.ndarray:
        return np.arange(self.attributes.shape[0]) if self.ids is None else self.ids
