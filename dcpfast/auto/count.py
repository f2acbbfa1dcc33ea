"""Weighs each number of clusters."""

import math
from typing import TypedDict

import numpy as np
from torch import Tensor

from dcpfast.auto.consensus import Sample
from dcpfast.auto.rows import nearest, unit
from dcpfast.auto.structure import quick_centers
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.quality import silhouette

_EVERY_COUNT, _GROWTH = 16, 1.15  # beyond the first, candidates grow by the second
_FEWEST_MEMBERS = 3  # the mean size of a candidate's clusters


class Candidate(TypedDict):
    n_clusters: int
    score: float
    silhouette: float
    modularity: float


def rank_counts(
    z: Tensor,
    links: Adjacency,
    most: int,
    rng: np.random.Generator,
    comm: Communicator = SINGLE_PROCESS,
) -> list[Candidate]:
    """Score k-means on the embedding for counts from 2 to `most`, and return the best first.

    The silhouette alone tends to too few clusters, and modularity alone to too many.
    """
    n = comm.all_reduce(len(z))
    most = min(most, n, max(2, n // _FEWEST_MEMBERS))
    some = Sample(z, links, most, rng, comm)
    directions = unit(some.z)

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
    return comm.broadcast(sorted(candidates, key=lambda candidate: -candidate["score"]))


def _cosine_silhouette(directions: Tensor, clusters: np.ndarray) -> float:
    """In linear time: a row's cosines with a cluster add up to its product with their sum."""
    u = directions.double()

    def distance_sums(members: Tensor) -> Tensor:
        return (members.sum(dim=0) - u @ (u.T @ members)).clamp_(min=0)

    return silhouette(distance_sums, clusters, u.device)
