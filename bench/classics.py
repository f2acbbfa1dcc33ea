"""Methods without a network, to compare accuracy with. Each is told the number of clusters."""

import random

import numpy as np
import scipy.sparse as sp
from sklearn.cluster import KMeans, SpectralClustering
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import normalize

from dcpfast import SparseMatrix
from dcpfast.auto.reduction import are_words
from dcpfast.auto.settings import Settings
from dcpfast.preprocessing.neighbors import nearest_neighbors


def kmeans(rows, k, seed):
    return KMeans(k, n_init=10, random_state=seed).fit_predict(normalize(rows))


def _reduced(x, seed):
    x = TfidfTransformer().fit_transform(x) if are_words(x, Settings()) else x - x.mean(axis=0)
    return normalize(TruncatedSVD(min(128, x.shape[1]), random_state=seed).fit_transform(x))


def _graph(x, links):
    return nearest_neighbors(x, 10, "auto") if links is None else links


def on_attributes(x, links, k, seed):
    return kmeans(_reduced(x, seed), k, seed)


def on_smoothed_attributes(x, links, k, seed):
    """Two steps of averaging over neighbors, as in SGC (Wu et al. 2019)."""
    adj = SparseMatrix.from_scipy(_graph(x, links)).normalized().to_scipy()
    return kmeans(adj @ (adj @ _reduced(x, seed)), k, seed)


def spectral(x, links, k, seed):
    """Regularized (Qin and Rohe 2013): plain spectral clustering finds only small components."""
    links = _graph(x, links)
    degrees = links.sum(axis=1)
    scales = sp.diags_array((degrees + degrees.mean()) ** -0.5)
    start = np.random.default_rng(seed).standard_normal(len(degrees))
    _, vectors = sp.linalg.eigsh(scales @ links @ scales, k, which="LA", v0=start)
    return kmeans(vectors * (degrees > 0)[:, None], k, seed)


def plain_spectral(x, links, k, seed):
    links = sp.csr_matrix(links)
    links.indices, links.indptr = links.indices.astype(np.int32), links.indptr.astype(np.int32)
    settings = {"affinity": "precomputed", "eigen_solver": "lobpcg", "random_state": seed}
    return SpectralClustering(k, **settings).fit_predict(links)


def bisected(communities, k, low, high, counted=slice(None)):
    """Bisect on the resolution for k communities of at least a tenth of the mean size."""
    tried = []
    for _ in range(10):
        clusters = communities(resolution := (low * high) ** 0.5)
        sizes = np.bincount(clusters[counted])
        count = np.count_nonzero(sizes >= sizes.sum() / (10 * k))
        tried.append((abs(count - k), clusters))
        if count == k:
            break
        low, high = (resolution, high) if count < k else (low, resolution)
    return min(tried, key=lambda trial: trial[0])[1]


def leiden(x, links, k, seed):
    import igraph

    links = _graph(x, links)
    graph = igraph.Graph(links.shape[0], np.transpose(sp.triu(links).nonzero()))

    def communities(resolution):
        random.seed(seed)  # igraph draws from it
        return np.array(graph.community_leiden("modularity", resolution=resolution).membership)

    # Small components stay apart at any resolution, so they are not counted.
    return bisected(communities, k, 0.01, 20, links.sum(axis=1) > 0)


METHODS = {
    "k-means": on_attributes,
    "Spectral": spectral,
    "Leiden": leiden,
    "Smoothed k-means": on_smoothed_attributes,
}
