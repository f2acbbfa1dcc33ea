"""Benchmark formats of attributes: LINQS, MUSAE, Geom-GCN, and bare rows of numbers."""

import json
import warnings
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core.arrays import MAX_SIDE
from dcpfast.io.dataset import Found, Request
from dcpfast.io.files import parsing, require_room, unpacked
from dcpfast.io.tables import Table, read_table
from dcpfast.preprocessing.columns.edge_lists import counts_rows
from dcpfast.preprocessing.columns.parsing import is_number
from dcpfast.preprocessing.columns.roles import bare


def is_array(table: Table) -> bool:
    """Bare rows of numbers have no names, and no column of words."""
    words = (column.dropna()[:20] for _, column in table.frame.select_dtypes(object).items())
    is_named = table.has_header and not all(map(is_number, table.names))
    return not is_named and all(any(map(is_number, cells)) for cells in words)


def from_rows(table: Table, width: int | None = None) -> Found:
    """A matrix, whose first column may number the rows. `width` is that of a fitted model."""
    values = _numbers(table, table.names)
    has_ids = values.shape[1] == width + 1 if width else counts_rows(np.sort(values[:, 0]))
    if values.shape[1] == 1 or not has_ids or (values[:, 0] % 1).any():
        return Found(matrix=values, text=table)
    warnings.warn(
        f"{table.source}: took the first column as row numbers, not as data.", stacklevel=1
    )
    return Found(matrix=values[:, 1:], ids=values[:, 0].astype(np.int64), text=table)


def read_content(path: Path, request: Request) -> Found:
    """LINQS: each line holds an id, the attributes and a class."""
    table = read_table(path, replace(request.dialect, header=False))
    if len(table.names) < 3:
        raise ValueError(f"{table.source} must hold an id, attributes and a class on each line")
    key, *names, last = table.names
    matrix = _numbers(table, names, np.float32)
    return Found(matrix=matrix, ids=table.text(key), labels=table.text(last), text=table)


def _numbers(table: Table, names: list[str], dtype: type = np.float64) -> np.ndarray:
    frame = table.frame[names]
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # of words, which are an error here
        spelled = {name: table.numbers(name) for name in frame.select_dtypes(object)}
    values = frame.assign(**spelled).to_numpy(dtype)
    for row, at in np.argwhere(~np.isfinite(values))[:1]:
        cell = table.text(names[at])[row]
        raise ValueError(
            f"{table.source}, line {frame.index[row]}: column {names[at]} "
            + (f"holds {cell!r}, not a number" if cell else "is empty")
        )
    return values


def read_json(path: Path, request: Request) -> Found:
    """MUSAE: an object maps each node's id to the indices of its attributes, or to a vector."""
    with unpacked(path) as plain, parsing(path, "a JSON object with a list for each node"):
        require_room(path, 10 * plain.stat().st_size)
        lists = json.loads(plain.read_bytes())
        matrix = _from_lists([*lists.values()], request.width)
    return Found(matrix=matrix, ids=np.array([*lists], object))


def listed_attributes(table: Table, width: int | None) -> Found | None:
    """Geom-GCN: a column `feature` may hold all attributes, with commas between them."""
    names = [name for name in table.names[:4] if bare(name).startswith("feature")]
    if len(names) != 1 or len(table.names) > 3 or not (width or table.frame[names[0]].dtype == "O"):
        return None
    cells = table.text(names[0])
    try:
        lists = [np.array(cell.split(",") if cell else [], np.float64) for cell in cells]
    except ValueError:
        return None
    if not width and max(map(len, lists), default=0) < 3:
        return None
    with parsing(Path(table.source), "a table with a list for each node"):
        matrix = _from_lists(lists, width)
    return Found(matrix=matrix, table=replace(table, frame=table.frame.drop(columns=names)))


def _from_lists(lists: Sequence[Any], width: int | None) -> Any:
    """Each list is a row of values, or else the indices of the ones in a binary row.

    `width` is that of a fitted model, which knows no attribute beyond it.
    """
    values, lengths = np.concatenate(lists, dtype=np.float64), [len(cells) for cells in lists]
    are_indices = ((values >= 0) & (values < MAX_SIDE) & (values == np.trunc(values))).all()
    if min(lengths) == max(lengths):
        rows = values.reshape(len(lists), -1)
        repeat = 2 * (np.diff(np.sort(rows)) == 0).any(axis=1).sum() > len(rows)
        if not are_indices or (rows.shape[1] == width if width else repeat):
            return rows
    if not are_indices:
        raise ValueError("lists of unequal lengths must hold the numbers of attributes, from 0")
    places = np.repeat(np.arange(len(lists)), lengths), values.astype(np.int64)
    shape = len(lists), int(values.max(initial=-1)) + 1
    matrix = sp.csr_array((np.ones(len(values), np.float32), places), shape=shape).sign()
    matrix.resize(len(lists), width or shape[1])
    return matrix
