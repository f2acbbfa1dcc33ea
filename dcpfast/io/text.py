"""The papers' text files: rows of attributes, a list of links, and a list of labels."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from dcpfast.arrays import check_finite
from dcpfast.io.dataset import Dataset, class_numbers
from dcpfast.io.nodes import find_rows
from dcpfast.io.numbers import content_lines, is_row, read_numbers
from dcpfast.metrics import UNLABELLED

_TOO_MANY_FOR_CHANCE = 10  # values in a column that count up by one


def read_attributes(path: Path) -> Dataset:
    values, heading = read_numbers(path)
    if values.size == 0:
        raise ValueError(f"{path} is empty")
    if not heading and values.shape[1] > 2 and _counts_up(values[0]):
        raise ValueError(
            f"{path}: the first row, which counts up, looks like column numbers. Delete it or, if "
            "it is data, put a line of column names above it."
        )
    check_finite(values, str(path))
    if values.shape[1] > 1 and _numbers_rows(np.sort(values[:, 0])):
        ids = values[:, 0].astype(np.int64)
        return Dataset(path.stem, _without_row_numbers(values, path), ids=ids)
    return Dataset(path.stem, values)


def _numbers_rows(column: np.ndarray) -> bool:
    return len(column) >= _TOO_MANY_FOR_CHANCE and _counts_up(column)


def _counts_up(values: np.ndarray) -> bool:
    return bool(values[0] in (0, 1) and (np.diff(values) == 1).all())


def _without_row_numbers(values: np.ndarray, path: Path) -> np.ndarray:
    warnings.warn(f"{path}: took the first column as row numbers, not as data.", stacklevel=1)
    return values[:, 1:]


def with_lists(data: Dataset, links_path: Path | None, labels_path: Path | None) -> Dataset:
    """Put the links and labels of these files in place of any that `data` has."""
    n_nodes = data.attributes.shape[0]
    named: dict[Path, np.ndarray] = {}  # the node numbers in each file
    if links_path:
        named[links_path], weights = _read_links(links_path)
    if labels_path:
        labelled, classes = _read_labels(labels_path, n_nodes)
        if labelled is not None:
            named[labels_path] = labelled
    rows, first = find_rows(named, data.ids, n_nodes)

    if links_path:
        links = sp.coo_array((weights, tuple(rows[links_path].T)), shape=(n_nodes, n_nodes))
        data = replace(data, links=links)
    if labels_path:
        labels = np.full(n_nodes, UNLABELLED)
        labels[slice(None) if labelled is None else rows[labels_path]] = classes
        data = replace(data, labels=labels)
    if first and data.ids is None:
        data = replace(data, ids=np.arange(first, first + n_nodes))
    return data


def _read_links(path: Path) -> tuple[np.ndarray, np.ndarray]:
    """Return the (E, 2) ends and the weights."""
    numbers = read_numbers(path)
    values = numbers.values
    if values.size == 0:
        return np.empty((0, 2)), np.empty(0)
    if values.shape[1] in (3, 4) and _numbers_rows(values[:, 0]):
        third = values[:, 2]
        if values.shape[1] == 4 or len(numbers.names) == 2:
            values = _without_row_numbers(values, path)
        elif (
            "weight" not in numbers.names and np.ptp(third) > 0 and (third == np.trunc(third)).all()
        ):
            raise ValueError(
                f"{path}: the first column counts up by one, so it could number the lines. If it "
                "does, delete it. If it holds nodes, swap any two lines."
            )
    if values.shape[1] not in (2, 3):
        raise ValueError(
            f"{path} must list a link on each line, as two node numbers and optionally a weight; "
            f"its lines hold {values.shape[1]} values"
        )
    if values.shape[1] == 2:
        return values, np.ones(len(values))
    values = _named_last(values, numbers.names, {"weight"})
    weights = values[:, 2]
    for at in np.flatnonzero(~(np.isfinite(weights) & (weights >= 0)))[:1]:
        raise ValueError(
            f"{path}: the link {values[at, 0]:.15g} {values[at, 1]:.15g} has the weight "
            f"{weights[at]}; weights must be finite, and 0 or more"
        )
    return values[:, :2], weights


def _named_last(values: np.ndarray, names: list[str], wanted: set[str]) -> np.ndarray:
    """Move the column that has a wanted name to the end."""
    if len(names) != values.shape[1]:
        return values
    return values[:, sorted(range(len(names)), key=lambda column: names[column] in wanted)]


def _read_labels(path: Path, n_nodes: int) -> tuple[np.ndarray | None, np.ndarray]:
    """Return the nodes that the file names, if it does, and their classes."""
    lines = list(content_lines(path))
    if 2 * sum(map(is_row, lines)) < len(lines):
        labels = _class_names(path, [line.text for line in lines], n_nodes)
    else:
        numbers = read_numbers(path)
        values = _named_last(numbers.values, numbers.names, {"label", "class"})
        if values.shape[1] == 2:
            nodes, counts = np.unique(values[:, 0], return_counts=True)
            for node in nodes[counts > 1][:1]:
                raise ValueError(f"{path} lists node {node:.15g} more than once")
            return values[:, 0], class_numbers(values[:, 1], str(path))
        if min(values.shape) > 1:
            raise ValueError(
                f"{path} must hold a label, or a node number and a label, on each line; its lines "
                f"hold {values.shape[1]} values"
            )
        labels = values.ravel()
    if len(labels) != n_nodes:
        raise ValueError(
            f"{path} holds {len(labels)} labels, but there are {n_nodes} nodes. Write -1 for a "
            "node that has none."
        )
    return None, class_numbers(labels, str(path))


def _class_names(path: Path, names: list[str], n_nodes: int) -> np.ndarray:
    if len(set(names)) == len(names):
        raise ValueError(
            f"{path}: no two lines agree. Class names must stand alone on their lines."
        )
    heading, rest = names[:-n_nodes], names[-n_nodes:]
    return np.array(rest if set(heading).isdisjoint(rest) else names)
