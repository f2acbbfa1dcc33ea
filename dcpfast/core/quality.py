"""How far a clustering can be trusted, as judged without labels."""

from collections.abc import Callable, Iterator

import numpy as np
import torch
from torch import Tensor

from dcpfast.core.adjacency import Adjacency
from dcpfast.core.devices import blocks, to_device
from dcpfast.core.metrics import adjusted_rand_index, contingency

_ROWS = 2000  # for the silhouette
_HALF, _REPEATS = 5000, 3
_COLLAPSED = 0.1  # the other clusters hold less than this share of what equal sizes would give them
_NEARLY_EMPTY = 0.01  # of the mean size


def stability_on_halves(
    recluster: Callable[[np.ndarray], np.ndarray],
    n_clusters: int,
    rng: np.random.Generator,
    clusters: np.ndarray,
) -> float:
    """`recluster` finds the clusters of some nodes afresh, as if there were no others."""
    n = len(clusters)
    half = max(n_clusters, min(n // 2, _HALF))
    halves = (np.sort(rng.choice(n, half, replace=False)) for _ in range(_REPEATS))
    tables = (contingency(clusters[at], recluster(at)) for at in halves)
    return float(np.mean([*map(adjusted_rand_index, tables)]))


def quality(
    embedding: np.ndarray, links: Adjacency, clusters: np.ndarray, rng: np.random.Generator
) -> dict[str, float]:
    """docs/methods.md defines these scores. `clusters` are those of all ranks' nodes."""
    n = len(clusters)
    some = np.sort(rng.choice(n, min(n, _ROWS), replace=False))
    points = to_device(links.comm.gather_rows(embedding, some), links.device)
    volumes, inside = links.cluster_weights(clusters)
    return {
        "modularity": float(inside.sum() - np.square(volumes).sum()),
        "conductance": _conductance(volumes, inside),
        "silhouette": _silhouette(points, clusters[some]),
    }


def _conductance(volumes: np.ndarray, inside: np.ndarray) -> float:
    """The mean over clusters of the weight that leaves one, over the lighter side's whole weight.

    Clusters that have all of the weight, or none, are left out. Without others, it is 0.
    """
    cuts, lighter = volumes - inside, np.minimum(volumes, volumes.sum() - volumes)
    return float((cuts[lighter > 0] / lighter[lighter > 0]).mean()) if lighter.any() else 0.0


def _silhouette(points: Tensor, clusters: np.ndarray) -> float:
    """The mean silhouette, or 0 where there is none."""
    _, clusters, counts = np.unique(clusters, return_inverse=True, return_counts=True)
    if not 1 < len(counts) < len(clusters):
        return 0.0
    own, sizes = (to_device(part, points.device) for part in (clusters[:, None], counts))
    members = (own == torch.arange(len(counts), device=points.device)).double()
    x = points.double() - points.mean(dim=0)
    sums = torch.cat([torch.cdist(x[run], x) @ members for run in blocks(x, len(x))])
    peers = sizes[own] - 1
    inside = sums.gather(1, own) / peers.clamp(min=1)
    outside = (sums / sizes).scatter_(1, own, torch.inf).amin(dim=1, keepdim=True)
    widths = (outside - inside) / torch.maximum(inside, outside).clamp(min=1e-300)
    return float((widths * (peers > 0)).mean())


def size_warnings(clusters: np.ndarray, n_clusters: int) -> Iterator[str]:
    n, sizes = len(clusters), np.bincount(clusters)
    sizes = sizes[sizes > 0]
    if len(sizes) < n_clusters:
        yield f"Found {len(sizes)} of the {n_clusters} clusters asked for; the rest are empty."
    if n - sizes.max() < _COLLAPSED * (n - n / n_clusters):
        yield f"The clusters have collapsed: one holds {sizes.max():,} of the {n:,} nodes."
    elif tiny := sizes[sizes < _NEARLY_EMPTY * n / n_clusters].tolist():
        yield (
            f"Nearly empty clusters: {len(tiny)} of the {n_clusters}, with {sum(tiny):,} of the "
            f"{n:,} nodes in all."
        )
