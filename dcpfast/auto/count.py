"""Weighs each number of clusters, and suggests a few. docs/auto.md explains the score."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple, TypedDict

import numpy as np
import torch
from torch import Tensor

from dcpfast.auto.readout import ReadOut
from dcpfast.auto.rows import nearest
from dcpfast.auto.settings import Settings
from dcpfast.core.sampling import sample
from dcpfast.training.kmeans import draw_seed, kmeans_seeds, lloyd

_RUNS, _STEPS = 4, 10  # of k-means for each count
_LEAST = 0.01  # of a factor in a score


class Candidate(TypedDict):
    n_clusters: int
    score: float
    silhouette: float
    modularity: float
    stability: float
    gap: float


class Thin(NamedTuple):
    """A sample of attributes that have so few directions that neighbors nearly coincide.

    Smoothing breaks such data into clumps, so the embedding shows clusters where there are none.
    """

    weight: float  # from 0 to 1: how far these rows judge in place of the embedding
    rows: Tensor
    pieces: np.ndarray

    @staticmethod
    def of(rows: Tensor, agreement: float, read_out: ReadOut, settings: Settings) -> "Thin | None":
        if (weight := max(agreement, 0) ** settings.thinness) < _LEAST:
            return None
        comm, rng = read_out.comm, np.random.default_rng(read_out.sketch.seed)
        some = sample(comm.total_rows(len(rows)), settings.thin_rows, rng)
        rows, z = (comm.gather_rows(part, some).cpu() for part in (rows, read_out.z))
        pieces = nearest(z, torch.from_numpy(read_out.sketch.centers))
        return Thin(weight, rows[:, : settings.searched_width].double(), pieces)

    def silhouette(self, clusters: np.ndarray) -> float:
        """By the distances to the clusters' means."""
        found, own = np.unique(clusters[self.pieces], return_inverse=True)
        if len(found) < 2:
            return 0.0
        places = torch.from_numpy(own)
        sums = self.rows.new_zeros(len(found), self.rows.shape[1]).index_add_(0, places, self.rows)
        distances = torch.cdist(self.rows, sums / places.bincount()[:, None])
        inside = distances.gather(1, places[:, None])[:, 0]
        outside = distances.scatter_(1, places[:, None], math.inf).amin(dim=1)
        return float(((outside - inside) / torch.maximum(inside, outside).clamp(min=1e-300)).mean())


def count_candidates(
    ranked: Callable[[int], list[Candidate]], settings: Settings
) -> tuple[list[Candidate], int]:
    """`ranked(room)` ranks the counts on an embedding with room for so many clusters.

    Many clusters are counted again with more room. Also return the room that was enough.
    """
    room = settings.code_width(1)
    while (found := (candidates := ranked(room))[0]["n_clusters"]) > room:
        room = 2 * found
    return candidates, room


def levels_around(chosen: int, candidates: list[Candidate], settings: Settings) -> list[int]:
    """Add the best of the other counts that score well and differ enough. Sort coarse to fine."""
    levels, least = [chosen], settings.level_score * max(tried["score"] for tried in candidates)
    for count in (tried["n_clusters"] for tried in candidates if tried["score"] >= least):
        if all(max(count, k) >= settings.level_ratio * min(count, k) for k in levels):
            levels.append(count)
    return sorted(levels[: settings.levels])


def count_doubts(count: int, candidates: list[Candidate], settings: Settings) -> Iterator[str]:
    if len(candidates) > 1 and count == max(tried["n_clusters"] for tried in candidates):
        is_limit = count == settings.max_clusters
        remedy = f"raise max_clusters from {count}" if is_limit else "give a count to get more"
        yield f"The best count is the largest tried; {remedy}."


def best_first(candidates: list[Candidate], settings: Settings) -> list[Candidate]:
    """Sort by score. But a count goes first that only adds rare clusters, with clear gaps.

    A rare cluster adds little to any mean over the nodes, however distinct it is.
    """
    ranked = sorted(candidates, key=lambda tried: -tried["score"])
    backed = [
        tried
        for tried in ranked
        if tried["gap"] >= settings.clear_gap
        and tried["score"] >= settings.nearly_best * ranked[0]["score"]
        and tried["modularity"] <= ranked[0]["modularity"] + settings.rare_modularity
    ]
    first = max([ranked[0], *backed], key=lambda tried: tried["n_clusters"])
    return [first, *(tried for tried in ranked if tried is not first)]


def rank_counts(
    read_out: ReadOut, link_share: float, thin: Thin | None, reach: int, settings: Settings
) -> list[Candidate]:
    """Score quick clusterings of the pieces for each count, and return the best first.

    Counts beyond `reach` are tried only while they do well, and not at all if it is 0.
    """
    reach = min(max(reach, settings.least_scanned), settings.scanned) if reach else 0
    n_pieces, n = len(read_out.pieces.sizes), int(read_out.pieces.sizes.sum())
    most = read_out.sketch.most_pieces // settings.pieces_per_cluster
    most = min(most, n // settings.fewest_members)
    most = min(max(most, 2), settings.max_clusters or n, n_pieces)
    most = most if reach else min(most, settings.every_count)
    weigh = _Scorer(read_out, link_share, thin, most, settings).weigh

    found = {(k := min(2, most)): weigh(k)}
    while k < most:
        best = max(tried["score"] for tried in found.values())
        does_well = found[k]["score"] >= settings.nearly_best * best
        if reach and k >= reach and not (does_well and found[k]["stability"] >= settings.stable):
            break
        k = min(most, k + 1 if k < settings.every_count else round(k * settings.count_growth))
        found[k] = weigh(k)
    counts = [*found]
    at = counts.index(best_first([*found.values()], settings)[0]["n_clusters"])
    around = counts[max(0, at - 1) : at + 2]
    found |= {k: weigh(k) for k in range(around[0], around[-1]) if k not in found}
    return read_out.comm.broadcast(best_first([*found.values()], settings))


@dataclass
class _Scorer:
    read_out: ReadOut
    link_share: float
    thin: Thin | None
    most: int
    settings: Settings
    _seeds: Tensor | None = None

    def weigh(self, k: int) -> Candidate:
        """Score the best k-means run and the best dendrogram, and take the higher."""
        pieces, gap = self.read_out.pieces, self.read_out.gap(k)
        runs, cuts = self._kmeans(k), self.read_out.cuts(k)
        bests = [self._best_of(family) for family in (runs, cuts) if family]
        shared = pieces.rand_index(bests[0][0], bests[1][0]) if cuts else bests[0][1]
        settings, weight = self.settings, self.thin.weight if self.thin else 0
        scored = []
        for family, (clusters, own, silhouette, modularity) in enumerate(bests):
            stability = (own + shared) / 2
            separation = max(silhouette, _LEAST) ** (1 - weight)
            if self.thin:
                separation *= max(self.thin.silhouette(clusters), _LEAST) ** (2 * weight)
            power = settings.modularity_power
            merit = separation * math.sqrt(max(stability, _LEAST)) * max(modularity, 0) ** power
            if family:  # a gap speaks for itself, even where k-means disagrees
                by_gap = gap**2 * settings.gap_merit ** (1 - weight) * math.sqrt(max(own, _LEAST))
                merit = max(merit, by_gap * max(modularity, settings.gap_modularity) ** power)
            merit *= self._prior(clusters)
            merit *= min(settings.many_clusters / k, 1) ** settings.many_prior
            scored.append(
                Candidate(
                    n_clusters=k,
                    score=merit,
                    silhouette=silhouette,
                    modularity=modularity,
                    stability=stability,
                    gap=max(gap, self._gap_if_rare(clusters)),
                )
            )
        return max(scored, key=lambda tried: tried["score"])

    def _kmeans(self, k: int) -> list[np.ndarray]:
        points, sizes = self.read_out.pieces.weighted_points()
        if self._seeds is None or k > self._seeds.shape[1]:
            count = min(self.most, self.settings.scanned if k == 2 else 2 * k)
            seed = draw_seed(np.random.default_rng([self.read_out.sketch.seed, count]))
            self._seeds = kmeans_seeds(points, count, _RUNS, seed, sizes)
        return [nearest(points, run) for run in lloyd(points, self._seeds[:, :k], _STEPS, sizes)]

    def _best_of(self, family: list[np.ndarray]) -> tuple[np.ndarray, float, float, float]:
        """Also return its mean ARI with the others, its silhouette and its modularity."""
        pieces, power = self.read_out.pieces, self.settings.modularity_power
        scores = [(pieces.silhouette(c), pieces.cut_and_modularity(c)[1]) for c in family]
        at = int(np.argmax([max(s, 0) * max(m, 0) ** power for s, m in scores]))
        alike = [pieces.rand_index(family[at], other) for other in family[:at] + family[at + 1 :]]
        return family[at], float(np.mean(alike or 0.5)), *scores[at]

    def _gap_if_rare(self, clusters: np.ndarray) -> float:
        """If a cluster is too rare for the dendrograms: the least share of links that any keeps."""
        pieces, (fewest, share) = self.read_out.pieces, self.settings.rare
        sizes = np.bincount(clusters, pieces.sizes)
        if not fewest <= sizes.min() < share * sizes.sum():
            return 0.0
        links = pieces.links_between(clusters)
        return float((links.diagonal() / links.sum(axis=1).clip(min=1e-9)).min())

    def _prior(self, clusters: np.ndarray) -> float:
        """Nearest neighbors flatter many clusters, and given links a few. Rare ones are free."""
        settings, effective = self.settings, math.exp(self.read_out.pieces.entropy(clusters))
        of_neighbors = effective**settings.neighbors_prior
        of_links = min(effective, settings.guessed_clusters) ** settings.links_prior
        return of_neighbors ** (1 - self.link_share) * of_links**self.link_share
