"""Picks the readers for the files of a data set."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dcpfast.io import bags, cells, graphs, matrices
from dcpfast.io.assemble import assemble
from dcpfast.io.bundle import Bundle
from dcpfast.io.dataset import Dataset, Found, Request
from dcpfast.io.files import extracted, suffix_of
from dcpfast.io.labels import LabelList, class_columns
from dcpfast.io.links import lists_links
from dcpfast.io.locate import PLAIN_TEXT, Files, locate
from dcpfast.io.names import bare
from dcpfast.io.tables import WORKBOOKS, Table, read_sheets, read_table
from dcpfast.io.text import is_array, read_attributes

_LINK_SHEETS = ("edges", "links", "relationships", "edgelist", "connections")


def read_dataset(path: Path, request: Request | None = None) -> Dataset:
    """The links and labels that are asked for replace the data set's own."""
    data = _read(path, request := request or Request())
    named = (request.edges, (_label_file(request.labels) or [None])[0])
    return replace(data, files=(path, *(Path(n) for n in named if n), *data.files))


def _read(path: Path, request: Request) -> Dataset:
    if suffix_of(path) == ".zip":
        with extracted(path) as folder:
            return read_dataset(folder, request)
    files = locate(path, request.edges is not None)
    if files.nodes and suffix_of(files.nodes) == ".zip":
        return read_dataset(files.nodes, request)
    is_file = request.edges is not None and Path(request.edges).is_file()
    if (main := files.nodes) is None or (is_file and main.samefile(str(request.edges))):
        return completed(Found(), files, request)
    is_beside = files.labels and suffix_of(main) == ".npy"  # one array has no labels in it
    inner = replace(
        request,
        edges=None if is_file else request.edges,
        labels=None if _label_file(request.labels) or is_beside else request.labels,
    )
    found = _read_main(main, inner, is_file or files.links is not None)
    if inner.edges and not request.spatial and found.links is not None and _holds_parts(main):
        request, files = replace(request, edges=None), files._replace(links=None)
    if inner.labels and suffix_of(main) in matrices.SUFFIXES and found.labels is not None:
        request, files = replace(request, labels=None), files._replace(labels=None)
    return replace(completed(found, files, request), files=tuple(filter(None, files[1:])))


def completed(found: Found, files: Files, request: Request) -> Dataset:
    """Add the links and the labels of other files to what was found."""
    if request.spatial and (request.edges or found.cells is None):
        raise ValueError("--spatial takes the links from an .h5ad file, and goes without --edges")
    n_nodes = None if found.matrix is None else found.matrix.shape[0]
    if links := Path(request.edges) if request.edges else files.links:
        are_rows = found.ids is None and found.table is None
        found.links = _read_links(links, n_nodes, are_rows, request.mapped)

    column, given = request.labels, _label_file(request.labels)
    if not given and files.labels and not (column and found.table and found.table.find(column)):
        given = (files.labels, column) if column or _lists_classes(files.labels) else None
    if not given:
        return assemble(files.name, found, request, None)
    request = replace(request, labels=None)
    if suffix_of(given[0]) in matrices.SUFFIXES:
        return assemble(files.name, found, request, partial(Bundle(given[0]).labels, given[1]))
    return assemble(files.name, found, request, LabelList.read(*given, request.id))


def _holds_parts(path: Path) -> bool:
    return suffix_of(path) in (*matrices.SUFFIXES, *WORKBOOKS, ".h5ad")


def _label_file(labels: str | None) -> tuple[Path, str | None] | None:
    """Split FILE or FILE:COLUMN. Either part may hold colons."""
    if labels is None:
        return None
    for end in (len(labels), *(at for at, char in enumerate(labels) if char == ":")):
        if Path(labels[:end]).is_file():
            return Path(labels[:end]), labels[end + 1 :] or None
    return None


def _lists_classes(path: Path) -> bool:
    """A `target` table that lies beside the data may hold anything, such as amounts."""
    if "target" not in path.name.lower() or suffix_of(path) in matrices.SUFFIXES:
        return True
    table = read_table(path)
    return not table.has_header or bool(class_columns(table))


def _read_main(path: Path, request: Request, has_links: bool) -> Found:
    suffix = suffix_of(path)
    if parts := cells.ten_x_files(path):
        return cells.read_ten_x(path, *parts)
    if suffix in matrices.SUFFIXES:
        return Bundle(path, mapped=request.mapped).read(request, has_links)
    if suffix in graphs.SUFFIXES:
        return graphs.read_graph(path)
    if suffix == ".h5ad":
        return cells.read_h5ad(path, request)
    if suffix == ".h5":
        return cells.read_ten_x_h5(path)
    if suffix == ".content":
        return bags.read_content(path)
    if suffix == ".json":
        return bags.read_json(path, request.width)
    if suffix in WORKBOOKS:
        return _read_workbook(path, request, has_links)
    holds_links = _holds_links(request, has_links)
    may_be_array = suffix in PLAIN_TEXT and not holds_links and not request.names_columns
    if may_be_array and is_array(path, may_list_links=holds_links is None):
        return read_attributes(path)
    return _from_table(graphs.read_link_table(path), request, has_links)


def _holds_links(request: Request, has_links: bool) -> bool | None:
    """Whether the data is a bare list of links, if that is known without a look at it."""
    if has_links or request.names_columns:
        return False
    return None if request.fitted is None else not request.fitted.has_attributes


def _from_table(table: Table, request: Request, has_links: bool) -> Found:
    if table.frame.empty:
        raise ValueError(f"{table.source} is empty, or has no rows under its header")
    if {"_id", "_start", "_end"} <= {*table.names}:  # Neo4j's export of nodes and links in one
        is_link = table.frame["_start"].notna()
        nodes, links = (table.frame[rows].dropna(axis=1, how="all") for rows in (~is_link, is_link))
        return Found(table=replace(table, frame=nodes), links=replace(table, frame=links))
    holds_links = _holds_links(request, has_links)
    if lists_links(table) if holds_links is None else holds_links:
        return Found(links=table)
    first = table.frame.iloc[0].tolist()
    if not table.has_header and 1 < len(first) < len(table.frame) and first == [*range(len(first))]:
        warnings.warn(f"{table.source}: took the first row as column numbers.", stacklevel=1)
        table = replace(table, frame=table.frame.iloc[1:])
    return Found(matrix=bags.listed_attributes(table, request.width), table=table)


def _read_workbook(path: Path, request: Request, has_links: bool) -> Found:
    sheets = read_sheets(path)
    wanted = [bare(request.edges)] if request.edges else _LINK_SHEETS
    links = next((name for name in sheets if bare(name) in wanted), None)
    others = sorted(sheets.keys() - {links}, key=[*sheets].index)
    if not others:
        return Found(links=sheets[links or ""]())
    nodes = next((name for name in others if bare(name) in ("nodes", "vertices")), others[0])
    if unread := [name for name in others if name != nodes]:
        warnings.warn(f"{path}: read the sheet {nodes!r}, not {', '.join(unread)}.", stacklevel=1)
    found = _from_table(sheets[nodes](), request, has_links or links is not None)
    return replace(found, links=sheets[links]()) if links else found


def _read_links(path: Path, n_nodes: int | None, are_rows: bool, mapped: bool) -> Any:
    if suffix_of(path) in matrices.SUFFIXES:
        return Bundle(path, mapped=mapped).links(n_nodes, are_rows)
    if suffix_of(path) in graphs.SUFFIXES:
        return graphs.read_graph(path).links
    if suffix_of(path) in WORKBOOKS:
        sheets = read_sheets(path)
        return sheets[min(sheets, key=lambda name: bare(name) not in _LINK_SHEETS)]()
    return graphs.read_link_table(path)
