"""Improved deep embedded clustering (Guo, Gao, Liu and Yin 2017)."""

from dataclasses import dataclass

from dcpfast.estimators.baselines.base import AutoencoderBaseline, AutoencoderEstimator
from dcpfast.methods.trainable import Term, Terms
from dcpfast.nn import Batch


class Idec(AutoencoderBaseline):
    def terms(self, batch: Batch) -> Terms:
        z = self.encoder(batch)
        cluster, q = batch.ops.cluster_kl(z, self.centers)
        self.show({"q": q})
        return {
            "attributes": Term(1, self.decoder(z, batch)),
            "cluster": Term(self.hparams.alpha, cluster),
        }


@dataclass(repr=False, eq=False, kw_only=True)
class IDEC(AutoencoderEstimator):
    """Improved deep embedded clustering (IDEC): DEC that keeps its decoder.

    After pretraining, the loss is the error in the decoded attributes plus KL(P || Q), where Q
    holds the soft assignments to the centers and P is their sharpened target. The network does not
    use the links. From Guo, Gao, Liu and Yin 2017, "Improved Deep Embedded Clustering with Local
    Structure Preservation".

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        alpha: The weight of KL(P || Q); 0.1 by default.

    The other parameters are those of `dcpfast.SCGC`: `max_clusters`, `hidden`, `embedding_dim`,
    `init`, `pretrain_epochs`, `pretrain_learning_rate`, `pretrain_batch_size`, `epochs`,
    `learning_rate`, `n_init`, `knn`, `knn_metric`, `scale`, `layer`, `use_rep`, `batch_key`,
    `spatial`, `backend`, `precision`, `device`, `cuda_graph`, `random_state` and `verbose`. Their
    defaults are those that go with `init="pretrain"`.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster.
        embedding_: (N, d) the autoencoder's code.
        cluster_centers_: (K, d) the centers in the embedding.
        quality_: A dict of scores that need no labels.

    The other fitted attributes are those of `dcpfast.SCGC`.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from dcpfast.baselines import IDEC
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = IDEC(3, hidden=64, pretrain_epochs=5, epochs=5, random_state=0)
        >>> labels = model.fit_predict(X)
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    alpha: float = 0.1

    _NAME, _METHOD = "idec", Idec
