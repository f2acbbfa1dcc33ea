"""Turns attributes and links into the unit rows and the graph that the embedding starts from."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.auto.reduction import NystroemPCA, Reduction
from dcpfast.auto.rows import PCA, unit
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import to_host
from dcpfast.core.graph import Attributes
from dcpfast.preprocessing.neighbors import nearest_neighbors

_SEARCHED_WIDTH = 32  # in more components, noise picks the neighbors


class Features(NamedTuple):
    """The fitted steps from attributes to rows."""

    reduction: Reduction
    lift: NystroemPCA | None
    leading: PCA
    knn: int
    metric: str

    @staticmethod
    def fit(
        x: Attributes,
        knn: int,
        metric: str,
        rng: np.random.Generator,
        device: torch.device,
        comm: Communicator,
    ) -> tuple["Features", Tensor]:
        """Also return the reduced rows of x, on the device."""
        reduction = Reduction.of(x, rng, device, comm=comm)
        rows = reduction.apply(x, device)
        if metric == "auto":
            metric = "cosine" if reduction.origin is None else "euclidean"
        leading = PCA.of(rows, _SEARCHED_WIDTH, comm)
        return Features(
            reduction, NystroemPCA.if_needed(rows, rng, comm), leading, knn, metric
        ), rows

    def directions(self, rows: Tensor) -> Tensor:
        return unit(self.lift.apply(rows) if self.lift else rows)

    def neighbors(self, rows: Tensor, comm: Communicator = SINGLE_PROCESS) -> sp.csr_array:
        points = to_host(self.leading.apply(rows))
        return nearest_neighbors(points, self.knn, self.metric, comm, rows.device)

    def graph(
        self,
        rows: Tensor,
        links: Adjacency | None,
        share: float,
        comm: Communicator = SINGLE_PROCESS,
    ) -> Adjacency:
        """Mix the links, which get this share of the weight, with nearest neighbors."""
        if links is not None and share == 1:
            return with_unit_weights(links, comm)
        neighbors, device = self.neighbors(rows, comm), rows.device
        if links is None or not (entries := comm.all_reduce(links.nnz)) or not share:
            return Adjacency.of(neighbors, device)
        mixed = with_unit_weights(links, comm).to_scipy() * (share / entries)
        mixed += neighbors * ((1 - share) / comm.all_reduce(neighbors.nnz))
        return with_unit_weights(Adjacency.of(mixed, device), comm)


def with_unit_weights(links: Adjacency, comm: Communicator = SINGLE_PROCESS) -> Adjacency:
    """Scale the weights to a mean of 1, which is that of the self-loop that each node gets."""
    if links.is_unweighted(comm):
        return links
    weights = links.weights / links.heaviest(comm)
    weights /= comm.all_reduce(float(weights.sum())) / comm.all_reduce(links.nnz)
    return links.reweighted(weights)
