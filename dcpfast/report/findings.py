"""What a report is made from."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.preprocessing.columns.base import Readable


@dataclass(frozen=True)
class Findings:
    name: str
    summary: dict[str, Any]  # as in run.json
    ids: np.ndarray  # (N,) numbers or text
    titles: np.ndarray | None  # (N,) names to show beside the ids
    clusters: np.ndarray  # (N,) from 0, below summary["n_clusters"]
    levels: dict[int, np.ndarray]  # clusters by their count, coarse to fine; empty without levels
    confidence: np.ndarray  # (N,)
    embedding: np.ndarray  # (N, d)
    links: sp.csr_array  # (N, N), symmetric
    attributes: Readable | None  # None for links alone
    labels: np.ndarray | None  # (N,) classes from 0, or UNLABELLED
    class_names: list[str] | None

    @cached_property
    def sizes(self) -> np.ndarray:
        return np.bincount(self.clusters, minlength=self.summary["n_clusters"])

    @cached_property
    def members(self) -> list[np.ndarray]:
        """Each cluster's nodes, in the input's order."""
        return np.split(np.argsort(self.clusters, kind="stable"), np.cumsum(self.sizes)[:-1])

    def title(self, node: int) -> str:
        """The node's display name, or "" if it has none beyond its id."""
        title = None if self.titles is None else self.titles[node]
        is_given = isinstance(title, str) and title != str(self.ids[node])
        return str(title).strip() if is_given else ""


def largest(amounts: np.ndarray, limit: int) -> list[int]:
    """Index up to `limit` of the positive amounts, the largest first and ties in their order."""
    positive = np.flatnonzero(amounts > 0)
    if len(positive) > limit:
        positive = positive[amounts[positive] >= np.partition(amounts[positive], -limit)[-limit]]
    return positive[np.argsort(-amounts[positive], kind="stable")[:limit]].tolist()
