"""Helpers for arrays that give each node a group, from 0."""

import numpy as np
import scipy.sparse as sp


def members_of(groups: np.ndarray, n_groups: int) -> list[np.ndarray]:
    """Each group's nodes, in the input's order."""
    return np.split(by_group(groups), np.cumsum(np.bincount(groups, minlength=n_groups))[:-1])


def by_group(groups: np.ndarray) -> np.ndarray:
    """The nodes in the order of their groups. numpy sorts narrow integers in linear time."""
    return np.argsort(groups.astype(np.min_scalar_type(groups.max(initial=0))), kind="stable")


def indicator(groups: np.ndarray, n_groups: int) -> sp.csc_array:
    """(n_groups, n), with a 1 where an item is in a group."""
    n = len(groups)
    return sp.csc_array((np.ones(n), groups, np.arange(n + 1)), shape=(n_groups, n))


def largest(amounts: np.ndarray, limit: int) -> list[int]:
    """Index up to `limit` of the positive amounts, the largest first and ties in their order."""
    positive = np.flatnonzero(amounts > 0)
    if len(positive) > limit:
        positive = positive[amounts[positive] >= np.partition(amounts[positive], -limit)[-limit]]
    return positive[np.argsort(-amounts[positive], kind="stable")[:limit]].tolist()


def pooled(groups: np.ndarray, limit: int) -> tuple[list[int], np.ndarray]:
    """Return the largest groups, and each node's rank among them. The rest share the next rank."""
    sizes = np.bincount(groups)
    shown = largest(sizes, limit)
    return shown, ranks_among(shown, len(sizes))[groups]


def ranks_among(shown: list[int], n_groups: int) -> np.ndarray:
    """Each group's place in `shown`. All others share the place after its end."""
    ranks = np.full(n_groups, len(shown))
    ranks[shown] = np.arange(len(shown))
    return ranks
