"""Makes the links between known nodes from a list or a matrix, and says how it did."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.io.dataset import Request
from dcpfast.io.files import errors_in
from dcpfast.io.nodes import distinct_ids
from dcpfast.io.tables import Table
from dcpfast.preprocessing.columns import edge_lists
from dcpfast.preprocessing.columns.edge_lists import Ends, is_bipartite
from dcpfast.preprocessing.columns.names import WEIGHT, end_columns, is_named, names_strength
from dcpfast.preprocessing.columns.parsing import holds
from dcpfast.preprocessing.columns.roles import bare
from dcpfast.preprocessing.distances import holds_distances, nearest_links
from dcpfast.preprocessing.ids import UNKNOWN, IdColumn, NodeIndex, link_matrix
from dcpfast.preprocessing.links import repeats_added


class Links:
    """Links as a file holds them, before they are matched to the nodes.

    Here they are a matrix. `ids` name its rows and columns, which are otherwise in the nodes'
    order.
    """

    def __init__(
        self, source: str, request: Request, table: Table | None, values: Any, ids: Any = None
    ) -> None:
        self.source, self.request, self.table, self.values = source, request, table, values
        self.id_columns = [] if ids is None else [IdColumn(pd.Series(ids, dtype=object))]
        self.reading = dict(request.fitted.reading) if request.fitted else {}  # for a model to keep
        self.note = "a matrix of links"
        self.columns: dict[str, str] = {}  # what each was taken for

    @staticmethod
    def of(links: Any, source: str, request: Request) -> Links:
        if isinstance(links, Table):
            square = None if request.ends else square_matrix(links)
            return Links(source, request, links, *square) if square else LinkList(links, request)
        if request.ends or request.bipartite or request.weight not in (None, "none"):
            raise ValueError(f"--ends, --weight and --bipartite need a list, and {source} has none")
        return Links(source, request, None, links)

    def own_nodes(self) -> np.ndarray | None:
        """The ids, for links that come without a table of nodes."""
        return self.id_columns[0].text if self.id_columns else None

    def matrix(self, nodes: NodeIndex, n_nodes: int) -> Any:
        """The links in the order of `nodes`, in which a model's own may follow the `n_nodes`."""
        if not self.id_columns and (shape := self.values.shape) != (n_nodes, n_nodes):
            raise ValueError(f"the links have the shape {shape}, but there are {n_nodes} nodes")
        if (links := self._nearest(self.values)) is None:
            links = self.values != 0 if self.request.weight == "none" else self.values
        if not self.id_columns:
            return links
        links = sp.coo_array(links)
        rows = nodes.rows(self.id_columns[0])[np.stack(links.coords)]
        return link_matrix(rows, links.data, len(nodes.ids), self.source)

    def _nearest(self, values: Any, name: str = "") -> sp.coo_array | None:
        """Link each node to its nearest, if the values (of the column `name`) are distances."""
        told = self.request.holds or self.reading.get("holds") or is_named(name, WEIGHT)
        are_far = told == "distances" if told else holds_distances(values)
        if are_far is None and not names_strength(name):
            raise ValueError(
                f"{self.source} has a number for nearly every pair of nodes. If a large one means "
                "far apart, pass --as distances; if it means a strong link, --as links"
            )
        if not are_far:
            return None
        self.reading["holds"] = "distances"
        self.note = f"distances, by which each node is linked to its {self.request.knn} nearest"
        return nearest_links(values, self.request.knn)


class LinkList(Links):
    """A table with a link on each row."""

    table: Table

    def __init__(self, table: Table, request: Request) -> None:
        super().__init__(table.source, request, table, None)
        self._is_bare = False
        if table.frame.empty and len(table.names) < 2:
            raise ValueError(f"{table.source} is empty, or is in another encoding")
        if table.frame.empty:  # whatever its header says
            self.request = replace(request, ends=None, weight=None)
            table = replace(table, frame=pd.DataFrame(columns=["1", "2"]))
        self._use(table)

    def _use(self, table: Table) -> None:
        """Pick the ends and the weights: as asked, else as for the model, else by their looks."""
        request, known = self.request, self.request.fitted.reading if self.request.fitted else {}
        ends, weight = known.get("ends"), known.get("weight")
        with errors_in(table.source):
            ends = request.ends or (ends if ends and all(map(table.find, ends)) else None)
            ends = ends or edge_lists.find_ends(table.frame)
        self.ends = table.column(ends[0], "--ends"), table.column(ends[1], "--ends")
        weight = request.weight or (weight if weight in ("none", *table.names) else None)
        are_far = request.holds == "distances"
        weight = weight or edge_lists.find_weight(table.frame, self.ends, are_far)
        self.weight = table.column(weight, "--weight") if weight not in (None, "none") else None
        self.table, self.id_columns = table, [*map(table.id_column, self.ends)]
        self.reading |= {"ends": [*self.ends], "weight": self.weight or weight}
        self.columns = dict.fromkeys(table.names, "left out of the links")
        self.columns |= dict.fromkeys(self.ends, "the ends of the links")
        self.columns |= {self.weight: "the links' weights"} if self.weight else {}

    def own_nodes(self) -> np.ndarray:
        self._is_bare, table = True, self.table
        nodes = table.frame[[*self.ends]]
        if table.has_header and table.flip_header and nodes.isin(self.ends).any(axis=None):
            self._use(table.flip_header())  # what seemed to be names are nodes
        if prefixes := self._prefixes():
            self.reading["prefixes"] = prefixes
            texts = zip(self.ends, prefixes, map(self.table.text, self.ends), strict=True)
            marked = {end: np.where(ids == "", "", f"{mark}:" + ids) for end, mark, ids in texts}
            self._use(replace(self.table, frame=self.table.frame.assign(**marked)))
        return distinct_ids(self.id_columns)

    def matrix(self, nodes: NodeIndex, n_nodes: int) -> Any:
        if not self._is_bare:
            self._settle_header(nodes)
            if self._prefixes():
                raise ValueError(
                    f"{self.source} links two kinds of node with the same ids, which one table of "
                    "nodes cannot hold. Cluster the list alone, or pass --no-bipartite"
                )
        entries = list_entries(self.table, self.ends, self.weight, nodes)
        kinds = " between two kinds of node" if "prefixes" in self.reading else ""
        self.note = f"{len(self.table.frame):,} links{kinds}"
        if self.weight is None and self.request.holds == "distances":
            raise ValueError(f"{self.source}: name the column of distances with --weight")
        if (near := self._nearest(entries, self.weight or "weight")) is not None:
            return near
        if self.reading["weight"] == "none":
            return entries
        links = repeats_added(entries, self.source)
        if n_repeats := entries.nnz - links.nnz:
            self.note += f", of which {n_repeats:,} repeat a pair and add to its weight"
        return links

    def _settle_header(self, nodes: NodeIndex) -> None:
        """Where all cells are words, only the nodes show whether the first line is a link."""
        table = self.table
        if (
            table.flip_header
            and len(table.frame)
            and not (self.request.ends or table.find("index"))
        ):
            first = self.ends if table.has_header else table.frame[[*self.ends]].iloc[0].tolist()
            known = nodes.rows(IdColumn(pd.Series([*map(str, first)]))) != UNKNOWN
            are_names = all(isinstance(cell, str) for cell in first) and not known.any()
            if known.all() if table.has_header else are_names:
                self._use(table.flip_header())

    def _prefixes(self) -> list[str] | None:
        """If two kinds of node share some ids, the prefixes that tell the ids apart."""
        table, are_two = self.table, self.request.bipartite
        if are_two is None and self.request.fitted:
            return self.reading.get("prefixes")
        if are_two is None:
            told = re.match(r"%\s*(bip|a?sym)\b", table.first_line)  # KONECT's first line
            with errors_in(self.source):
                are_two = told[1] == "bip" if told else is_bipartite(table.frame, self.ends)
        if not are_two or {*table.text(self.ends[0])}.isdisjoint(table.text(self.ends[1])):
            return None
        return [*self.ends] if table.has_header else ["left", "right"]


def list_entries(table: Table, ends: Ends, weight: str | None, nodes: NodeIndex) -> sp.coo_array:
    """A matrix with an entry for each row of a list of links."""
    columns = [*map(table.id_column, ends)]
    rows = np.stack([nodes.rows(column) for column in columns])
    with errors_in(table.source):
        weights = edge_lists.link_weights(table.frame, weight, table.dialect.decimal)
    return link_matrix(rows, weights, len(nodes.ids), table.source, columns)


def square_matrix(table: Table) -> tuple[np.ndarray, np.ndarray | None] | None:
    """The values and the ids, if the rows and the columns are the same nodes, named or not."""
    n, names = len(table.frame), table.names
    if n < 5 or len(names) not in (n, n + 1) or end_columns(names):
        return None
    ids = table.text(names[0]) if len(names) > n else None
    columns = np.array(names[-n:], object) if table.has_header else ids
    ids = columns if ids is None and names[0] != "0" else ids  # pandas' own numbers name nothing
    if any(holds(table.frame[name]) != "number" for name in names[-n:]):
        return None
    values = np.nan_to_num(np.column_stack([table.numbers(name) for name in names[-n:]]))
    if ids is None or columns is None:
        return values, None
    if ids[0] == "1" and columns[0] in ("V1", "X1"):  # R numbers them so
        return values, ids
    form = str if {*ids} == {*columns} else bare  # R also puts points in names
    rows, heads = ([*map(form, texts)] for texts in (ids, columns))
    are_same = len({*rows} & {*heads}) == n
    return (values[:, pd.Index(heads).get_indexer(rows)], ids) if are_same else None
