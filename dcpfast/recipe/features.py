"""Turns attributes and links into the unit rows and the graph that the embedding starts from."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.adjacency import Adjacency
from dcpfast.devices import to_host
from dcpfast.graph import Attributes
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
        x: Attributes,
        knn: int,
        metric: str,
        rng: np.random.Generator,
        device: torch.device,
        team: Team,
    ) -> tuple["Features", Tensor]:
        """Also return the reduced rows of x, on the device."""
        reduction = Reduction.of(x, rng, device, team=team)
        rows = reduction.apply(x, device)
        if metric == "auto":
            metric = "cosine" if reduction.origin is None else "euclidean"
        leading = Principal.of(rows, _SEARCHED_WIDTH, team)
        return Features(reduction, Lift.if_needed(rows, rng, team), leading, knn, metric), rows

    def directions(self, rows: Tensor) -> Tensor:
        return unit(self.lift.apply(rows) if self.lift else rows)

    def neighbors(self, rows: Tensor, team: Team = ALONE) -> sp.csr_array:
        points = to_host(self.leading.apply(rows))
        return nearest_neighbors(points, self.knn, self.metric, team, rows.device)

    def graph(
        self, rows: Tensor, links: Adjacency | None, share: float, team: Team = ALONE
    ) -> Adjacency:
        """Mix the links, which get this share of the weight, with nearest neighbors."""
        if links is not None and share == 1:
            return with_unit_weights(links, team)
        neighbors, device = self.neighbors(rows, team), rows.device
        if links is None or not (entries := team.sum(links.nnz)) or not share:
            return Adjacency.of(neighbors, device)
        mixed = with_unit_weights(links, team).to_scipy() * (share / entries)
        mixed += neighbors * ((1 - share) / team.sum(neighbors.nnz))
        return with_unit_weights(Adjacency.of(mixed, device), team)


def with_unit_weights(links: Adjacency, team: Team = ALONE) -> Adjacency:
    """Scale the weights to a mean of 1, which is that of the self-loop that each node gets."""
    if links.is_unweighted(team):
        return links
    weights = links.weights / links.heaviest(team)
    weights /= team.sum(float(weights.sum())) / team.sum(links.nnz)
    return links.reweighted(weights)
