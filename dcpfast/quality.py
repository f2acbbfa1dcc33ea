"""How far a clustering can be trusted, as judged without labels."""

from collections.abc import Callable, Iterator

import numpy as np
import scipy.sparse as sp
from sklearn import config_context
from sklearn.metrics import adjusted_rand_score, silhouette_score

from dcpfast.metrics import conductance, modularity
from dcpfast.team import ALONE, Team

_DISTANCE_MB = 16  # that the silhouette holds at a time
_ROWS, _REPEATS = 5000, 3
_COLLAPSED = 0.1  # the other clusters hold less than this share of what equal sizes would give them
_NEARLY_EMPTY = 0.01  # of the mean size

Recluster = Callable[[np.ndarray], np.ndarray]  # some nodes -> their clusters, found afresh


def quality(
    embedding: np.ndarray,
    links: sp.csr_array,
    clusters: np.ndarray,
    n_clusters: int,
    recluster: Recluster,
    rng: np.random.Generator,
    team: Team = ALONE,
) -> dict[str, float]:
    """docs/methods.md defines these scores. `clusters` are those of all ranks' nodes."""
    n = len(clusters)
    half = max(n_clusters, min(n // 2, _ROWS))
    halves = (np.sort(rng.choice(n, half, replace=False)) for _ in range(_REPEATS))
    matches = [adjusted_rand_score(clusters[nodes], recluster(nodes)) for nodes in halves]
    some = np.sort(rng.choice(n, min(n, _ROWS), replace=False))
    is_defined = 1 < len(np.unique(clusters[some])) < len(some)
    points = team.picked(embedding, some)
    with config_context(working_memory=_DISTANCE_MB):
        silhouette = silhouette_score(points, clusters[some]) if is_defined else 0
    return {
        "modularity": modularity(links, clusters, team),
        "conductance": conductance(links, clusters, team),
        "silhouette": float(silhouette),
        "stability": float(np.mean(matches)),
    }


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
