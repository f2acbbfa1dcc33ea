"""Weighs each number of clusters."""

import math
from typing import TypedDict

import numpy as np
import scipy.sparse as sp

from dcpfast.recipe.consensus import Sample
from dcpfast.recipe.rows import nearest, unit
from dcpfast.recipe.structure import quick_centers
from dcpfast.team import ALONE, Team

_EVERY_COUNT, _GROWTH = 16, 1.15  # beyond the first, candidates grow by the second
_FEWEST_MEMBERS = 3  # the mean size of a candidate's clusters


class Candidate(TypedDict):
    n_clusters: int
    score: float
    silhouette: float
    modularity: float


def rank_counts(
    z: np.ndarray, links: sp.csr_array, most: int, rng: np.random.Generator, team: Team = ALONE
) -> list[Candidate]:
    """Score k-means on the embedding for counts from 2 to `most`, and return the best first.

    The silhouette alone tends to too few clusters, and modularity alone to too many.
    """
    n = team.sum(len(z))
    most = min(most, n, max(2, n // _FEWEST_MEMBERS))
    some = Sample(z, links, most, rng, team)
    directions = unit(some.z.numpy())

    def weigh(k: int) -> Candidate:
        centers, _ = quick_centers(directions, k, rng)
        silhouette = _cosine_silhouette(directions, nearest(directions, centers))
        shares = some.shares_between(centers)
        modularity = float(shares.trace() - np.square(shares.sum(axis=1)).sum())
        score = silhouette * math.sqrt(max(modularity, 0))
        return Candidate(n_clusters=k, score=score, silhouette=silhouette, modularity=modularity)

    counts = [min(2, most)]
    while (last := counts[-1]) < most:
        counts.append(min(most, last + 1 if last < _EVERY_COUNT else round(last * _GROWTH)))
    candidates = [weigh(k) for k in counts]
    at = int(np.argmax([candidate["score"] for candidate in candidates]))
    around = counts[max(0, at - 1) : at + 2]
    candidates += [weigh(k) for k in range(around[0], around[-1]) if k not in counts]
    return team.agreed(sorted(candidates, key=lambda candidate: -candidate["score"]))


def _cosine_silhouette(directions: np.ndarray, clusters: np.ndarray) -> float:
    """In linear time: a row's mean cosine with a cluster is its product with the cluster's mean."""
    _, clusters, sizes = np.unique(clusters, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        return 0.0
    rows = np.arange(len(directions))
    sums = sp.csr_array((np.ones(len(rows)), (clusters, rows))) @ directions
    distances = (1 - directions @ sums.T / sizes).clip(min=0)
    peers = sizes[clusters] - 1
    own = distances[rows, clusters] * (peers + 1) / peers.clip(min=1)
    distances[rows, clusters] = np.inf
    other = distances.min(axis=1)
    return float(((other - own) / np.maximum(own, other).clip(min=1e-12) * (peers > 0)).mean())
