"""A force layout of the nearest-neighbor graph. It never sees the clusters."""

import numpy as np
import scipy.sparse as sp

from dcpfast.preprocessing.neighbors import nearest_neighbors

_NEIGHBORS, _NEGATIVE_SAMPLES, _STEPS = 10, 8, 250
_START_WIDTH, _START_RATE, _EARLY = 3.0, 1.5, 0.3
_PUSH = 2.0  # against a pull of 1; more spreads a cluster wider, and narrows the gaps
_SOFTENING = 0.1  # both forces fade below this squared distance, so no cluster shrinks to a dot


def neighbor_layout(points: np.ndarray) -> np.ndarray:
    """Return (n, 2) places, the same on every call. Equal points get the same place."""
    distinct, inverse = np.unique(points, axis=0, return_inverse=True)
    layout = _by_forces if len(distinct) > _NEIGHBORS else principal_plane
    return layout(distinct)[inverse.ravel()]


def _by_forces(points: np.ndarray) -> np.ndarray:
    """Starting from the principal plane, let neighbors attract and random pairs repel.

    A step takes time linear in n. In the early steps the attraction does not fade with distance,
    so that a cluster's outlying points join it before other clusters form in between.
    """
    n, rng, start = len(points), np.random.default_rng(0), principal_plane(points)
    pairs = sp.triu(nearest_neighbors(points, min(_NEIGHBORS, n // 4), "euclidean")).tocoo()
    nodes = sp.eye_array(n, dtype=np.float32, format="csr")
    incidence = (nodes[pairs.row] - nodes[pairs.col]).T.tocsr()  # (n, pairs): 1 and -1
    degrees = np.diff(incidence.indptr).astype(np.float32)
    order = rng.permutation(n)  # rolling a shuffled order gives random pairs with no gather
    incidence, degrees, place_of = incidence[order], degrees[order], np.argsort(order)
    first, second = place_of[pairs.row], place_of[pairs.col]

    start = start * _START_WIDTH / start[:, 0].std() + rng.normal(0, 0.01, (n, 2))
    y = np.ascontiguousarray(start[order].T, dtype=np.float32)  # (2, n)
    for done in np.linspace(0, 1, _STEPS, endpoint=False).tolist():
        gaps = y.take(first, axis=1) - y.take(second, axis=1)
        squares = _squares(gaps)
        fading = np.sqrt(1 + squares) if done < _EARLY else 1 + squares
        gaps *= squares / ((_SOFTENING + squares) * fading)
        pull = np.stack([incidence @ gap for gap in gaps]) / degrees

        twice = np.hstack([y, y])
        shifts = rng.integers(1, n, _NEGATIVE_SAMPLES)
        gaps = y[:, None] - np.stack([twice[:, shift : shift + n] for shift in shifts], axis=1)
        squares = _squares(gaps)
        push = (gaps / ((_SOFTENING + squares) * (1 + squares))).mean(axis=1)
        y += _START_RATE * (1 - done) * (_PUSH * push - pull)
    return y.T[place_of].astype(np.float64)


def _squares(gaps: np.ndarray) -> np.ndarray:
    return gaps[0] * gaps[0] + gaps[1] * gaps[1]


def principal_plane(points: np.ndarray) -> np.ndarray:
    """Two principal components, also of one point, one column or equal points."""
    x = points.astype(np.float64) - points[0]  # exactly 0 where all points agree
    x -= x.mean(axis=0)
    x = np.pad(x, ((0, 0), (0, max(0, 2 - x.shape[1]))))
    return x @ np.linalg.eigh(x.T @ x).eigenvectors[:, :-3:-1]
