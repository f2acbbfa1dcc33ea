"""Turns a table that lists links into a matrix."""

import warnings
from typing import NamedTuple

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.columns.base import TOO_MANY_FOR_CHANCE, is_id_name
from dcpfast.columns.spelling import holds, is_number
from dcpfast.io.names import WEIGHTS, bare, end_columns, surely_ends
from dcpfast.io.nodes import UNKNOWN, Names, Nodes, listed_nodes, whole_numbers
from dcpfast.io.tables import Table
from dcpfast.preprocessing import drop_unknown

_SAMPLE = 100_000


class LinkList(NamedTuple):
    table: Table
    source: str
    target: str
    weight: str | None

    @staticmethod
    def of(table: Table) -> "LinkList":
        if not table.names and not table.has_header:
            raise ValueError(f"{table.source} is empty")
        if table.frame.empty:
            return LinkList(Table(table.source, pd.DataFrame(columns=["1", "2"])), "1", "2", None)
        if not (ends := end_columns(table.names)) and (pairs := _from_matrix(table)):
            return LinkList(pairs, "source", "target", "weight")
        names = _without_row_numbers(table, ends)
        weights = (name for usual in WEIGHTS for name in names if bare(name) == usual)
        weight = next((name for name in weights if name not in (ends or ())), None)
        names = [name for name in names if name != weight]
        if len(names) < 2 or (len(names) > 4 and not table.has_header):
            raise ValueError(
                f"{table.source} must list a link on each line, as two nodes and optionally a "
                f"weight; its lines hold {len(table.names)} values"
            )
        if not ends and len(names) > 2 and table.has_header:
            names = [name for name in names if bare(name) not in ("id", "edgeid")]
        if not table.has_header and len(names) > 2 and holds(table.frame[names[2]]) == "number":
            weight = names[2]
        return LinkList(table, *(ends or (names[0], names[1])), weight)

    @property
    def ends(self) -> list[Names]:
        return [(self.table, self.source), (self.table, self.target)]

    @property
    def note(self) -> str:
        weighted = f", weighted by {self.weight!r}" if self.weight else ""
        return f"from column {self.source!r} to {self.target!r}{weighted}"

    def matrix(self, nodes: Nodes) -> sp.coo_array:
        ends = np.stack([nodes.rows(*names) for names in self.ends])
        weights = self._weights()
        if (first := self._mistaken_header(nodes)) is not None:
            ends, weights = np.hstack([ends, first]), np.append(weights, weights.dtype.type(1))

        def example(side: int, link: int) -> str:
            return self.table.text(self.ends[side][1])[link]

        if not (kept := drop_unknown(ends, self.table.source, example)).all():
            ends, weights = ends[:, kept], weights[kept]
        return sp.coo_array((weights, tuple(ends)), shape=(len(nodes.ids),) * 2)

    def nodes(self) -> Nodes:
        """For a list that comes without a table of nodes."""
        nodes, names = listed_nodes(self.ends), [self.source, self.target]
        new = [name for name in names if name not in nodes.ids] if self._may_lack_header else names
        return Nodes(np.append(np.array(new, object), nodes.ids)) if len(new) == 1 else nodes

    @property
    def _may_lack_header(self) -> bool:
        return self.table.has_header and not surely_ends([self.source, self.target])

    def _mistaken_header(self, nodes: Nodes) -> np.ndarray | None:
        """Where all cells are words, only the nodes show that the first line is a link as well."""
        names = [self.source, self.target]
        if not self._may_lack_header:
            return None
        rows = nodes.rows(Table("", pd.DataFrame({"1": names}, dtype=object)), "1")
        return None if UNKNOWN in rows else rows[:, None]

    def _weights(self) -> np.ndarray:
        if self.weight is None:
            return np.ones(len(self.table.frame), np.float32)
        weights = self.table.numbers(self.weight)
        for at in np.flatnonzero(np.isinf(weights) | (weights < 0))[:1]:
            source, target = (self.table.text(name)[at] for name in (self.source, self.target))
            raise ValueError(
                f"{self.table.source}: the link {source} {target} has the weight {weights[at]}; "
                "weights must be finite, and 0 or more"
            )
        if (gaps := np.isnan(weights)).any():
            median = 1 if gaps.all() else np.median(weights[~gaps])
            warnings.warn(
                f"{self.table.source}: {gaps.sum():,} links have no weight, and get the median, "
                f"{median:g}.",
                stacklevel=1,
            )
            weights = np.where(gaps, median, weights)
        return weights


def counts_rows(values: np.ndarray | None) -> bool:
    if values is None or len(values) < TOO_MANY_FOR_CHANCE:
        return False
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _without_row_numbers(table: Table, ends: tuple[str, str] | None) -> list[str]:
    first, *rest = table.names
    if ends or len(rest) < 2 or not (first == "index" or not table.has_header):
        return table.names
    if not table.has_header:
        if not counts_rows(whole_numbers(table.frame[first])):
            return table.names
        if len(rest) == 2:
            third = whole_numbers(table.frame[rest[1]])
            if third is None or not np.ptp(third):
                return table.names
            raise ValueError(
                f"{table.source}: the first column counts up by one, so it could number the lines. "
                "If it does, delete it. If it holds nodes, swap any two lines."
            )
        warnings.warn(
            f"{table.source}: took the first column as row numbers, not as data.", stacklevel=1
        )
    return rest


def _from_matrix(table: Table) -> Table | None:
    """List the links of an adjacency matrix, whose rows and columns may be named."""
    n, names = len(table.frame), table.names
    if n < 5 or len(names) not in (n, n + 1):
        return None
    sources = targets = np.arange(n).astype(str)
    if len(names) > n:
        sources = targets = table.text(names[0])
    if table.has_header:
        targets = np.array(names[-n:], object)
        sources = sources if len(names) > n else targets
    if set(sources) != set(targets):
        return None
    weights = np.column_stack([table.numbers(name) for name in names[-n:]])
    weights[np.arange(n), pd.Index(targets).get_indexer_for(sources)[:n]] = 1  # lists every node
    rows, columns = np.nonzero(np.nan_to_num(weights))
    pairs = {"source": sources[rows], "target": targets[columns], "weight": weights[rows, columns]}
    return Table(table.source, pd.DataFrame(pairs))


def lists_links(table: Table) -> bool:
    """Tell a list of links from a table of nodes: its two columns name the same things.

    Warn unless the names of the columns settle it.
    """
    names, ends = table.names, end_columns(table.names)
    others = [name for name in names if name not in (ends or names[:2]) and name != "index"]
    has_ids = any(map(is_id_name, others))
    if surely_ends(names) and len(others) < 2 and not has_ids:
        return True
    if len(names) < 2 or (len(others) > 1 and not ends) or (has_ids and not surely_ends(names)):
        return False
    pair = ends or [name for name in names if name not in others][-2:]
    pairs = table.frame[[*pair]].iloc[:_SAMPLE]
    if not all(_may_name_nodes(column) for _, column in pairs.items()):
        return False
    sources, targets = (set(column.tolist()) for _, column in pairs.items())
    overlap = len(sources & targets) / max(min(len(sources), len(targets)), 1)
    if ends:
        is_list = len(others) < 2 or (overlap > 0.1 and len(sources | targets) > 4)
    else:
        is_list = overlap > 0.3 and pairs.duplicated().mean() < 0.2 and len(pairs) > 2
    if not is_list:
        return False
    is_measured = table.has_header and all(is_number(str(cell)) for cell in pairs.iloc[0])
    is_list = bool(ends) or not is_measured or all("id" in bare(name) for name in pair)
    read_as, remedy = "a list of links", "add a column named id, and pass --id id"
    if not is_list:
        read_as, remedy = "a table of nodes", "name them source and target"
    warnings.warn(
        f"{table.source} is read as {read_as}. Its columns {pair[0]!r} and {pair[1]!r} could be "
        f"the ends of links, or attributes; for the other reading, {remedy}.",
        stacklevel=1,
    )
    return is_list


def _may_name_nodes(column: pd.Series) -> bool:
    return column.dtype.kind != "f" or whole_numbers(column.dropna()) is not None
