"""The kernels for groups of pieces, on arrays of the host."""

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.core.sparse import Csr
from dcpfast.ops._native import launch


def group_weights(links: sp.csr_array, of_rows: np.ndarray, of_columns: np.ndarray) -> np.ndarray:
    """Add up the entries by the groups of their rows and of their columns, which count from 0."""
    if min(of_rows.min(), of_columns.min()) < 0 or (len(of_rows), len(of_columns)) != links.shape:
        raise ValueError("each row and each column needs a group")
    table = np.empty((of_rows.max() + 1, of_columns.max() + 1))
    groups = _tensor(of_rows, "i4"), _tensor(of_columns, "i4")
    launch("group_weights", _csr(links), *groups, torch.from_numpy(table))
    return table


def best_groups(
    links: sp.csr_array, groups: np.ndarray, volumes: np.ndarray, resolution: float
) -> np.ndarray:
    """Return the group, its own or a linked one, in which each node adds most to the modularity."""
    if not 0 <= groups.min() <= groups.max() < len(groups) == links.shape[1]:
        raise ValueError("each node needs a group, and there can be no more groups than nodes")
    best, chance = np.empty(len(groups), np.int32), resolution / (volumes.sum() or 1)
    inputs = _csr(links), _tensor(groups, "i4"), _tensor(volumes, "f8"), chance
    launch("best_groups", *inputs, torch.from_numpy(best))
    return best


def linkage(
    links: np.ndarray, sums: np.ndarray, count: int, power: float, free_links: float
) -> np.ndarray:
    """Return the first `count` merges that `Dendrogram.over` describes. It overwrites its input."""
    merges = np.empty((min(count, len(links) - 1), 2), np.int32)
    if len(merges):
        matrices = _tensor(links, "f8"), _tensor(sums, "f8")
        launch("linkage", *matrices, power, free_links, torch.from_numpy(merges))
    return merges


def _csr(links: sp.csr_array) -> Csr:
    return Csr(*map(_tensor, (links.indptr, links.indices, links.data), ("i8", "i4", "f8")))


def _tensor(array: np.ndarray, dtype: str) -> Tensor:
    return torch.from_numpy(np.ascontiguousarray(array, dtype))
