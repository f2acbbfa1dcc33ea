"""Files of generated data with known classes, which last as long as the process."""

from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

CLUSTERS, LINKS_PER_NODE, RANDOM_SHARE, SIGNAL = 20, 10, 0.3, 0.28
FOLDER = TemporaryDirectory()


@cache
def planted(
    n: int, width: int = 64, links_per_node: int = LINKS_PER_NODE, k: int = CLUSTERS
) -> Path:
    rng, count = np.random.default_rng(0), n * links_per_node
    classes, sources = rng.integers(k, size=n), rng.integers(n, size=count)
    sizes, own = np.bincount(classes), classes[sources]
    peers = classes.argsort()[(sizes.cumsum() - sizes)[own] + rng.integers(sizes[own])]
    targets = np.where(rng.random(count) < RANDOM_SHARE, rng.integers(n, size=count), peers)
    x = rng.standard_normal((n, width), np.float32)
    x += (SIGNAL * rng.standard_normal((k, width), np.float32))[classes]
    path = Path(FOLDER.name, f"{n}-{width}-{links_per_node}-{k}.npz")
    np.savez(path, x=x, edge_index=np.stack([sources, targets]), y=classes)
    return path


@cache
def cells(n: int, width: int = 50) -> Path:
    """Principal components of cell types, of which the largest is 20 times the smallest.

    Later components part the types less, and each type also varies in five directions of its own.
    """
    rng, shares = np.random.default_rng(0), 1 / np.arange(1, CLUSTERS + 1)
    means = 3 * rng.standard_normal((CLUSTERS, width)) / np.sqrt(np.arange(1, width + 1))
    directions = 0.2 * rng.standard_normal((CLUSTERS, 5, width))
    classes = rng.choice(CLUSTERS, n, p=shares / shares.sum())
    x = means[classes] + 0.7 * rng.standard_normal((n, width))
    for number, own in enumerate(directions):
        x[classes == number] += rng.standard_normal((np.sum(classes == number), 5)) @ own
    path = Path(FOLDER.name, f"cells-{n}-{width}.npz")
    np.savez(path, x=x.astype(np.float32), y=classes)
    return path
