from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from dcpfast.estimators.deep import WarmEstimator, by_start
from dcpfast.methods.scgc import Scgc, ScgcStar

_SCHEDULES = by_start(warm=(50, 1e-4, None, 1e-3), pretrain=(200, 1e-3, 30, 1e-3))
_PAPER = {"init": "pretrain", **_SCHEDULES["pretrain"]}
_SHARED: dict[str, dict[str, Any]] = {
    "usps": {"knn": 3},
    "hhar": {"knn": 5, "beta": 10},
    "reuters": {"knn": 3, "pretrain_learning_rate": 1e-4},
    "citeseer": {"pretrain_learning_rate": 1e-4, "learning_rate": 1e-4},
}


def _presets(**published: tuple[float, int, float]) -> dict[str, dict[str, Any]]:
    return {
        name: _PAPER | {"alpha": alpha, "hops": hops, "tau": tau} | _SHARED.get(name, {})
        for name, (alpha, hops, tau) in published.items()
    }


@dataclass(repr=False, eq=False, kw_only=True)
class _Contrastive(WarmEstimator):
    hidden: int | Sequence[int] = (500, 500, 2000)
    alpha: float = 1.0
    beta: float = 0.1
    tau: float = 0.25
    hops: int = 1
    batch_size: int | None = None
    sampling: str = "neighbors"

    _SUPPORTS_SHARDING, _BY_START, _PAPER = True, _SCHEDULES, _PAPER


@dataclass(repr=False, eq=False, kw_only=True)
class SCGC(_Contrastive):
    """Self-supervised contrastive graph clustering (SCGC).

    An autoencoder whose code draws linked nodes together. The links enter only through the loss,
    so new nodes need none. From Kulatilleke, Portmann and Chandra, "SCGC: Self-Supervised
    Contrastive Graph Clustering". By default it starts from the clusters of `GraphClustering`, with
    the paper's layers and losses for acm. `from_preset` follows the paper's whole procedure.

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        max_clusters: The largest K that "auto" tries. None is no limit.
        hidden: The autoencoder's hidden layer widths, from the attributes inward.
        embedding_dim: The width of the code, d.
        alpha: The weight of the contrastive loss.
        beta: The weight of the clustering loss.
        tau: Multiplies the cosines in the contrastive loss; from 0 to 500.
        hops: The length of the walks that define a node's neighbors.
        init: "warm" runs `GraphClustering` first, rescales the inputs, and pretrains the codes to
            give its clusters. "pretrain" follows the paper: k-means on the pretrained codes.
        pretrain_epochs: The epochs of pretraining; 0 skips it. None goes on until a warm start is
            learned, and is otherwise 30.
        pretrain_learning_rate: Adam's step size in pretraining. None is 0.001.
        pretrain_batch_size: The rows in a step of the autoencoder's pretraining.
        epochs: The epochs in which networks and centers are trained together. None is 50 after a
            warm start, and otherwise 200.
        learning_rate: Adam's step size in those epochs. None is 0.0001 after a warm start, and
            otherwise 0.001.
        batch_size: The nodes in a step. None is the whole graph, if that fits in memory.
        sampling: "neighbors" keeps linked nodes together in a batch. "uniform" draws them at
            random, as published, which leaves a small batch of a large graph almost no links.
        n_init: The restarts of k-means.
        knn: The nearest neighbors that each node is linked to if no links are given.
        knn_metric: "cosine" or "euclidean". "auto" is cosine for sparse attributes.
        scale: Whether to rescale the attributes. "auto" rescales data frames and the raw counts
            in an AnnData, and takes a matrix as it is.
        layer: The layer of an AnnData to take in place of X. "raw" is its `.raw`.
        use_rep: The key in an AnnData's `obsm` to take in place of X, such as "X_pca".
        batch_key: A column of `obs` or of a data frame. The differences between its groups are
            removed, also from new nodes.
        spatial: Whether to find the domains of a tissue, by linking cells within each section.
        backend: "native" for the compiled kernels, or "reference" for torch with N x N arrays.
        precision: "fp32", "bf16" or (on a GPU) "tf32", for the dense layers in training.
        device: "cpu", "cuda" or "cuda:N". "auto" takes a working GPU if the fit is long enough.
        cuda_graph: Whether a GPU replays each training step as a CUDA graph.
        random_state: A seed or a numpy generator. With None, fits differ from each other.
        verbose: Whether to show progress bars.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster; not a calibrated probability.
        embedding_: (N, d) the encoder's code.
        cluster_centers_: (K, d) the centers in the embedding.
        n_clusters_: K. An empty cluster is dropped, so it can be less than `n_clusters`.
        quality_: A dict of scores that need no labels: "modularity", "conductance" (lower is
            better), "silhouette" and "stability".
        candidates_: A list of each K that "auto" tried, with its scores, best first; else empty.
        adjacency_: (N, N) the given links or else the nearest neighbors, as a symmetric CSR array.
        columns_: A dict that says how the columns of X were encoded; empty if X was used as it is.
        history_: A dict of each unweighted loss term by training epoch, and the weighted "total".
        seconds_: A dict of the time in the epochs ("train") and the other steps ("pretrain").
        batch_size_: The nodes in a step, or None if training took the whole graph.
        n_features_in_: The number of columns of X, if it had any.
        feature_names_in_: The names of those columns, if all are strings.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from sklearn.neighbors import kneighbors_graph
        >>> from dcpfast import SCGC
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = SCGC(3, hidden=64, random_state=0)
        >>> labels = model.fit_predict(X, adjacency=kneighbors_graph(X, 5))
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
        >>> np.array_equal(model.predict(X), labels)  # it assigns rows without their links
        True
    """

    alpha: float = 0.5
    hops: int = 2

    _NAME, _METHOD = "scgc", Scgc
    _PRESETS = _presets(
        usps=(1, 4, 0.5),
        hhar=(1, 4, 2.25),
        reuters=(3, 3, 1),
        acm=(0.5, 2, 0.25),
        dblp=(0.5, 1, 0.25),
        citeseer=(1, 1, 0.25),
    )


class SCGCStar(_Contrastive):
    """SCGC*, the lighter variant of self-supervised contrastive graph clustering.

    An encoder whose code draws linked nodes together. Unlike `SCGC`, it counts walks of every
    length up to `hops`, and drops the decoder after pretraining, which about halves the time of an
    epoch. New nodes need no links. From Kulatilleke, Portmann and Chandra, "SCGC: Self-Supervised
    Contrastive Graph Clustering". By default it starts from the clusters of `GraphClustering`, with
    the paper's layers and losses for acm. `from_preset` follows the paper's whole procedure.

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        max_clusters: The largest K that "auto" tries. None is no limit.
        hidden: The autoencoder's hidden layer widths, from the attributes inward.
        embedding_dim: The width of the code, d.
        alpha: The weight of the contrastive loss.
        beta: The weight of the clustering loss.
        tau: Multiplies the cosines in the contrastive loss; from 0 to 500.
        hops: The length of the longest walks that define a node's neighbors.
        init: "warm" runs `GraphClustering` first, rescales the inputs, and pretrains the codes to
            give its clusters. "pretrain" follows the paper: k-means on the pretrained codes.
        pretrain_epochs: The epochs of pretraining; 0 skips it. None goes on until a warm start is
            learned, and is otherwise 30.
        pretrain_learning_rate: Adam's step size in pretraining. None is 0.001.
        pretrain_batch_size: The rows in a step of the autoencoder's pretraining.
        epochs: The epochs in which networks and centers are trained together. None is 50 after a
            warm start, and otherwise 200.
        learning_rate: Adam's step size in those epochs. None is 0.0001 after a warm start, and
            otherwise 0.001.
        batch_size: The nodes in a step. None is the whole graph, if that fits in memory.
        sampling: "neighbors" keeps linked nodes together in a batch. "uniform" draws them at
            random, as published, which leaves a small batch of a large graph almost no links.
        n_init: The restarts of k-means.
        knn: The nearest neighbors that each node is linked to if no links are given.
        knn_metric: "cosine" or "euclidean". "auto" is cosine for sparse attributes.
        scale: Whether to rescale the attributes. "auto" rescales data frames and the raw counts
            in an AnnData, and takes a matrix as it is.
        layer: The layer of an AnnData to take in place of X. "raw" is its `.raw`.
        use_rep: The key in an AnnData's `obsm` to take in place of X, such as "X_pca".
        batch_key: A column of `obs` or of a data frame. The differences between its groups are
            removed, also from new nodes.
        spatial: Whether to find the domains of a tissue, by linking cells within each section.
        backend: "native" for the compiled kernels, or "reference" for torch with N x N arrays.
        precision: "fp32", "bf16" or (on a GPU) "tf32", for the dense layers in training.
        device: "cpu", "cuda" or "cuda:N". "auto" takes a working GPU if the fit is long enough.
        cuda_graph: Whether a GPU replays each training step as a CUDA graph.
        random_state: A seed or a numpy generator. With None, fits differ from each other.
        verbose: Whether to show progress bars.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster; not a calibrated probability.
        embedding_: (N, d) the encoder's code.
        cluster_centers_: (K, d) the centers in the embedding.
        n_clusters_: K. An empty cluster is dropped, so it can be less than `n_clusters`.
        quality_: A dict of scores that need no labels: "modularity", "conductance" (lower is
            better), "silhouette" and "stability".
        candidates_: A list of each K that "auto" tried, with its scores, best first; else empty.
        adjacency_: (N, N) the given links or else the nearest neighbors, as a symmetric CSR array.
        columns_: A dict that says how the columns of X were encoded; empty if X was used as it is.
        history_: A dict of each unweighted loss term by training epoch, and the weighted "total".
        seconds_: A dict of the time in the epochs ("train") and the other steps ("pretrain").
        batch_size_: The nodes in a step, or None if training took the whole graph.
        n_features_in_: The number of columns of X, if it had any.
        feature_names_in_: The names of those columns, if all are strings.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from sklearn.neighbors import kneighbors_graph
        >>> from dcpfast import SCGCStar
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = SCGCStar(3, hidden=64, random_state=0)
        >>> labels = model.fit_predict(X, adjacency=kneighbors_graph(X, 5))
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
        >>> np.array_equal(model.predict(X), labels)  # it assigns rows without their links
        True
    """

    _NAME, _METHOD = "scgc-star", ScgcStar
    _PRESETS = _presets(
        usps=(4, 4, 0.25),
        hhar=(1, 3, 2.25),
        reuters=(0.5, 3, 0.25),
        acm=(1, 1, 0.25),
        dblp=(1, 1, 0.25),
        citeseer=(1, 1, 0.25),
    )
