"""Turns attributes and links into the unit rows and the graph that the embedding starts from."""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dcpfast.auto.reduction import NystroemPCA, Reduced, Reduction
from dcpfast.auto.rows import unit
from dcpfast.auto.settings import Settings
from dcpfast.auto.weights import by_nearness, with_unit_weights
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import to_host
from dcpfast.core.graph import Attributes
from dcpfast.core.sampling import gather_sample
from dcpfast.preprocessing.neighbors import neighbors_of_rows
from dcpfast.preprocessing.pca import PCA


class Features(NamedTuple):
    """The fitted steps from attributes to rows. Model files hold these fields."""

    reduction: Reduction
    lift: NystroemPCA | None
    leading: PCA
    knn: int
    metric: str
    falloff: float  # of a neighbor's weight with its distance. A model of format 1 has 0
    domains: PCA | None = None  # in a tissue: the directions in which neighbors agree

    @staticmethod
    def fit(
        x: Attributes,
        rng: np.random.Generator,
        device: torch.device,
        settings: Settings,
        comm: Communicator,
    ) -> tuple["Features", Reduced]:
        """Also return x reduced, on the device."""
        most, metric = settings.fitted_rows, settings.knn_metric
        reduction = Reduction.of(gather_sample(x, most, rng, comm), rng, device, settings)
        rows, _ = reduced = (reduction := comm.broadcast(reduction)).apply(x, device)
        if metric == "auto":
            metric = "cosine" if reduction.origin is None else "euclidean"
        some = gather_sample(rows, most, rng, comm)
        leading = PCA.of(some, settings.searched_width, SINGLE_PROCESS)
        lift = NystroemPCA.if_needed(some, rng, settings)
        lift, leading = comm.broadcast((lift, leading))
        neighbors = settings.knn, metric, settings.falloff
        return Features(reduction, lift, leading, *neighbors), reduced

    def directions(self, rows: Tensor) -> Tensor:
        h = unit(self.lift.apply(rows) if self.lift else rows)
        return unit(self.domains.apply(h)) if self.domains else h

    def neighbors(self, rows: Tensor, comm: Communicator, settings: Settings) -> Adjacency:
        points = self.leading.apply(rows)
        found = neighbors_of_rows(to_host(points), self.knn, self.metric, comm, rows.device)
        links = Adjacency.of(found, comm, rows.device)
        if not self.falloff:
            return links
        points = unit(points) if self.metric == "cosine" else points
        return by_nearness(links, points, self.falloff, settings.scale_rank)


def mixed_links(links: Adjacency | None, neighbors: Adjacency | None, share: float) -> Adjacency:
    """The links get this share of the weight, and the nearest neighbors the rest."""
    if neighbors is None:
        assert links is not None
        return links
    if links is None or not (entries := links.n_entries()) or not share:
        return neighbors
    mixed = links.to_scipy() * (share / entries)
    mixed += neighbors.to_scipy() * ((1 - share) / neighbors.n_entries())
    return with_unit_weights(Adjacency.of(mixed, links.comm, links.device))
