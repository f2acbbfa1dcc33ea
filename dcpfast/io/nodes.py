"""Finds the rows of attributes that the node numbers in a list of links or labels stand for."""

import warnings
from pathlib import Path

import numpy as np

ByFile = dict[Path, np.ndarray]


def find_rows(named: ByFile, ids: np.ndarray | None, n_nodes: int) -> tuple[ByFile, int]:
    """Return each file's rows, and the number that the files give to the first row.

    Where the nodes' ids are numbers, the files are taken to use them. If not, they count rows.
    """
    numbers = np.concatenate([np.empty(0), *(nodes.ravel() for nodes in named.values())])
    if ids is not None and np.char.isdecimal(ids.astype(str)).all():
        known, first_rows = np.unique(ids.astype(np.float64), return_index=True)
        strangers = np.setdiff1d(numbers, known)
        if len(known) == n_nodes and not strangers.size:
            return {path: first_rows[known.searchsorted(n)] for path, n in named.items()}, 0
        if numbers.size:
            cause = f"No node has the id {strangers[0]:.15g}" if strangers.size else "Ids repeat"
            warnings.warn(f"{cause}, so the listed nodes are taken as row numbers.", stacklevel=1)
    first = _first_number(named, numbers, n_nodes)
    return {path: nodes.astype(np.int64) - first for path, nodes in named.items()}, first


def _first_number(named: ByFile, numbers: np.ndarray, n_nodes: int) -> int:
    """Find out whether the files count nodes from 0 or from 1, and check every number."""
    has_zero = bool((numbers == 0).any())
    first = int(not has_zero and (numbers == n_nodes).any())
    for path, nodes in named.items():
        valid = (nodes >= first) & (nodes < first + n_nodes) & (nodes == np.trunc(nodes))
        for node in nodes[~valid][:1]:
            raise ValueError(
                f"{path} names node {node:.15g}, which is out of range: the {n_nodes} rows of "
                f"attributes are nodes {first} to {first + n_nodes - 1}"
            )
    if numbers.size and not has_zero and not first:
        warnings.warn(
            f"Neither node 0 nor node {n_nodes} is listed, so nodes are counted from 0. To count "
            f"from 1, add the link '{n_nodes} {n_nodes}'.",
            stacklevel=1,
        )
    return first
