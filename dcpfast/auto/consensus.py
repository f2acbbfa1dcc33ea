"""Reads K clusters out of the embedding: many restarts, of which the likeliest vote."""

import math

import numpy as np
import scipy.sparse as sp
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dcpfast.auto.mixture import Mixture, fit_mixture
from dcpfast.auto.rows import nearest, sample, unit
from dcpfast.auto.settings import Settings
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import argmax, to_device, to_host
from dcpfast.training.kmeans import draw_seed, kmeans, kmeans_runs

_BLOCK = 2**25  # assignments that EM holds at a time, over all restarts


class Sample:
    """Some of the embedded nodes, and some of the links, so that a restart's cost is bounded.

    Every rank gathers the same.
    """

    def __init__(
        self,
        z: Tensor,
        links: Adjacency,
        n_clusters: int,
        rng: np.random.Generator,
        settings: Settings,
    ) -> None:
        comm, own = links.comm, links.own_rows()
        most = max(settings.sampled_rows, settings.rows_per_cluster * n_clusters)
        self.rows = sample(links.n_nodes, most, rng)
        self.z = comm.gather_rows(z, self.rows)
        own_nodes = torch.arange(own.start, own.stop, dtype=torch.int32, device=z.device)
        sources = links.by_entry(own_nodes)
        upper = (links.columns > sources).nonzero()[:, 0]
        drawn = sample(comm.total_rows(len(upper)), settings.sampled_links, rng)
        some = upper[comm.local_rows(drawn, len(upper))]
        ends = comm.all_gather(torch.stack([sources[some], links.columns[some]], dim=1))
        nodes, self._ends = map(to_host, ends.T.flatten().unique(return_inverse=True))
        self._linked = comm.gather_rows(z, nodes)
        self._weights = comm.all_gather(to_host(links.weights[some]))
        self._directions = unit(self._linked)

    def shares_between(self, centers: Tensor) -> np.ndarray:
        """Return the share of the links' weight between the pieces around each two centers."""
        return self._shares(nearest(self._directions, centers), len(centers))

    def are_apart(self, mixture: Mixture, share: float) -> bool:
        """Whether each of its clusters keeps more than this share of its links to itself."""
        clusters = argmax(mixture.logits(self._linked), dim=0)
        shares = self._shares(clusters, len(mixture.means))
        return bool((shares.diagonal() > share * shares.sum(axis=1)).all())

    def _shares(self, clusters: np.ndarray, k: int) -> np.ndarray:
        first, second = clusters.take(self._ends).reshape(2, -1)
        weights = np.bincount(first * k + second, self._weights, k * k).reshape(k, k)
        return (weights + weights.T) / (2 * weights.sum() or 1)


def read_out(
    z: Tensor,
    links: Adjacency,
    positions: Tensor | None,
    n_clusters: int,
    n_init: int,
    rng: np.random.Generator,
    settings: Settings,
) -> Mixture:
    """Return the mixture of the clusters on which the best of `n_init` restarts agree.

    The likeliest restart alone is often a poor one. Both EM and the vote can empty a cluster, so at
    each choice the most clusters come first.

    If the links are the nearest neighbors among some `positions`, clusters that they leave apart
    have gaps between them. That outranks the likelihood, which would rather halve a large cluster
    than part two small ones. k-means on the positions, which finds such clusters, then gives one
    more restart. Given links prove no gaps: most graphs have small components.
    """
    some, comm = Sample(z, links, n_clusters, rng, settings), links.comm
    starts = _starts(some, n_clusters, n_init, rng, settings)
    if positions is not None:
        positions = comm.gather_rows(positions, some.rows)
        starts.append(nearest(positions, kmeans(positions, n_clusters, n_init, draw_seed(rng))))
    ranked = _ranked(some, starts, n_clusters, positions is not None, settings)
    voters = ranked[: math.ceil(settings.voting * n_init)]
    voted, likeliest, first = (
        _fitted(some.z, clusters, n_clusters, 0, settings.ridge)
        for clusters in (_vote(voters, n_clusters), voters[0], starts[0])
    )
    shares = comm.broadcast(voted).logits(z).softmax(dim=0)
    refined = fit_mixture(z, shares, settings.last_em_steps - 1, settings.ridge, comm)
    choices = refined, voted, likeliest, first
    return comm.broadcast(max(choices, key=lambda fit: _filled(argmax(fit.logits(some.z), dim=0))))


def _ranked(
    some: Sample, starts: list[np.ndarray], n_clusters: int, seeks_gaps: bool, settings: Settings
) -> np.ndarray:
    """Run EM from each start, and return the clusters that each ends with, the best first."""
    n_blocks = min(len(starts), 1 + len(starts) * n_clusters * len(some.z) // _BLOCK)
    fits = [
        _fitted(some.z, block, n_clusters, settings.em_steps, settings.ridge)
        for block in np.array_split(starts, n_blocks)
    ]
    found = np.vstack([argmax(fit.logits(some.z), dim=1) for fit in fits])
    merits = np.hstack([to_host(fit.merit(some.z)) for fit in fits])
    ranking = np.lexsort((-merits, -np.array([_filled(clusters) for clusters in found])))
    if seeks_gaps:
        each = (Mixture(*parts) for fit in fits for parts in zip(*fit, strict=True))
        apart = np.array([some.are_apart(mixture, settings.apart) for mixture in each])
        ranking = ranking[apart[ranking]] if apart.any() else ranking
    return found[ranking]


def _filled(clusters: np.ndarray) -> int:
    return int(np.count_nonzero(np.bincount(clusters)))


def _starts(
    some: Sample, n_clusters: int, n_init: int, rng: np.random.Generator, settings: Settings
) -> list[np.ndarray]:
    """k-means cuts large clusters and joins small ones. So it cuts more, and the links join."""
    directions = unit(some.z)
    starts: list[np.ndarray] = []
    for place, split in enumerate(settings.splits[:n_init]):
        n_pieces = min(round(split * n_clusters), len(directions))
        n_runs = len(range(place, n_init, len(settings.splits)))
        runs = kmeans_runs(directions, n_pieces, n_runs, settings.kmeans_steps, draw_seed(rng))
        for centers in runs:
            power = settings.merge_powers[len(starts) % len(settings.merge_powers)]
            groups = _merged(some.shares_between(centers), to_host(centers), n_clusters, power)
            starts.append(groups[nearest(directions, centers)])
    return starts


def _merged(weights: np.ndarray, centers: np.ndarray, n_groups: int, power: float) -> np.ndarray:
    """Keep joining the two pieces whose links are densest, for the pieces' sizes to this power."""
    groups = np.arange(len(weights))
    # Pieces that no link joins are merged by their cosines.
    weights += (
        1e-9 * (2 + centers @ centers.T) * np.outer(*[weights.sum(axis=1) + 1e-9] * 2) ** power
    )
    volumes, alive = weights.sum(axis=1), np.ones(len(weights), bool)
    density = weights / np.outer(volumes, volumes) ** power
    np.fill_diagonal(density, -1)
    for _ in range(len(weights) - n_groups):
        kept, gone = np.unravel_index(density.argmax(), density.shape)
        groups[groups == gone], alive[gone] = kept, False
        volumes[kept] += volumes[gone]
        weights[kept] = weights[:, kept] = weights[kept] + weights[gone]
        row = np.where(alive, weights[kept] / (volumes[kept] * volumes) ** power, -1)
        density[kept] = density[:, kept] = row
        density[kept, kept] = density[gone] = density[:, gone] = -1
    return np.unique(groups, return_inverse=True)[1]


def _vote(voters: np.ndarray, n_clusters: int) -> np.ndarray:
    """Number each voter's clusters as the votes so far do, and count. Ties go to the first."""
    nodes = np.arange(voters.shape[1])
    votes = np.zeros((len(nodes), n_clusters))
    votes[nodes, voters[0]] = 1.5
    for clusters in voters[1:]:
        members = sp.csr_array((np.ones(len(nodes)), (clusters, nodes)), shape=votes.T.shape)
        _, names = linear_sum_assignment(members @ votes, maximize=True)
        votes[nodes, names[clusters]] += 1
    return votes.argmax(axis=1)


def _fitted(z: Tensor, clusters: np.ndarray, n_clusters: int, steps: int, ridge: float) -> Mixture:
    """Run EM from each row of clusters."""
    numbers = torch.arange(n_clusters, device=z.device)[:, None]
    shares = (to_device(clusters, z.device)[..., None, :] == numbers).float()
    return fit_mixture(z, shares, steps, ridge, SINGLE_PROCESS)
