"""Deep embedded clustering (Xie, Girshick and Farhadi 2016)."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dcpfast.estimators.baselines.base import AutoencoderBaseline, AutoencoderEstimator
from dcpfast.methods.trainable import KMeans, Term, Terms
from dcpfast.nn import Batch


class Dec(AutoencoderBaseline):
    activations, attribute_copies = 1, 1
    clusters: Tensor  # before the last step
    moved: Tensor  # the share of the nodes that the step before it gave another cluster

    def terms(self, batch: Batch) -> Terms:
        cluster, q = batch.ops.cluster_kl(self.encoder(batch), self.centers)
        self.show({"q": q})
        clusters = q.argmax(dim=1)
        self.moved.copy_((clusters != self.clusters).float().mean())
        self.clusters.copy_(clusters)
        return {"cluster": Term(1, cluster)}

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        super().start(batch, kmeans)
        del self.decoder
        self.register_buffer("clusters", torch.full((batch.n_nodes,), -1, device=batch.device))
        self.register_buffer("moved", torch.ones(1, device=batch.device))

    def has_converged(self) -> bool:
        return self.moved.item() < self.hparams.tol


@dataclass(repr=False, eq=False, kw_only=True)
class DEC(AutoencoderEstimator):
    """Deep embedded clustering (DEC).

    It pretrains an autoencoder on the attributes, drops the decoder, and trains the encoder and the
    centers on KL(P || Q), where Q holds the soft assignments to the centers and P is their
    sharpened target. The network does not use the links. From Xie, Girshick and Farhadi 2016,
    "Unsupervised Deep Embedding for Clustering Analysis".

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        tol: Training ends early once a step moves less than this share of the nodes to another
            cluster; 0.001 by default.

    The other parameters are those of `dcpfast.SCGC`: `max_clusters`, `hidden`, `embedding_dim`,
    `init`, `pretrain_epochs`, `pretrain_learning_rate`, `pretrain_batch_size`, `epochs`,
    `learning_rate`, `n_init`, `knn`, `knn_metric`, `scale`, `layer`, `use_rep`, `batch_key`,
    `spatial`, `backend`, `precision`, `device`, `cuda_graph`, `random_state` and `verbose`. Their
    defaults are those that go with `init="pretrain"`.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster.
        embedding_: (N, d) the encoder's code.
        cluster_centers_: (K, d) the centers in the embedding.
        quality_: A dict of scores that need no labels.

    The other fitted attributes are those of `dcpfast.SCGC`.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from dcpfast.baselines import DEC
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = DEC(3, hidden=64, pretrain_epochs=5, epochs=5, random_state=0)
        >>> labels = model.fit_predict(X)
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    tol: float = 1e-3

    _NAME, _METHOD = "dec", Dec
