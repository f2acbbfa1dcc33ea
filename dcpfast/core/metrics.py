"""Scores of a finished clustering. Nothing in training calls them."""

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.metrics import adjusted_rand_score, normalized_mutual_info_score
from sklearn.metrics.cluster import contingency_matrix

UNLABELLED = -1


def label_scores(labels: np.ndarray, clusters: np.ndarray) -> dict[str, float]:
    """ACC, NMI, ARI and macro F1 over the labelled nodes; empty if there are none.

    ACC and F1 use the one-to-one matching of classes to clusters that gets most nodes right. A
    class left without a cluster has an F1 of 0.
    """
    known = labels != UNLABELLED
    if not known.any():
        return {}
    labels, clusters = labels[known], clusters[known]
    counts = contingency_matrix(labels, clusters)
    matching = best_matching(counts)
    return {
        "acc": float(counts[matching].sum() / len(labels)),
        "nmi": float(normalized_mutual_info_score(labels, clusters, average_method="arithmetic")),
        "ari": float(adjusted_rand_score(labels, clusters)),
        "f1": float(_f1(counts)[matching].sum() / len(counts)),
    }


def accuracy(labels: np.ndarray, clusters: np.ndarray) -> float:
    """The ACC of `label_scores` alone, which is much quicker."""
    known = labels != UNLABELLED
    counts = np.zeros((labels.max() + 1, clusters.max() + 1))
    np.add.at(counts, (labels[known], clusters[known]), 1)
    return float(counts[linear_sum_assignment(counts, maximize=True)].sum() / known.sum())


def best_matching(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Pair the classes (rows) with the clusters (columns) so that most nodes are right."""
    # F1 adds less than one node in all. It breaks ties, so that numbering changes no score.
    return linear_sum_assignment(counts + _f1(counts) / (len(counts) + 1), maximize=True)


def _f1(counts: np.ndarray) -> np.ndarray:
    """The F1 score of each pair of a class and a cluster."""
    return 2 * counts / (counts.sum(axis=1, keepdims=True) + counts.sum(axis=0))
