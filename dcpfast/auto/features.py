"""Turns attributes and links into the unit rows and the graph that the embedding starts from."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.auto.reduction import NystroemPCA, Reduction
from dcpfast.auto.rows import gather_sample, unit
from dcpfast.auto.settings import Settings
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import to_host
from dcpfast.core.graph import Attributes
from dcpfast.preprocessing.neighbors import neighbors_of_rows
from dcpfast.preprocessing.pca import PCA


class Features(NamedTuple):
    """The fitted steps from attributes to rows. Model files hold these fields."""

    reduction: Reduction
    lift: NystroemPCA | None
    leading: PCA
    knn: int
    metric: str

    @staticmethod
    def fit(
        x: Attributes,
        rng: np.random.Generator,
        device: torch.device,
        settings: Settings,
        comm: Communicator,
    ) -> tuple["Features", Tensor]:
        """Also return the reduced rows of x, on the device."""
        most, metric = settings.fitted_rows, settings.knn_metric
        reduction = Reduction.of(gather_sample(x, most, rng, comm), rng, device, settings)
        rows = (reduction := comm.broadcast(reduction)).apply(x, device)
        if metric == "auto":
            metric = "cosine" if reduction.origin is None else "euclidean"
        leading = PCA.of(rows, settings.searched_width, comm)
        lift = NystroemPCA.if_needed(gather_sample(rows, most, rng, comm), rng, settings)
        return Features(reduction, comm.broadcast(lift), leading, settings.knn, metric), rows

    def directions(self, rows: Tensor) -> Tensor:
        return unit(self.lift.apply(rows) if self.lift else rows)

    def neighbors(self, rows: Tensor, comm: Communicator) -> sp.csr_array:
        points = to_host(self.leading.apply(rows))
        return neighbors_of_rows(points, self.knn, self.metric, comm, rows.device)

    def graph(
        self, rows: Tensor, links: Adjacency | None, share: float, comm: Communicator
    ) -> Adjacency:
        """Mix the links, which get this share of the weight, with nearest neighbors."""
        if links is not None and share == 1:
            return with_unit_weights(links)
        neighbors = self.neighbors(rows, comm)
        if links is None or not (entries := links.n_entries()) or not share:
            return Adjacency.of(neighbors, comm, rows.device)
        mixed = with_unit_weights(links).to_scipy() * (share / entries)
        mixed += neighbors * ((1 - share) / comm.all_reduce(neighbors.nnz))
        return with_unit_weights(Adjacency.of(mixed, comm, rows.device))


def with_unit_weights(links: Adjacency) -> Adjacency:
    """Scale the weights to a mean of 1, which is that of the self-loop that each node gets."""
    if links.is_unweighted():
        return links
    weights = links.weights / links.heaviest()
    weights /= links.total(weights) / links.n_entries()
    return links.reweighted(weights)
