"""Reads any number of clusters out of the embedding, in two ways, and keeps the better.

A Gaussian mixture finds round clusters, also rare ones and those that overlap. Dendrograms of the
links find long and curved ones. Each runs on several resamples, which vote.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor

from dcpfast.auto.dendrogram import Dendrogram
from dcpfast.auto.mixture import Mixture, fit_mixture
from dcpfast.auto.partition import Partition
from dcpfast.auto.pieces import Pieces
from dcpfast.auto.rows import covering_centers, nearest
from dcpfast.auto.settings import Settings
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import argmax, to_device, to_host
from dcpfast.training.kmeans import draw_seed, kmeans_seeds, lloyd

_BLOCK = 2**24  # assignments that EM holds at a time, over all restarts


class Sketch(NamedTuple):
    """What all counts share. Model files hold these fields, so that a later cut repeats a level."""

    most_pieces: int
    centers: np.ndarray  # of the pieces
    dendrograms: list[Dendrogram]
    gaps: np.ndarray  # by the number of clusters
    seed: int


# The first five fields of a `Partition`.
_Gaussians = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]


class Vote(NamedTuple):
    clusters: np.ndarray  # (P,)
    voters: np.ndarray  # (V, P), numbered alike


@dataclass(frozen=True)
class ReadOut:
    z: Tensor  # this rank's rows
    comm: Communicator
    pieces: Pieces
    sketch: Sketch
    trusts_links: bool  # whether they trace the clusters' shapes
    settings: Settings

    @staticmethod
    def of(
        z: Tensor,
        links: Adjacency,
        n_clusters: int,
        trusts_links: bool,
        rng: np.random.Generator,
        settings: Settings,
        sketch: Sketch | None = None,
    ) -> "ReadOut":
        """Prepare for up to so many clusters, with an earlier sketch if that is fine enough."""
        comm, count = links.comm, settings.n_pieces(n_clusters, links.n_nodes)
        if sketch and count <= sketch.most_pieces:
            pieces = Pieces.around(sketch.centers, z, links)
        else:
            centers = covering_centers(z, count, rng, comm)
            pieces, scale = Pieces.around(centers, z, links), max(count / settings.pieces[1], 1)
            if not pieces.sizes.all():  # centers that differ by rounding alone
                pieces = Pieces.around(centers := centers[pieces.sizes > 0], z, links)
            trees = [
                Dendrogram.of_resample(pieces, scale * resolution, rng, settings)
                for resolution in settings.resolutions
            ]
            sketch = comm.broadcast(
                Sketch(count, centers, trees, _gaps(trees, pieces, settings), draw_seed(rng))
            )
        return ReadOut(z, comm, pieces, sketch, trusts_links, settings)

    def cuts(self, n_clusters: int) -> list[np.ndarray]:
        """Of the dendrograms that have so many clusters, the half with the highest modularity."""
        trees = (tree for tree in self.sketch.dendrograms if tree.n_leaves >= n_clusters)
        cuts = [tree.cut(n_clusters) for tree in trees]
        cuts.sort(key=lambda cut: -self.pieces.cut_and_modularity(cut)[1])
        return cuts[: math.ceil(len(cuts) / 2)]

    def gap(self, n_clusters: int) -> float:
        """From 0 to 1: how much sparser links are between so many clusters than within them."""
        gaps = self.sketch.gaps
        return float(gaps[n_clusters]) if n_clusters < len(gaps) else 0.0

    def partition(self, n_clusters: int, n_init: int) -> tuple[Partition, float]:
        """Also return the stability: the mean ARI between the clusters and their voters'."""
        pieces, settings = self.pieces, self.settings
        rng = np.random.default_rng([self.sketch.seed, n_clusters])
        cuts = self.cuts(n_clusters)
        ranked = _restarts(pieces, cuts, n_clusters, n_init, rng, settings)
        vote = _vote(pieces, ranked[: math.ceil(settings.voting * n_init)], n_clusters)
        is_traced = False
        if self.trusts_links and cuts:
            rival = _vote(pieces, np.array(cuts), n_clusters)
            is_traced = _is_better(
                pieces, rival.clusters, vote.clusters, self.gap(n_clusters), settings
            )
            is_same = pieces.rand_index(rival.clusters, vote.clusters) == 1
            if is_traced or (is_same and _stability(pieces, rival) > _stability(pieces, vote)):
                vote = rival
        vote, is_traced = self.comm.broadcast((vote, is_traced))
        shape = self._traced(vote.clusters) if is_traced else self._round(vote.clusters, rng)
        return Partition(
            *shape, self.sketch.centers, _support(pieces, vote, settings), settings.margin
        ), _stability(pieces, vote)

    def _round(self, clusters: np.ndarray, rng: np.random.Generator) -> _Gaussians:
        """One Gaussian for each cluster, which EM refines on nodes unless that empties one."""
        pieces, settings, k = self.pieces, self.settings, int(clusters.max()) + 1
        voted = self.comm.broadcast(_fitted(pieces, clusters, k, 0, settings.ridge))
        nodes, sizes = self.comm.broadcast(pieces.sample(settings.fitted_rows, rng))
        z = self.comm.gather_rows(self.z, nodes)
        shares, masses = voted.to(z.device).shares(z), to_device(sizes, z.device).float()
        refined = fit_mixture(z, masses, shares, settings.last_em_steps, settings.ridge)
        choices = self.comm.broadcast(refined.to(voted.means.device)), voted
        filled = [pieces.filled(argmax(fit.logits(pieces.means), dim=0)) for fit in choices]
        if max(filled) < k:
            return self._traced(clusters)
        means, weights, priors, offsets, _ = map(to_host, choices[np.argmax(filled)])
        return weights, offsets, np.arange(k + 1), means, priors

    def _traced(self, clusters: np.ndarray) -> _Gaussians:
        """A Gaussian for each piece, a third as wide as the way to the next one."""
        centers, sizes = self.sketch.centers[clusters.argsort(kind="stable")], self.pieces.sizes
        points = torch.from_numpy(centers).double()
        steps = torch.cdist(points, points).fill_diagonal_(math.inf)
        variance = float(steps.amin(dim=1).clamp(1e-4, 1).square().mean()) / 8
        members = np.eye(clusters.max() + 1)[clusters].T * sizes
        masses = members.sum(axis=1)
        weights, offsets = centers / variance, -np.square(centers).sum(axis=1) / (2 * variance)
        means = (members @ self.pieces.means.numpy() / masses.clip(min=1)[:, None]).astype("f")
        runs = np.r_[0, np.bincount(clusters).cumsum()]
        return weights, offsets, runs, means, (masses / masses.sum()).astype("f")


def placed(
    z: Tensor, links: Adjacency, nodes: np.ndarray, on_links_alone: bool, fewest: int
) -> tuple[Tensor, Adjacency]:
    """Return the embedding and the links of some nodes, less those that no link places."""
    if on_links_alone:
        is_placed = links.comm.all_gather(to_host(z.count_nonzero(dim=1))) > 0
        nodes = nodes[is_placed[nodes]] if is_placed[nodes].sum() >= fewest else nodes
    if len(nodes) == links.n_nodes:
        return z, links
    own = links.comm.local_rows(nodes, links.n_rows)
    return z[own], links.subgraph(own, nodes)


def _gaps(trees: list[Dendrogram], pieces: Pieces, settings: Settings) -> np.ndarray:
    """The dendrograms' median, by the links' weights or their number, whichever shows more.

    Weights reveal a gap that some links cross. But on a thin curve they fade here and there by
    chance, and then no gap stands out.
    """
    gaps = np.full((2, len(trees), max(tree.n_leaves for tree in trees) + 1), np.nan)
    for by, links in enumerate((pieces.links, pieces.counts)):
        for at, tree in enumerate(trees):
            found = tree.gaps(pieces._replace(links=links), settings.free_links)
            gaps[by, at, : len(found)] = found
    return np.nanmedian(gaps, axis=1).max(axis=0)


def _stability(pieces: Pieces, vote: Vote) -> float:
    return float(np.mean([pieces.rand_index(vote.clusters, voter) for voter in vote.voters]))


def _support(pieces: Pieces, vote: Vote, settings: Settings) -> np.ndarray:
    """From 0 to 1, for each piece and cluster.

    It falls as the voters disagree, and if the piece has fewer of its links in the cluster than is
    usual there.
    """
    k = vote.clusters.max() + 1
    votes = np.mean([voter[:, None] == np.arange(k) for voter in vote.voters], axis=0)
    members = np.eye(k)[vote.clusters]
    links = pieces.links @ members + pieces.links.T @ members
    volumes = links.sum(axis=1)
    usual = np.outer(volumes, (links * members).sum(axis=0) / (volumes @ members).clip(min=1e-9))
    linked = ((links + 1) / (settings.usual_links * usual + 1)).clip(max=1) ** settings.links_power
    return ((1 - settings.dissent * (1 - votes)) * linked).astype(np.float32)


def _is_better(
    pieces: Pieces, traced: np.ndarray, round_: np.ndarray, gap: float, settings: Settings
) -> bool:
    """Whether the dendrograms' clusters beat the mixture's: by modularity, or by finding gaps.

    Halving a large cluster raises the modularity too, but cuts more links. Parting some stray nodes
    cuts few links too, but leaves as much of a gap within the clusters as between them. Rows that
    share their categories make islands with true gaps, but within clusters that are far clearer.
    """
    if (more := pieces.filled(traced) - pieces.filled(round_)) != 0:
        return more > 0
    (cut, modularity), (other_cut, other) = map(pieces.cut_and_modularity, (traced, round_))
    loss = pieces.silhouette(round_) - pieces.silhouette(traced)
    if gap > settings.some_gap and cut < settings.gap_cut * other_cut and loss < settings.gap_loss:
        return True
    return modularity > other and cut < settings.most_cut * other_cut


def _restarts(
    pieces: Pieces,
    cuts: list[np.ndarray],
    n_clusters: int,
    n_init: int,
    rng: np.random.Generator,
    settings: Settings,
) -> np.ndarray:
    """Run EM on a resample from each start. Return the results: the fullest, then the likeliest."""
    starts = np.array(_starts(pieces, n_clusters, n_init, rng, settings) + cuts)
    sizes, found, merits = torch.tensor(pieces.sizes).float(), [], []
    for block in np.array_split(starts, min(len(starts), 1 + starts.size * n_clusters // _BLOCK)):
        resampled = pieces.resampled_sizes(len(block), rng)
        fits = _fitted(pieces, block, n_clusters, settings.em_steps, settings.ridge, resampled)
        found.append(argmax(fits.logits(pieces.means), dim=1))
        merits.append(
            _fitted(pieces, found[-1], n_clusters, 0, settings.ridge).merit(pieces.means, sizes)
        )
    clusters = np.vstack(found)
    filled, before = (np.array([*map(pieces.filled, rows)]) for rows in (clusters, starts))
    if filled.max() < before.max():  # there are fewer round clusters than were asked for
        clusters, filled = starts, before
    return clusters[np.lexsort((-to_host(torch.cat(merits)), -filled))]


def _starts(
    pieces: Pieces, n_clusters: int, n_init: int, rng: np.random.Generator, settings: Settings
) -> list[np.ndarray]:
    """k-means cuts large clusters and joins small ones. So it cuts more, and the links join."""
    points, sizes = pieces.weighted_points()
    counts = [min(round(split * n_clusters), len(points)) for split in settings.splits]
    seeds = kmeans_seeds(points, max(counts), n_init, draw_seed(rng), sizes)
    starts: list[np.ndarray] = []
    for place, count in enumerate(counts[:n_init]):
        for centers in lloyd(points, seeds[place :: len(counts), :count], settings.em_steps, sizes):
            power = settings.merge_powers[len(starts) % len(settings.merge_powers)]
            tree = Dendrogram.over(nearest(points, centers), pieces, n_clusters, power, settings)
            starts.append(tree.cut(n_clusters))
    return starts


def _fitted(
    pieces: Pieces,
    clusters: np.ndarray,
    n_clusters: int,
    steps: int,
    ridge: float,
    sizes: Tensor | None = None,
) -> Mixture:
    """Run EM from each row of clusters."""
    shares = (torch.from_numpy(clusters)[..., None, :] == torch.arange(n_clusters)[:, None]).float()
    sizes = torch.tensor(pieces.sizes).float() if sizes is None else sizes
    return fit_mixture(pieces.means, sizes, shares, steps, ridge, pieces.scatter)


def _vote(pieces: Pieces, voters: np.ndarray, n_clusters: int) -> Vote:
    """Number each voter's clusters as the votes so far do, and count.

    Ties go to the first voter, and so does the whole vote if it would empty a cluster.
    """
    every, voters = np.arange(voters.shape[1]), voters.copy()
    votes = np.zeros((len(every), n_clusters))
    votes[every, voters[0]] = 1.5
    for clusters in voters[1:]:
        overlaps = np.eye(n_clusters)[clusters].T * pieces.sizes @ votes
        clusters[:] = linear_sum_assignment(overlaps, maximize=True)[1][clusters]
        votes[every, clusters] += 1
    winners = max(votes.argmax(axis=1), voters[0], key=pieces.filled)
    used = np.argsort(np.bincount(winners, minlength=n_clusters) == 0, kind="stable").argsort()
    return Vote(used[winners], used[voters])
