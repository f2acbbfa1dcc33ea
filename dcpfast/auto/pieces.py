"""A summary of the embedded graph: a few hundred small pieces, and the links between them.

Clusters are unions of pieces, so restarts and counts cost the same for any number of nodes.
"""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.auto.rows import nearest, unit
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.devices import blocks, to_device, to_host
from dcpfast.core.metrics import adjusted_rand_index, contingency
from dcpfast.ops._groups import group_weights

# Sums are taken of whole numbers, which come out the same in any order, on any device or ranks.
_LINK_UNITS, _CODE_UNITS = 2**20, 2**28


class Pieces(NamedTuple):
    """Every rank has the same, on the host. `clusters` below have a number for each piece."""

    of_nodes: np.ndarray  # (N,) each node's piece
    sizes: np.ndarray  # (P,) nodes
    means: Tensor  # (P, d) of the embedding
    directions: np.ndarray  # (P, d): the means of its unit rows
    scatter: Tensor  # (d, d): the covariance within the pieces
    links: sp.csr_array  # (P, P) weights, where the mean link has 1. Each link counts once
    counts: sp.csr_array  # likewise, with every weight taken as 1

    @staticmethod
    def around(centers: np.ndarray, z: Tensor, links: Adjacency) -> "Pieces":
        """Each node belongs to the center that is nearest in the embedding."""
        comm, count, width = links.comm, len(centers), z.shape[1]
        every = comm.all_gather(nearest(z, to_device(centers, z.device)))
        pieces = to_device(every, z.device).to(torch.int16 if count < 2**15 else torch.int32)
        own = pieces[links.own_rows()].long()

        sums = own.new_zeros(count, 2 * width)
        moments = z.new_zeros(width, width, dtype=torch.float64)
        for run in blocks(z):
            both = torch.cat([z[run], unit(z[run])], dim=1)
            sums.index_add_(0, own[run], both.mul_(_CODE_UNITS).long())
            moments += z[run].double().T @ z[run].double()
        between = own.new_zeros(2, count * count)
        for rows, _, block in links.blocks(least=4 * count * count):
            places = block.by_entry(own[rows] * count).add_(block.by_column(pieces))
            between[0].index_add_(0, places, (block.weights * _LINK_UNITS).long())
            between[1] += places.bincount(minlength=count * count) * _LINK_UNITS

        sizes = np.bincount(every, minlength=count)
        averages = comm.all_reduce(to_host(sums)) / (_CODE_UNITS * sizes.clip(min=1)[:, None])
        means, directions = np.hsplit(averages, 2)
        scatter = (comm.all_reduce(to_host(moments)) - means.T * sizes @ means) / len(every)
        weights = np.triu(comm.all_reduce(to_host(between)).reshape(2, count, count) / _LINK_UNITS)
        weights[:, range(count), range(count)] /= 2
        shape = torch.tensor(means).float(), directions, torch.tensor(scatter)
        return Pieces(every, sizes, *shape, *map(sp.csr_array, weights))

    def sample(self, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """Draw about so many nodes, and more of small pieces. Also return what each stands for."""
        shares = np.maximum(1 / len(self.of_nodes), 1 / (4 * len(self.sizes) * self.sizes.clip(1)))
        chances = (count * shares).clip(max=1)[self.of_nodes]
        nodes = np.flatnonzero(rng.random(len(chances)) < chances)
        return nodes, 1 / chances[nodes]

    def weighted_points(self) -> tuple[Tensor, Tensor]:
        """The directions and the sizes, for k-means."""
        return torch.tensor(self.directions).float(), torch.tensor(self.sizes).float()

    def resampled_sizes(self, count: int, rng: np.random.Generator) -> Tensor:
        """Draw (count, P) sizes by the Bayesian bootstrap, in which no rare piece goes missing."""
        return torch.tensor(rng.gamma(self.sizes, size=(count, len(self.sizes)))).float()

    def links_between(self, clusters: np.ndarray) -> np.ndarray:
        """Return a symmetric matrix, whose rows add up to the clusters' volumes."""
        weights = group_weights(self.links, clusters, clusters)
        return weights + weights.T

    def direction_sums(self, clusters: np.ndarray) -> np.ndarray:
        """Add up each cluster's unit rows."""
        members = np.zeros((clusters.max() + 1, len(clusters)))
        members[clusters, np.arange(len(clusters))] = self.sizes
        return members @ self.directions

    def filled(self, clusters: np.ndarray) -> int:
        return int(np.count_nonzero(np.bincount(clusters, self.sizes)))

    def entropy(self, clusters: np.ndarray) -> float:
        """Of the clusters' sizes. It is highest if they are equal."""
        shares = np.bincount(clusters, self.sizes) / self.sizes.sum()
        return float(-shares @ np.log(shares.clip(min=1e-300)))

    def cut_and_modularity(self, clusters: np.ndarray) -> tuple[float, float]:
        """The cut is the weight of the links between clusters."""
        links = self.links_between(clusters)
        shares = links / (links.sum() or 1)
        modularity = shares.trace() - np.square(shares.sum(axis=1)).sum()
        return float(links.sum() - links.trace()) / 2, float(modularity)

    def silhouette(self, clusters: np.ndarray) -> float:
        """By cosines, which add up over a cluster to the product with its sum."""
        sizes = np.bincount(clusters, self.sizes)
        if np.count_nonzero(sizes) < 2:
            return 0.0
        sums = self.direction_sums(clusters)
        distances = (sizes - self.directions @ sums.T).clip(min=0)
        own, peers = (np.arange(len(clusters)), clusters), sizes[clusters] - 1
        inside = distances[own] / peers.clip(min=1)
        distances = np.where(sizes > 0, distances / sizes.clip(min=1), np.inf)
        distances[own] = np.inf
        outside = np.where(peers >= 0, distances.min(axis=1), 0)
        widths = (outside - inside) / np.maximum(inside, outside).clip(min=1e-300)
        return float(np.average(widths * (peers > 0), weights=self.sizes))

    def rand_index(self, first: np.ndarray, second: np.ndarray) -> float:
        """The adjusted Rand index of the nodes."""
        return adjusted_rand_index(contingency(first, second, self.sizes))
