"""Hierarchies of the pieces by their links, which follow clusters of any shape and size."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.auto.pieces import Pieces
from dcpfast.auto.settings import Settings
from dcpfast.core.csr import reweighted
from dcpfast.ops._groups import best_groups, linkage

_ROUNDS, _MOVING = 12, 0.6  # if all pieces moved in a round, pairs of them would swap for ever


class Dendrogram(NamedTuple):
    """Model files hold these fields."""

    leaves: np.ndarray  # (P,): each piece's group, of G
    merges: np.ndarray  # (up to G - 1, 2): a group, and the one that it takes in

    @staticmethod
    def of_resample(
        pieces: Pieces, resolution: float, rng: np.random.Generator, settings: Settings
    ) -> "Dendrogram":
        """Find small communities in a bootstrap of the links, and join them by average linkage."""
        links = reweighted(pieces.links, rng.gamma(pieces.links.data))
        leaves = _communities(links, resolution, rng)
        return Dendrogram.over(leaves, pieces._replace(links=links), 1, 1, settings)

    @staticmethod
    def over(
        leaves: np.ndarray, pieces: Pieces, fewest: int, power: float, settings: Settings
    ) -> "Dendrogram":
        """Keep joining the two groups whose links are densest, for their volumes to this power.

        Alike groups get a fraction of a link for free, so that they join first where links end.
        """
        links, sums = pieces.links_between(leaves), pieces.direction_sums(leaves)
        count = max(len(links) - fewest, 0)
        return Dendrogram(leaves, linkage(links, sums, count, power, settings.free_links))

    @property
    def n_leaves(self) -> int:
        return int(self.leaves.max()) + 1

    def gaps(self, pieces: Pieces, free_links: float) -> np.ndarray:
        """For 0, 1, 2, ... clusters: how much sparser the links are between them than within any.

        It is 1 less the ratio of the two densities, or 0. Only the pieces' `links` count.
        """
        links = pieces.links_between(self.leaves)
        volumes, densities = links.sum(axis=1) + 1e-9, np.empty(len(self.merges))
        for step, (kept, gone) in enumerate(self.merges.tolist()):
            densities[step] = (links[kept, gone] + free_links) / (volumes[kept] * volumes[gone])
            volumes[kept] += volumes[gone]
            links[kept] = links[:, kept] = links[kept] + links[gone]
        within = np.minimum.accumulate(np.r_[1 / volumes.max(), densities])[:-1]
        return np.r_[0, 0, 1 - np.maximum.accumulate(densities[::-1]) / within[::-1]].clip(min=0)

    def cut(self, n_clusters: int) -> np.ndarray:
        """Return each piece's cluster. There are no more clusters than leaves."""
        groups = list(range(self.n_leaves))
        for kept, gone in self.merges[: max(self.n_leaves - n_clusters, 0)][::-1].tolist():
            groups[gone] = groups[kept]
        return np.unique(groups, return_inverse=True)[1][self.leaves]


def _communities(links: sp.csr_array, resolution: float, rng: np.random.Generator) -> np.ndarray:
    """Let pieces move to the linked group that raises the modularity most, from one group each."""
    groups, links = np.arange(links.shape[0]), links + links.T
    volumes = links.sum(axis=1)
    for _ in range(_ROUNDS):
        best = best_groups(links, groups, volumes, resolution)
        groups = np.where(rng.random(len(groups)) < _MOVING, best, groups)
    return np.unique(groups, return_inverse=True)[1]
