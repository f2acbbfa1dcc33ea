"""The formulas of docs/results/scaling.md, in bytes, for dense attributes and default layers."""

from itertools import pairwise

LIBRARIES = 480e6  # the peak of a run on a tiny graph


def memory(n: int, links: int, f: int, k: int, ranks: int = 1, batch: int = 0) -> float:
    """What a rank of `auto` holds while it smooths."""
    w, d = min(f, 128), max(k, 16)
    attributes = 4 * f * (ranks == 1 and not batch)  # else they are mapped from disk
    node = attributes + 4 * (2 * w + 9 * d)
    return LIBRARIES + (node * n + 60 * links) / ranks + 400 * n * (ranks > 1)


def collected(n: int, links: int, f: int, k: int, ranks: int) -> float:
    """What the first of several ranks holds for the model file, and its own share of that."""
    return LIBRARIES + (4 * (min(f, 128) + 2 * max(k, 24)) * n + 24 * links) * (1 + 1 / ranks)


def traffic(method: str, n: int, f: int, k: int, ranks: int) -> float:
    """What all ranks together receive in an epoch on the whole graph."""
    w, d = min(f, 128), max(k, 16)
    gathered, networks = {
        "auto": (d + 1, [[w, 256, d], [w, d]]),
        "dcp-dec": (3 * 64, [[f, 256, 64]] * 3),
        "scgc-star": (10 + 1, [[f, 500, 500, 2000, 10]]),
    }[method]
    weights = sum(left * right for widths in networks for left, right in pairwise(widths))
    return 4 * (ranks - 1) * (gathered * n + 2 * weights)
