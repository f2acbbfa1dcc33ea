"""Weighs each number of clusters."""

import math
from collections.abc import Callable
from typing import TypedDict

import numpy as np
from torch import Tensor

from dcpfast.auto.consensus import Sample
from dcpfast.auto.rows import nearest, quick_centers, unit
from dcpfast.auto.settings import Settings
from dcpfast.auto.sources import Evidence, shows_clusters
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.quality import silhouette


class Candidate(TypedDict):
    n_clusters: int
    score: float
    silhouette: float
    modularity: float


def count_candidates(
    ranked: Callable[[int], list[Candidate]], settings: Settings
) -> list[Candidate]:
    """`ranked(width)` ranks the counts on codes so wide. Many clusters are counted again."""
    narrowest = settings.code_width(1)
    found = (candidates := ranked(narrowest))[0]["n_clusters"]
    return ranked(settings.code_width(2 * found)) if found > narrowest else candidates


def count_doubts(
    count: int, candidates: list[Candidate], evidence: Evidence, settings: Settings
) -> list[str]:
    doubts = []
    if count > 1 and not shows_clusters(evidence, settings):
        doubts.append(
            "The data shows no cluster structure beyond chance, so these clusters may be "
            "arbitrary cuts."
        )
    if len(candidates) > 1 and count == max(tried["n_clusters"] for tried in candidates):
        is_limit = count == settings.max_clusters
        remedy = f"raise max_clusters from {count}" if is_limit else "give a count to get more"
        doubts.append(f"The best count is the largest tried; {remedy}.")
    return doubts


def rank_counts(
    z: Tensor, links: Adjacency, rng: np.random.Generator, settings: Settings
) -> list[Candidate]:
    """Score k-means on the embedding for counts up to `max_clusters`, and return the best first.

    The silhouette alone tends to too few clusters, and modularity alone to too many.
    """
    n = links.n_nodes
    most = min(settings.max_clusters, n, max(2, n // settings.fewest_members))
    some = Sample(z, links, most, rng, settings)
    directions = unit(some.z)

    def weigh(k: int) -> Candidate:
        centers, _ = quick_centers(directions, k, rng, settings)
        silhouette = _cosine_silhouette(directions, nearest(directions, centers))
        shares = some.shares_between(centers)
        modularity = float(shares.trace() - np.square(shares.sum(axis=1)).sum())
        score = silhouette * math.sqrt(max(modularity, 0))
        return Candidate(n_clusters=k, score=score, silhouette=silhouette, modularity=modularity)

    counts = [min(2, most)]
    while (last := counts[-1]) < most:
        following = last + 1 if last < settings.every_count else round(last * settings.count_growth)
        counts.append(min(most, following))
    candidates = [weigh(k) for k in counts]
    at = int(np.argmax([candidate["score"] for candidate in candidates]))
    around = counts[max(0, at - 1) : at + 2]
    candidates += [weigh(k) for k in range(around[0], around[-1]) if k not in counts]
    return links.comm.broadcast(sorted(candidates, key=lambda candidate: -candidate["score"]))


def _cosine_silhouette(directions: Tensor, clusters: np.ndarray) -> float:
    """In linear time: a row's cosines with a cluster add up to its product with their sum."""
    u = directions.double()

    def distance_sums(members: Tensor) -> Tensor:
        return (members.sum(dim=0) - u @ (u.T @ members)).clamp_(min=0)

    return silhouette(distance_sums, clusters, u.device)
