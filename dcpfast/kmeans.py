"""The k-means start."""

import warnings

import torch
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning
from threadpoolctl import threadpool_limits
from torch import Tensor


def kmeans(points: Tensor, n_clusters: int, n_init: int, seed: int) -> Tensor:
    """Return the centers of the best of `n_init` runs."""
    # scikit-learn adds up its threads' sums in the order they finish. Two commute; more do not.
    threads = min(2, torch.get_num_threads())
    with threadpool_limits(threads, user_api="openmp"), warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # estimators report empty clusters
        model = KMeans(n_clusters, n_init=n_init, random_state=seed).fit(points.cpu().numpy())
    return torch.from_numpy(model.cluster_centers_).to(points)
