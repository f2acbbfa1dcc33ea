"""Picks the readers for the files of a data set."""

import warnings
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from dcpfast.io import bags, cells, graphs, matrices
from dcpfast.io.assemble import LabelFile, assemble
from dcpfast.io.bundle import Bundle
from dcpfast.io.dataset import Dataset, Found, Request
from dcpfast.io.dialect import NO_SEPARATOR, Dialect
from dcpfast.io.files import extracted, suffix_of
from dcpfast.io.labels import LabelList
from dcpfast.io.links import Links, square_matrix
from dcpfast.io.locate import PLAIN_TEXT, Files, locate
from dcpfast.io.tables import SPREADSHEETS, WORKBOOKS, Table, read_sheets, read_table
from dcpfast.preprocessing.columns.link_lists import lists_links
from dcpfast.preprocessing.columns.roles import bare, class_columns
from dcpfast.preprocessing.neighbors.distances import could_link

_LINK_SHEETS = ("edges", "links", "relationships", "edgelist", "connections")


def read_dataset(path: Path, request: Request | None = None) -> Dataset:
    """The links and labels that are asked for replace the data set's own."""
    request = request or Request()
    if suffix_of(path) == ".zip":
        with extracted(path) as folder:
            data = read_dataset(folder, request)
        return replace(data, files=(path, *data.files))
    files = locate(path, request.edges is not None)
    is_table = files.links and suffix_of(files.links) in SPREADSHEETS and not request.edges
    is_open = is_table and request.holds_links(False) is None  # its name may mislead
    if files.nodes is None and (request.holds == "nodes" or is_open):
        files = files._replace(nodes=files.links, links=None)
        request = replace(request, expects_links=True)
    if files.nodes and suffix_of(files.nodes) == ".zip":
        return read_dataset(files.nodes, request)
    is_file = request.edges is not None and _is_file(Path(request.edges))
    if (main := files.nodes) is None or (is_file and main.samefile(str(request.edges))):
        return completed(Found(), files._replace(nodes=None), request)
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
    return completed(found, files, request)


def completed(found: Found, files: Files, request: Request) -> Dataset:
    """Add the links and the labels of other files to what was found, and say how each was read."""
    if request.spatial and (request.edges or found.cells is None):
        raise ValueError("--spatial takes the links from an .h5ad file, and goes without --edges")
    main, linked = found.text or found.table, Path(request.edges) if request.edges else files.links
    is_bare, links = main is None and found.matrix is None, None
    # The options are for the first text file, and are only hints for the others.
    dialect = _beside(request) if main and main.dialect.sep else request.main_dialect
    if linked:
        found.links = _read_links(linked, found, request.mapped, replace(dialect, columns={}))
    if found.links is not None or request.ends or request.weight or request.bipartite:
        links = Links.of(found.links, str(linked or files.nodes or files.name), request)
    labelled, labels = _read_labels(found, files, request)
    request = replace(request, labels=None) if labels else request
    data = assemble(files.name, found, links, request, labels)

    listing = getattr(links, "table", found.links)
    said: dict[str, list[str]] = {}
    for file, what, table in [
        (files.nodes, f"{len(data.nodes):,} nodes", main),
        (linked or files.nodes, links.note if links else "", listing),
        (labelled, "labels", getattr(labels, "table", None)),
    ]:
        if file:
            said.setdefault(file.name, []).extend(filter(None, [what, getattr(table, "note", "")]))
    reading = links.reading if links else {}
    if isinstance(first := listing if is_bare else main, Table) and first.dialect.sep:
        reading |= {"dialect": {"sep": first.dialect.sep, "header": first.has_header}}
    readings = {name: "; ".join(dict.fromkeys(parts)) for name, parts in said.items()}
    read = tuple(filter(None, (files.nodes, linked, labelled)))
    return replace(data, files=read, readings=readings, reading=reading)


def _beside(request: Request) -> Dialect:
    given = request.dialect
    usual = replace(given, sep=None) if given.sep == NO_SEPARATOR else given
    return Dialect(encoding=given.encoding, usual=usual)


def _is_file(path: Path) -> bool:
    return path.is_file() or (path.is_dir() and bool(suffix_of(path)))


def _read_labels(found: Found, files: Files, request: Request) -> tuple[Path | None, LabelFile]:
    column, given, dialect = request.labels, _label_file(request.labels), _beside(request)
    if not given and files.labels and not (column and found.table and found.table.find(column)):
        given = (files.labels, column) if column or _lists_classes(files.labels, dialect) else None
    if not given:
        return None, None
    if suffix_of(given[0]) in matrices.SUFFIXES:
        return given[0], partial(Bundle(given[0]).labels, given[1])
    return given[0], LabelList.read(*given, request.id, dialect)


def _holds_parts(path: Path) -> bool:
    return suffix_of(path) in (*matrices.SUFFIXES, *WORKBOOKS, ".h5ad")


def _label_file(labels: str | None) -> tuple[Path, str | None] | None:
    """Split FILE or FILE:COLUMN. Either part may hold colons."""
    if labels is None:
        return None
    for end in (len(labels), *(at for at, char in enumerate(labels) if char == ":")):
        if labels[:end] and _is_file(Path(labels[:end])):
            return Path(labels[:end]), labels[end + 1 :] or None
    return None


def _lists_classes(path: Path, dialect: Dialect) -> bool:
    """A `target` table that lies beside the data may hold anything, such as amounts."""
    if "target" not in path.name.lower() or suffix_of(path) in matrices.SUFFIXES:
        return True
    table = read_table(path, dialect)
    return not table.has_header or bool(class_columns(table.frame))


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
        return bags.from_content(read_table(path, replace(request.dialect, header=False)))
    if suffix == ".json":
        return bags.read_json(path, request.width)
    if suffix in WORKBOOKS:
        return _read_workbook(path, request, has_links)
    table = graphs.read_link_table(path, request.main_dialect)
    found = _from_table(table, request, has_links)
    wanted = {*request.main_dialect.columns}
    has_columns = request.names_columns or (wanted and wanted <= {*table.names})
    if suffix in PLAIN_TEXT and found.table and found.matrix is None and not has_columns:
        return bags.from_rows(found.table, request.width) if bags.is_array(found.table) else found
    return found


def _from_table(table: Table, request: Request, has_links: bool) -> Found:
    if table.frame.empty:
        raise ValueError(f"{table.source} is empty, or has no rows under its header")
    if {"_id", "_start", "_end"} <= {*table.names}:  # Neo4j's export of nodes and links in one
        is_link = table.frame["_start"].notna()
        nodes, links = (table.frame[rows].dropna(axis=1, how="all") for rows in (~is_link, is_link))
        return Found(table=replace(table, frame=nodes), links=replace(table, frame=links))
    if (holds_links := request.holds_links(has_links)) is None:
        square = square_matrix(table)
        hint = request.expects_links
        holds_links = (hint or could_link(square[0])) if square else lists_links(table.frame, hint)
    if holds_links is None:
        raise ValueError(
            f"{table.source} could list links between the things in two of its columns, or hold a "
            "node on each row. Pass --as links or --as nodes"
        )
    if holds_links:
        return Found(links=table)
    first = table.frame.iloc[0, :4].tolist()
    is_unsure = not request.fitted and not table.has_header and len(table.frame) > len(first) > 1
    if table.other_way and is_unsure and first == [*range(len(table.names))]:
        table = table.other_way()  # as pandas numbers columns that have no names
    is_listed = next(iter(request.main_dialect.columns), "0") == "0"  # a model of an array
    return (is_listed and bags.listed_attributes(table, request.width)) or Found(table=table)


def _read_workbook(path: Path, request: Request, has_links: bool) -> Found:
    sheets = read_sheets(path)
    wanted = [bare(request.edges)] if request.edges else _LINK_SHEETS
    links = next((name for name in sheets if bare(name) in wanted), None)
    others = sorted(sheets.keys() - {links}, key=[*sheets].index)
    if not others:
        return Found(links=sheets[links or ""](request.dialect))
    nodes = next((name for name in others if bare(name) in ("nodes", "vertices")), others[0])
    if unread := [name for name in others if name != nodes]:
        warnings.warn(f"{path}: read the sheet {nodes!r}, not {', '.join(unread)}.", stacklevel=1)
    found = _from_table(sheets[nodes](request.main_dialect), request, has_links or bool(links))
    return replace(found, links=sheets[links](_beside(request))) if links else found


def _read_links(path: Path, found: Found, mapped: bool, dialect: Dialect) -> Any:
    if suffix_of(path) in matrices.SUFFIXES:
        n_nodes = None if found.matrix is None else found.matrix.shape[0]
        return Bundle(path, mapped=mapped).links(n_nodes, found.ids is None and not found.table)
    if suffix_of(path) in graphs.SUFFIXES:
        return graphs.read_graph(path).links
    if suffix_of(path) in WORKBOOKS:
        sheets = read_sheets(path)
        return sheets[min(sheets, key=lambda name: bare(name) not in _LINK_SHEETS)](dialect)
    return graphs.read_link_table(path, dialect)
