"""What an explanation is made from."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.estimators.base import Estimator
from dcpfast.estimators.inspection import typicality
from dcpfast.explanation.node_map import NodeMap
from dcpfast.preprocessing.columns.base import Readable
from dcpfast.preprocessing.columns.compared import Compared
from dcpfast.preprocessing.study import Study

_SNIPPET, _SAMPLE = 160, 200  # characters; texts that show which column has the longest


def noun_for(are_cells: bool, links_from: str) -> str:
    """What people call one of the nodes."""
    if are_cells or links_from == "spatial":
        return "cell"
    return "node" if links_from == "given" else "row"


@dataclass(frozen=True)
class Outcome:
    """What a model says of each node."""

    clusters: np.ndarray  # (N,) from 0
    confidence: np.ndarray  # (N,)
    typicality: np.ndarray  # (N,) as `score_samples` gives it
    embedding: np.ndarray  # (N, d)
    levels: dict[int, np.ndarray]  # clusters by their count, coarse to fine; empty without levels

    @staticmethod
    def of(model: Estimator, scores: np.ndarray | None = None) -> "Outcome":
        """`scores` are the typicality that a `Coverage` gives."""
        scores = typicality(model) if scores is None else scores
        own = model.labels_, model.confidence_, scores, model.embedding_
        return Outcome(*own, levels=getattr(model, "levels_", {}))

    @cached_property
    def map(self) -> NodeMap:
        return NodeMap(self.embedding, self.clusters)


class Trained(NamedTuple):
    """The clusters of the fitted nodes."""

    sizes: np.ndarray
    names: Sequence[str]
    is_new: np.ndarray  # (N,) a list of links also names fitted nodes
    knows_attributes: bool  # or else only the embedding tells which new nodes are unusual


@dataclass(frozen=True)
class Findings(Outcome):
    name: str
    summary: dict[str, Any]  # as in run.json
    ids: np.ndarray  # (N,) numbers or text
    links: sp.csr_array  # (N, N), symmetric
    attributes: list[Readable]  # none for links alone
    titles: np.ndarray | None = None  # (N,) names to show beside the ids
    labels: np.ndarray | None = None  # (N,) classes from 0, or UNLABELLED
    class_names: list[str] | None = None
    study: Study = field(default_factory=Study)
    compared: Sequence[Compared] = ()
    are_cells: bool = False
    trained: Trained | None = None  # if these nodes are new to the model

    @property
    def noun(self) -> str:
        return noun_for(self.are_cells, self.summary["links_from"])

    @property
    def is_network(self) -> bool:
        """Whether the links are the user's own. Those of cells only join neighbors."""
        return self.noun == "node" and self.links.nnz > 0

    @cached_property
    def are_counted(self) -> bool:
        """Whether they are rows that have no ids."""
        return self.noun == "row" and np.array_equal(self.ids, np.arange(len(self.ids)))

    @property
    def has_texts(self) -> bool:
        return self._texts is not None

    def title(self, node: int) -> str:
        """The node's display name, or "" if it has none beyond its id."""
        title = None if self.titles is None else self.titles[node]
        is_given = isinstance(title, str) and title != str(self.ids[node])
        return " ".join(str(title).split()) if is_given else ""

    def label(self, node: int) -> str:
        return self.title(node) or "row " * self.are_counted + str(self.ids[node])

    def snippet(self, node: int, limit: int = _SNIPPET) -> str:
        """The start of the node's text, or "" if it has none."""
        if self._texts is None or not isinstance(text := self._texts[node], str):
            return ""
        start = " ".join(text[: 4 * limit].split())
        return start if len(start) <= limit else f"{start[:limit].rsplit(' ', 1)[0]}…"

    @cached_property
    def _texts(self) -> np.ndarray | None:
        def length(texts: np.ndarray) -> int:
            return sum(len(str(text)) for text in texts[:: 1 + len(texts) // _SAMPLE])

        columns = (block.texts for block in self.attributes if block.texts is not None)
        return max(columns, key=length, default=None)
