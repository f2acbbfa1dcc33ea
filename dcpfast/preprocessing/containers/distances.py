"""Tells distances from the strengths of links, for which they would be exactly wrong."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core.csr import by_entry

_FEWEST_LINKS, _SAMPLED_LINKS = 3, 256  # any two lie on a line
_TOO_MANY_FOR_CHANCE = 30  # triangles
_STANDARD_ERRORS = 4
_ROUNDING = 1e-3


def correlation_with_length(links: sp.csr_array, points: Any) -> float:
    """That of the weights with the distances between the points, or 0 if chance could give it."""
    if points is None or sp.issparse(points) or len(points) != links.shape[0]:
        return 0
    sources, targets, weights = _sample(links)
    if (count := min(len(weights), links.nnz // 2)) < _FEWEST_LINKS:
        return 0
    gaps = points[sources].astype(float) - points[targets]
    lengths = np.linalg.norm(gaps.reshape(len(weights), -1), axis=1)
    if not (np.ptp(weights) and np.ptp(lengths)):
        return 0
    found = float(np.corrcoef(weights, lengths)[0, 1])
    return found if found > min(_STANDARD_ERRORS / count**0.5, 1 - _ROUNDING**2) else 0


def obey_the_triangle_inequality(links: sp.csr_array) -> bool:
    """Whether many triangles are uneven enough to break it, and none does.

    Strengths break it wherever two close nodes have a far neighbor in common.
    """
    sources, targets, weights = _sample(links)
    one, other = links[sources], links[targets]
    one, other = (a.multiply(b.sign()).sorted_indices() for a, b in [(one, other), (other, one)])
    short, middle, long = np.sort([one.data, other.data, by_entry(one, weights)], axis=0)
    is_broken = long > (short + middle) * (1 + _ROUNDING)
    return (long > 2 * short).sum() >= _TOO_MANY_FOR_CHANCE and not is_broken.any()


def nearness(links: sp.csr_array) -> np.ndarray:
    """A Gaussian of each distance, in units of the mean distance at the link's two ends."""
    usual = links.sum(axis=1) / np.diff(links.indptr).clip(1)
    return np.exp(-links.data / by_entry(links, usual) * links.data / usual[links.indices])


def _sample(links: sp.csr_array) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    count = min(links.nnz, _SAMPLED_LINKS)
    at = np.random.default_rng(0).choice(links.nnz, count, replace=False)
    return links.indptr.searchsorted(at, "right") - 1, links.indices[at], links.data[at]
