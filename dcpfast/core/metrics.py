"""Scores of a finished clustering. Nothing in training calls them."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.special import entr

UNLABELLED = -1


def label_scores(labels: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    """ACC, NMI, ARI and macro F1 over the labelled nodes; empty if there are none.

    ACC and F1 use the one-to-one matching of classes to clusters that gets most nodes right. A
    class left without a cluster has an F1 of 0.
    """
    known = labels != UNLABELLED
    if not known.any():
        return {}
    counts = contingency(labels[known], clusters[known])
    matching = best_matching(counts)
    return {
        "acc": float(counts[matching].sum() / counts.sum()),
        "nmi": normalized_mutual_information(counts),
        "ari": adjusted_rand_index(counts),
        "f1": float(_f1(counts)[matching].sum() / len(counts)),
    }


def accuracy(labels: np.ndarray, clusters: np.ndarray) -> float:
    """The ACC of `label_scores` alone."""
    known = labels != UNLABELLED
    counts = contingency(labels[known], clusters[known])
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / known.sum())


def contingency(
    first: np.ndarray, second: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Count the pairs of two numberings from 0. A number that is unused gets no row or column.

    All scores come from this one pass. scikit-learn's would each sort the nodes again.
    """
    rows, columns = ((np.bincount(part) > 0).cumsum()[part] - 1 for part in (first, second))
    shape = rows.max() + 1, columns.max() + 1
    counts = np.bincount(rows * shape[1] + columns, weights, shape[0] * shape[1])
    return counts.reshape(shape).astype(np.float64, copy=False)


def adjusted_rand_index(counts: np.ndarray) -> float:
    both, rows, columns, every = (
        np.sum(sums * (sums - 1)) for sums in (counts, *map(counts.sum, (1, 0, None)))
    )
    chance = rows * columns / (every or 1)
    best = (rows + columns) / 2 - chance
    return 1.0 if both == rows == columns else float((both - chance) / best)


def normalized_mutual_information(counts: np.ndarray) -> float:
    """Over the mean of the two entropies."""
    if np.count_nonzero(counts) == max(counts.shape) == min(counts.shape):
        return 1.0
    both, rows, columns = (
        entr(sums / counts.sum()).sum() for sums in (counts, *map(counts.sum, (1, 0)))
    )
    return float(max(2 - 2 * both / (rows + columns), 0))


def best_matching(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair the classes (rows) with the clusters (columns) so that most nodes are right."""
    # F1 adds less than one node in all. It breaks ties, so that numbering changes no score.
    return linear_sum_assignment(counts + _f1(counts) / (len(counts) + 1), maximize=True)


def _f1(counts: np.ndarray) -> np.ndarray:
    """The F1 score of each pair of a class and a cluster."""
    return 2 * counts / (counts.sum(axis=1, keepdims=True) + counts.sum(axis=0))
