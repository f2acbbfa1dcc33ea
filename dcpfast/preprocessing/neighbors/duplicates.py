"""Identical rows. A search would compare them all, and make hubs of the same few."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from dcpfast.core.graph import Attributes


def search_with_duplicates(
    search: Callable[[Attributes, int], np.ndarray], x: Attributes, k: int
) -> np.ndarray:
    """More than k identical rows form a ring, and the search sees only k + 1 of them."""
    numbers: dict[bytes, int] = {}
    groups = np.array([numbers.setdefault(key, len(numbers)) for key in _keys(x)])
    numbers.clear()
    order, counts = np.argsort(groups, kind="stable"), np.bincount(groups)
    sizes, starts = counts[groups], (np.cumsum(counts) - counts)[groups]
    places = np.argsort(order) - starts

    seen, found = np.flatnonzero(places <= k), np.empty((len(groups), k), np.int64)
    found[seen] = seen[search(x if len(seen) == len(groups) else x[seen], k)]
    crowded = np.flatnonzero(sizes > k)[:, None]
    ring = (places[crowded] + np.arange(1, k + 1)) % sizes[crowded]
    found[crowded[:, 0]] = order[starts[crowded] + ring]
    return found


def _keys(x: Attributes) -> Iterable[bytes]:
    if isinstance(x, np.ndarray):
        return (row.tobytes() for row in x)
    rows = x.sorted_indices()
    return (
        rows.indices[start:end].tobytes() + rows.data[start:end].tobytes()
        for start, end in pairwise(rows.indptr)
    )
