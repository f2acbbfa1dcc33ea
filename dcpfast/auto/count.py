"""Weighs each number of clusters, and suggests a few."""

import math
from collections.abc import Callable, Iterator
from typing import TypedDict

import numpy as np
import torch

from dcpfast.auto.readout import ReadOut
from dcpfast.auto.rows import nearest
from dcpfast.auto.settings import Settings
from dcpfast.training.kmeans import draw_seed, kmeans_runs


class Candidate(TypedDict):
    n_clusters: int
    score: float
    silhouette: float
    modularity: float
    stability: float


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


def levels_around(chosen: int, others: list[int], settings: Settings) -> list[int]:
    """Add the first of the other counts that differ enough. Return all, coarse to fine."""
    levels = [chosen]
    for count in others:
        if all(max(count, k) >= settings.level_ratio * min(count, k) for k in levels):
            levels.append(count)
    return sorted(levels[: settings.levels])


def count_doubts(count: int, candidates: list[Candidate], settings: Settings) -> Iterator[str]:
    if len(candidates) > 1 and count == max(tried["n_clusters"] for tried in candidates):
        is_limit = count == settings.max_clusters
        remedy = f"raise max_clusters from {count}" if is_limit else "give a count to get more"
        yield f"The best count is the largest tried; {remedy}."


def rank_counts(read_out: ReadOut, is_geometric: bool, settings: Settings) -> list[Candidate]:
    pieces = read_out.pieces
    n, rng = int(pieces.sizes.sum()), np.random.default_rng(read_out.sketch.seed)
    most = min(settings.max_clusters or n, n, max(2, n // settings.fewest_members))
    most = min(most, max(2, len(pieces.sizes) // 2))
    points, sizes = (torch.tensor(part).float() for part in (pieces.directions, pieces.sizes))

    def weigh(k: int) -> Candidate:
        runs = kmeans_runs(points, min(k, len(points)), 4, settings.em_steps, draw_seed(rng), sizes)
        found = [nearest(points, centers) for centers in runs]
        silhouettes = [pieces.silhouette(clusters) for clusters in found]
        silhouette, best = max(silhouettes), found[np.argmax(silhouettes)]
        modularity = pieces.cut_and_modularity(best)[1]
        score = silhouette * math.sqrt(max(modularity, 0))
        return Candidate(
            n_clusters=k, score=score, silhouette=silhouette, modularity=modularity, stability=1
        )

    counts = [min(2, most)]
    while (last := counts[-1]) < min(most, 50):
        following = last + 1 if last < settings.every_count else round(last * settings.count_growth)
        counts.append(min(most, following))
    candidates = [weigh(k) for k in counts]
    return read_out.comm.broadcast(sorted(candidates, key=lambda candidate: -candidate["score"]))
