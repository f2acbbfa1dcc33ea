"""Turns attributes and links into the unit rows and the graph that the embedding starts from."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.graph import Attributes
from dcpfast.links import reweighted
from dcpfast.neighbors import nearest_neighbors
from dcpfast.recipe.reduction import Lift, Reduction
from dcpfast.recipe.rows import Principal, unit
from dcpfast.team import ALONE, Team

_SEARCHED_WIDTH = 32  # in more components, noise picks the neighbors


class Features(NamedTuple):
    """The fitted steps from attributes to rows."""

    reduction: Reduction
    lift: Lift | None
    leading: Principal
    knn: int
    metric: str

    @staticmethod
    def fit(
        x: Attributes, knn: int, metric: str, rng: np.random.Generator, team: Team
    ) -> tuple["Features", np.ndarray]:
        """Also return the reduced rows of x."""
        reduction = Reduction.of(x, rng, team=team)
        rows = reduction.apply(x)
        if metric == "auto":
            metric = "cosine" if reduction.origin is None else "euclidean"
        leading = Principal.of(rows, _SEARCHED_WIDTH, team)
        return Features(reduction, Lift.if_needed(rows, rng, team), leading, knn, metric), rows

    def directions(self, rows: np.ndarray) -> np.ndarray:
        return unit(self.lift.apply(rows) if self.lift else rows)

    def graph(
        self, rows: np.ndarray, links: sp.csr_array | None, share: float, team: Team = ALONE
    ) -> sp.csr_array:
        """Mix the links, which get this share of the weight, with nearest neighbors."""
        if links is not None and share == 1:
            return with_unit_weights(links, team)
        neighbors = nearest_neighbors(self.leading.apply(rows), self.knn, self.metric, team)
        if links is None or not (entries := team.sum(links.nnz)) or not share:
            return neighbors
        mixed = with_unit_weights(links, team) * (share / entries)
        return with_unit_weights(mixed + neighbors * ((1 - share) / team.sum(neighbors.nnz)), team)


def with_unit_weights(links: sp.csr_array, team: Team = ALONE) -> sp.csr_array:
    """Scale the weights to a mean of 1, which is that of the self-loop that each node gets."""
    if not team.sum(np.count_nonzero(links.data != 1)):
        return links
    weights = links.data / team.max(float(links.data.max(initial=0)))
    weights /= team.sum(float(weights.sum())) / team.sum(links.nnz)
    return reweighted(links, weights)
