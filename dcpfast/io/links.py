"""Makes the links between known nodes from a list or a matrix, and says how it did."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.io.dataset import Request
from dcpfast.io.nodes import UNKNOWN, Names, Nodes, listed_nodes
from dcpfast.io.tables import Table, blaming
from dcpfast.preprocessing.columns.ends import find_ends, find_weight, link_weights
from dcpfast.preprocessing.columns.link_lists import are_two_kinds
from dcpfast.preprocessing.columns.names import WEIGHT, end_columns, is_named, names_strength
from dcpfast.preprocessing.columns.parsing import holds
from dcpfast.preprocessing.columns.roles import bare
from dcpfast.preprocessing.links import drop_unknown, repeats_added
from dcpfast.preprocessing.neighbors.distances import holds_distances, nearest_links


class Links:
    """A matrix. `ids` name its rows and columns, which are otherwise in the nodes' order."""

    def __init__(self, source: str, request: Request, values: Any, ids: Any = None) -> None:
        self.source, self.request, self.values = source, request, values
        self.names: list[Names] = []
        if ids is not None:
            self.names.append((Table(source, pd.DataFrame({"1": ids})), "1"))
        self.reading = dict(request.fitted.reading) if request.fitted else {}  # for a model to keep
        self.note, self.columns = "a matrix of links", dict[str, str]()

    @staticmethod
    def of(links: Any, source: str, request: Request) -> Links:
        if isinstance(links, Table):
            square = None if request.ends else square_matrix(links)
            return Links(source, request, *square) if square else LinkList(links, request)
        if request.ends or request.bipartite or request.weight not in (None, "none"):
            raise ValueError(f"--ends, --weight and --bipartite need a list, and {source} has none")
        return Links(source, request, links)

    def own_nodes(self) -> np.ndarray | None:
        """For links that come without a table of nodes."""
        return self.names[0][0].text("1") if self.names else None

    def between(self, nodes: Nodes, n_nodes: int) -> Any:
        """`nodes` may go on with a model's own."""
        if not self.names and (shape := self.values.shape) != (n_nodes, n_nodes):
            raise ValueError(f"the links have the shape {shape}, but there are {n_nodes} nodes")
        if (links := self._nearest(self.values)) is None:
            links = self.values != 0 if self.request.weight == "none" else self.values
        if not self.names:
            return links
        links = sp.coo_array(links)
        ends = nodes.rows(*self.names[0])[np.stack(links.coords)]
        kept = drop_unknown(ends, self.source)
        return sp.coo_array((links.data[kept], tuple(ends[:, kept])), (len(nodes.ids),) * 2)

    def _nearest(self, values: Any, name: str = "") -> sp.coo_array | None:
        """Return None unless the values, from a column of this name, are distances."""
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

    def __init__(self, table: Table, request: Request) -> None:
        super().__init__(table.source, request, None)
        self._is_bare = False
        if table.frame.empty and len(table.names) < 2:
            raise ValueError(f"{table.source} is empty, or is in another encoding")
        if table.frame.empty:  # whatever its header says
            self.request = replace(request, ends=None, weight=None)
            table = replace(table, frame=pd.DataFrame(columns=["1", "2"]))
        self._take(table)

    def _take(self, table: Table) -> None:
        request, known = self.request, self.request.fitted.reading if self.request.fitted else {}
        ends, weight = known.get("ends"), known.get("weight")
        with blaming(table.source):
            ends = request.ends or (ends if ends and all(map(table.find, ends)) else None)
            ends = ends or find_ends(table.frame)
        self.ends = table.column(ends[0], "--ends"), table.column(ends[1], "--ends")
        weight = request.weight or (weight if weight in ("none", *table.names) else None)
        weight = weight or find_weight(table.frame, self.ends, request.holds == "distances")
        self.weight = table.column(weight, "--weight") if weight not in (None, "none") else None
        self.table, self.names = table, [(table, name) for name in self.ends]
        self.reading |= {"ends": [*self.ends], "weight": self.weight or weight}
        self.columns = dict.fromkeys(table.names, "left out of the links")
        self.columns |= dict.fromkeys(self.ends, "the ends of the links")
        self.columns |= {self.weight: "the links' weights"} if self.weight else {}

    def own_nodes(self) -> np.ndarray:
        self._is_bare, table = True, self.table
        nodes = table.frame[[*self.ends]]
        if table.has_header and table.other_way and nodes.isin(self.ends).any(axis=None):
            self._take(table.other_way())  # the names are nodes
        if prefixes := self._prefixes():
            self.reading["prefixes"] = prefixes
            texts = zip(self.ends, prefixes, map(self.table.text, self.ends), strict=True)
            marked = {end: np.where(ids == "", "", f"{mark}:" + ids) for end, mark, ids in texts}
            self._take(replace(self.table, frame=self.table.frame.assign(**marked)))
        return listed_nodes(self.names).ids

    def between(self, nodes: Nodes, n_nodes: int) -> Any:
        if not self._is_bare:
            self._settle_header(nodes)
            if self._prefixes():
                raise ValueError(
                    f"{self.source} links two kinds of node with the same ids, which one table of "
                    "nodes cannot hold. Cluster the list alone, or pass --no-bipartite"
                )
        entries = self.entries(nodes)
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

    def entries(self, nodes: Nodes) -> sp.coo_array:
        """One for each row."""
        ends = np.stack([nodes.rows(*names) for names in self.names])
        with blaming(self.source):
            weights = link_weights(self.table.frame, self.weight, self.table.dialect.decimal)
        kept = drop_unknown(ends, self.source, lambda end, at: self.table.text(self.ends[end])[at])
        ends, weights = (ends, weights) if kept.all() else (ends[:, kept], weights[kept])
        return sp.coo_array((weights, tuple(ends)), shape=(len(nodes.ids),) * 2)

    def _settle_header(self, nodes: Nodes) -> None:
        """Where all cells are words, only the nodes show whether the first line is a link."""
        table = self.table
        if table.other_way and len(table.frame) and not (self.request.ends or table.find("index")):
            first = self.ends if table.has_header else table.frame[[*self.ends]].iloc[0].tolist()
            known = nodes.rows(Table("", pd.DataFrame({"1": map(str, first)})), "1") != UNKNOWN
            are_names = all(isinstance(cell, str) for cell in first) and not known.any()
            if known.all() if table.has_header else are_names:
                self._take(table.other_way())

    def _prefixes(self) -> list[str] | None:
        """Where there are two kinds of node, and an id stands for one of each, what marks them."""
        table, are_two = self.table, self.request.bipartite
        if are_two is None and self.request.fitted:
            return self.reading.get("prefixes")
        if are_two is None:
            told = re.match(r"%\s*(bip|a?sym)\b", table.first_line)  # by KONECT
            with blaming(self.source):
                are_two = told[1] == "bip" if told else are_two_kinds(table.frame, self.ends)
        if not are_two or {*table.text(self.ends[0])}.isdisjoint(table.text(self.ends[1])):
            return None
        return [*self.ends] if table.has_header else ["left", "right"]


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
