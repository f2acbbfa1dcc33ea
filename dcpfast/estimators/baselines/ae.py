"""An autoencoder (Hinton and Salakhutdinov 2006), and k-means on its code."""

from dataclasses import dataclass

from dcpfast.estimators.baselines.base import (
    KNN,
    AutoencoderBaseline,
    AutoencoderEstimator,
)
from dcpfast.methods.trainable import KMeans, Term, Terms
from dcpfast.nn import Batch


class Ae(AutoencoderBaseline):
    def terms(self, batch: Batch) -> Terms:
        z = self.encoder(batch)
        self.show({"kmeans": z})
        return {"attributes": Term(1, self.decoder(z, batch))} | self.warm_terms(z, batch)

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        self.centers.requires_grad_(False)

    def finish(self, batch: Batch, kmeans: KMeans) -> None:
        self.center_by_kmeans(batch, kmeans)


@dataclass(repr=False, eq=False, kw_only=True)
class AE(AutoencoderEstimator):
    """An autoencoder on the attributes, and k-means on its code.

    After Hinton and Salakhutdinov 2006, "Reducing the Dimensionality of Data with Neural Networks",
    with the layers of `dcpfast.SCGC`. The network does not use the links.

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        epochs: The epochs of training; 50 by default.
        learning_rate: Adam's step size; 2e-4 by default.
        batch_size: The rows in a step; 256 by default.
        pretrain_epochs: The epochs of pretraining, on the same loss; 0 by default.

    The other parameters are those of `dcpfast.SCGC`: `max_clusters`, `hidden`, `embedding_dim`,
    `init`, `pretrain_learning_rate`, `pretrain_batch_size`, `n_init`, `knn`, `knn_metric`, `scale`,
    `layer`, `use_rep`, `batch_key`, `spatial`, `backend`, `precision`, `device`, `cuda_graph`,
    `random_state` and `verbose`. Their defaults are those that go with `init="pretrain"`.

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
        >>> from dcpfast.baselines import AE
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = AE(3, hidden=64, epochs=5, random_state=0)
        >>> labels = model.fit_predict(X)
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    epochs: int = 50
    learning_rate: float = 2e-4
    batch_size: int = 256
    pretrain_epochs: int = 0

    _NAME, _METHOD, _PRESETS = "ae", Ae, KNN
