"""Text tables, workbooks and Parquet files, whose rows may be nodes or links."""

import warnings
from dataclasses import replace
from pathlib import Path

from dcpfast.io.dataset import Found, Request
from dcpfast.io.files import suffix_of
from dcpfast.io.formats import benchmarks, graphs
from dcpfast.io.links import square_matrix
from dcpfast.io.tables import WORKBOOKS, Table, read_sheets
from dcpfast.io.text.dialect import Dialect
from dcpfast.preprocessing.columns.edge_lists import lists_links
from dcpfast.preprocessing.columns.roles import bare
from dcpfast.preprocessing.distances import could_link

PLAIN_TEXT = (".txt", ".dat", ".data")
LINK_LISTS = (".cites", ".edges", ".edgelist", ".el", ".links", ".ncol", ".sif")
_LINK_SHEETS = ("edges", "links", "relationships", "edgelist", "connections")


def read_rows(path: Path, request: Request) -> Found:
    """Plain text with nothing but numbers is a matrix, unless its columns are asked for."""
    table = graphs.read_link_table(path, request.main_dialect)
    found = _from_table(table, request)
    wanted = {*request.main_dialect.columns}
    has_columns = request.names_columns or (wanted and wanted <= {*table.names})
    is_plain = suffix_of(path) in PLAIN_TEXT and found.matrix is None and not has_columns
    if is_plain and found.table and benchmarks.is_array(found.table):
        return benchmarks.from_rows(found.table, request.width)
    return found


def read_links(path: Path, dialect: Dialect) -> Table:
    """For a file that is given as the links."""
    if suffix_of(path) not in WORKBOOKS:
        return graphs.read_link_table(path, dialect)
    sheets = read_sheets(path)
    return sheets[min(sheets, key=lambda name: bare(name) not in _LINK_SHEETS)](dialect)


def _from_table(table: Table, request: Request) -> Found:
    """Decide whether the rows are nodes or links."""
    if table.frame.empty:
        raise ValueError(f"{table.source} is empty, or has no rows under its header")
    if {"_id", "_start", "_end"} <= {*table.names}:  # Neo4j's export of nodes and links in one
        is_link = table.frame["_start"].notna()
        nodes, links = (table.frame[rows].dropna(axis=1, how="all") for rows in (~is_link, is_link))
        return Found(table=replace(table, frame=nodes), links=replace(table, frame=links))
    if (holds_links := request.holds_links) is None:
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
    if table.flip_header and is_unsure and first == [*range(len(table.names))]:
        table = table.flip_header()  # as pandas numbers columns that have no names
    takes_matrix = next(iter(request.main_dialect.columns), "0") == "0"  # no model of named columns
    found = benchmarks.listed_attributes(table, request.width) if takes_matrix else None
    return found or Found(table=table)


def read_workbook(path: Path, request: Request) -> Found:
    """One sheet may hold the nodes, and another the links."""
    sheets = read_sheets(path)
    wanted = [bare(request.edges)] if request.edges else _LINK_SHEETS
    links = next((name for name in sheets if bare(name) in wanted), None)
    others = [name for name in sheets if name != links]
    if not others:
        return Found(links=sheets[links or ""](request.dialect))
    nodes = next((name for name in others if bare(name) in ("nodes", "vertices")), others[0])
    if unread := [name for name in others if name != nodes]:
        warnings.warn(f"{path}: read the sheet {nodes!r}, not {', '.join(unread)}.", stacklevel=1)
    request = replace(request, has_other_links=True) if links else request
    found = _from_table(sheets[nodes](request.main_dialect), request)
    return replace(found, links=sheets[links](request.side_dialect)) if links else found
