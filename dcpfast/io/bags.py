"""Benchmark formats that hold a bag of words for each node: LINQS, MUSAE and Geom-GCN."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.arrays import MAX_SIDE, check_finite
from dcpfast.io.dataset import Found
from dcpfast.io.files import parsing, require_room, unpacked
from dcpfast.io.names import bare
from dcpfast.io.tables import Table, read_table


def read_content(path: Path) -> Found:
    """Each line holds an id, the attributes and a class."""
    table = read_table(path, has_header=False)
    if len(table.names) < 3:
        raise ValueError(f"{path} must hold an id, attributes and a class on each line")
    with parsing(path, "a LINQS .content file"):
        matrix = table.frame.iloc[:, 1:-1].to_numpy(np.float32)
    check_finite(matrix, str(path))
    return Found(matrix=matrix, ids=table.text(table.names[0]), labels=table.text(table.names[-1]))


def read_json(path: Path, width: int | None) -> Found:
    """One object maps each node's id to the numbers of the attributes that it has, or a vector."""
    with unpacked(path) as plain, parsing(path, "a JSON object with a list for each node"):
        require_room(path, 10 * plain.stat().st_size)
        lists = json.loads(plain.read_bytes())
        return Found(matrix=_from_lists([*lists.values()], width), ids=np.array([*lists], object))


def listed_attributes(table: Table, width: int | None) -> Any:
    """Take out a column `feature` that holds all attributes, with commas between them."""
    name = next((name for name in table.names if bare(name).startswith("feature")), None)
    if name is None or len(table.names) > 3 or table.frame[name].dtype != object:
        return None
    cells = table.text(name)
    try:
        lists = [np.array(cell.split(",") if cell else [], np.float64) for cell in cells]
    except ValueError:
        return None
    if max(map(len, lists), default=0) < 3:
        return None
    table.frame = table.frame.drop(columns=name)
    with parsing(Path(table.source), "a table with a list for each node"):
        return _from_lists(lists, width)


def _from_lists(lists: Sequence[Any], width: int | None) -> Any:
    """`width` is that of a fitted model, which knows no attribute beyond it."""
    values, lengths = np.concatenate(lists, dtype=np.float64), [len(cells) for cells in lists]
    are_places = ((values >= 0) & (values < MAX_SIDE) & (values == np.trunc(values))).all()
    if min(lengths) == max(lengths):
        rows = values.reshape(len(lists), -1)
        if not are_places or 2 * (np.diff(np.sort(rows)) == 0).any(axis=1).sum() > len(rows):
            return rows
    if not are_places:
        raise ValueError("lists of unequal lengths must hold the numbers of attributes, from 0")
    places = np.repeat(np.arange(len(lists)), lengths), values.astype(np.int64)
    shape = len(lists), int(values.max(initial=-1)) + 1
    matrix = sp.csr_array((np.ones(len(values), np.float32), places), shape=shape).sign()
    matrix.resize(len(lists), width or shape[1])
    return matrix
