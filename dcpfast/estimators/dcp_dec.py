from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

from dcpfast.estimators.deep import WarmEstimator, by_start
from dcpfast.methods.dcp_dec import DcpDec

_COLUMNS = ("hidden", "graph_hidden", "epochs", "alpha", "beta", "gamma", "reconstruction_weight")
_PUBLISHED = {
    "citeseer": ((256,), (256,), 200, 0.75, 0.1, 1, 1),
    "cora": ((256,), (256,), 200, 0.15, 0.25, 0.7, 40),
    "pubmed": ((1024, 512, 256), (256,), 200, 0.1, 0.05, 0.8, 10),
    "acm": ((512,), (512,), 500, 0.1, 0.8, 0.4, 40),
    "dblp": ((512,), (512,), 500, 0.05, 0.85, 1, 40),
    "usps": ((1024, 512, 512, 256), (256,), 500, 1, 0.55, 0.8, 40),
    "hhar": ((1024, 256, 256, 256), (256,), 500, 0.9, 0.45, 0.7, 40),
    "reuters": ((1024, 512, 256), (256,), 500, 0.9, 0.95, 0.1, 10),
    "lfr": ((512, 256), (256,), 1000, 0.1, 0.01, 0.5, 1),
    "lfr-10": ((256,), (256,), 1000, 0.1, 0.01, 0.5, 1),  # at 10% attribute noise
}
_SCHEDULES = by_start(warm=(50, 1e-4, None, 3e-3), pretrain=(200, 1e-3, 50, 1e-3))
_PAPER = {"init": "pretrain", **_SCHEDULES["pretrain"]}
_OTHER = {"usps": {"knn": 5}, "hhar": {"knn": 6}, "reuters": {"knn": 10}}


@dataclass(repr=False, eq=False, kw_only=True)
class DCPDEC(WarmEstimator):
    """Deep embedded clustering with distribution consistency preservation (DCP-DEC).

    An autoencoder clusters the attributes, a graph encoder clusters attributes and links, and a
    loss term makes them agree. From Zheng, Jia, Yu and Li, "Deep Embedded Clustering with
    Distribution Consistency Preservation for Attributed Networks". By default it starts from the
    clusters of `GraphClustering`, with the paper's layers and losses for citeseer. `from_preset`
    follows the paper's whole procedure.

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        max_clusters: The largest K that "auto" tries. None is no limit.
        hidden: The autoencoder's hidden layer widths, from the attributes inward.
        graph_hidden: The graph encoder's hidden layer widths.
        embedding_dim: The width of both codes, d.
        alpha: The weight of the autoencoder's clustering loss.
        beta: The weight of the graph encoder's clustering loss.
        gamma: The weight of the KL divergence between their soft assignments.
        reconstruction_weight: The weight of the error in the decoded attributes.
        form: "code" follows the authors' code. "paper" normalizes the links symmetrically and
            decodes them with a sigmoid, which takes time quadratic in N.
        readout: Where the clusters come from: the soft assignments of the graph encoder ("qg") or
            the autoencoder ("qa"), or k-means on their codes ("kmeans-zg", "kmeans-za").
        init: "warm" runs `GraphClustering` first, rescales the inputs, and pretrains the codes to
            give its clusters. "pretrain" follows the paper: k-means on the pretrained codes.
        pretrain_epochs: The epochs of pretraining; 0 skips it. None goes on until a warm start is
            learned, and is otherwise 50.
        pretrain_learning_rate: Adam's step size in pretraining. None is 0.003 for a warm start,
            and otherwise 0.001.
        pretrain_batch_size: The rows in a step of the autoencoder's pretraining.
        epochs: The epochs in which networks and centers are trained together. None is 50 after a
            warm start, and otherwise 200.
        learning_rate: Adam's step size in those epochs. None is 0.0001 after a warm start, and
            otherwise 0.001.
        batch_size: The nodes in a step. None is the whole graph, if that fits in memory.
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
        embedding_: (N, d) the code of the network that `readout` names.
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
        >>> from dcpfast import DCPDEC
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = DCPDEC(3, random_state=0)
        >>> labels = model.fit_predict(X, adjacency=kneighbors_graph(X, 5))
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
        >>> model.embedding_.shape
        (60, 64)
    """

    hidden: int | Sequence[int] = (256,)
    graph_hidden: int | Sequence[int] = (256,)
    embedding_dim: int = 64
    alpha: float = 0.75
    beta: float = 0.1
    gamma: float = 1.0
    reconstruction_weight: float = 1.0
    form: str = "code"
    readout: str = "qg"
    batch_size: int | None = None

    _NAME, _METHOD, _SUPPORTS_SHARDING = "dcp-dec", DcpDec, True
    _BY_START, _PAPER = _SCHEDULES, _PAPER
    _PRESETS: ClassVar[dict[str, dict[str, Any]]] = {
        name: _PAPER | dict(zip(_COLUMNS, row, strict=True)) | _OTHER.get(name, {})
        for name, row in _PUBLISHED.items()
    }
