"""Makes a warm start for the other methods from a fit of the default."""

from typing import NamedTuple

import numpy as np
import torch

from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import to_device, to_host
from dcpfast.core.metrics import accuracy
from dcpfast.methods.warm_start import WarmStart

_HELD = 0.99  # the share of the nodes that averaging must leave in their cluster
_MOST_MOVED = 0.1


class Start(NamedTuple):
    clusters: np.ndarray  # of all ranks' nodes
    stability: float

    def on(self, rows: slice, device: torch.device, count: int) -> WarmStart:
        targets = self.clusters[rows, None] == np.arange(count)
        return WarmStart(to_device(targets.astype(np.float32), device))

    def doubts(self, clusters: np.ndarray, comm: Communicator) -> list[str]:
        """About a method that has ended with `clusters`, which may have other numbers."""
        if (share := 1 - accuracy(self.clusters, comm.all_gather(clusters))) <= _MOST_MOVED:
            return []
        return [
            f"{share:.0%} of the nodes have left the clusters that they started in. This method, "
            "or its epochs and rates, may not suit the data: compare the result with that of "
            "GraphClustering (--method auto)."
        ]


def loop_weight(links: Adjacency, clusters: np.ndarray) -> float:
    """The weight of a self-loop with which nearly every node's average is mostly its own cluster's.

    With the papers' weight of 1, a node that has many links to other clusters vanishes among its
    neighbors. No graph encoder can then give it the cluster that it starts in. The weight is at
    least the mean link's, so the unit of the links does not matter.
    """
    if not (entries := links.n_entries()):
        return 1.0
    every = to_device(clusters, links.device)
    own, excess = every[links.own_rows()], links.weights.new_empty(links.n_rows)
    for rows, _, block in links.blocks():
        is_inside = block.by_entry(own[rows]) == block.by_column(every)
        excess[rows] = block.row_sums(torch.where(is_inside, -block.weights, block.weights))
    needed = np.quantile(to_host(links.comm.all_gather(excess)), _HELD)
    return max(float(needed), links.total(links.weights) / entries)
