"""The variational graph autoencoder (Kipf and Welling 2016), and k-means on its mean."""

from dataclasses import dataclass

from dcpfast.estimators.baselines.gae import GAE, NoisyGae
from dcpfast.methods.trainable import Term, Terms
from dcpfast.nn import Batch

_MOST_LOG_SPREAD = 10  # unscaled attributes would overflow the exponential


class Vgae(NoisyGae):
    _CODES = 2

    def terms(self, batch: Batch) -> Terms:
        mean, log_spread = self._encode(batch)
        log_spread = log_spread.clamp(max=_MOST_LOG_SPREAD)
        spread = log_spread.exp()
        prior = ((mean.square() + spread.square() - 1) / 2 - log_spread).sum(dim=1).mean()
        terms = self._link_terms(mean + spread * self.noise, batch)
        return terms | {"prior": Term(1 / batch.n_nodes, prior)}


@dataclass(repr=False, eq=False, kw_only=True)
class VGAE(GAE):
    """The variational graph autoencoder (VGAE), and k-means on the mean of its code.

    Graph convolutions give a Gaussian code, which is drawn toward N(0, I). A sample Z of it
    predicts the links as sigmoid(Z Z'). Time is quadratic in the number of nodes. From Kipf and
    Welling 2016, "Variational Graph Auto-Encoders".

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        graph_hidden: The graph encoder's hidden layer widths; (32,) by default.
        embedding_dim: The width of the code, d; 16 by default.
        epochs: The epochs of training; 200 by default.
        learning_rate: Adam's step size; 0.01 by default.
        pretrain_epochs: The epochs of pretraining, on the links' loss alone; 0 by default.

    The other parameters are those of `dcpfast.SCGC`: `max_clusters`, `init`,
    `pretrain_learning_rate`, `n_init`, `knn`, `knn_metric`, `scale`, `layer`, `use_rep`,
    `batch_key`, `spatial`, `backend`, `precision`, `device`, `cuda_graph`, `random_state` and
    `verbose`. Their defaults are those that go with `init="pretrain"`.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster.
        embedding_: (N, d) the mean of the code.
        cluster_centers_: (K, d) the centers in the embedding.
        quality_: A dict of scores that need no labels.

    The other fitted attributes are those of `dcpfast.SCGC`.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from sklearn.neighbors import kneighbors_graph
        >>> from dcpfast.baselines import VGAE
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = VGAE(3, epochs=5, random_state=0)
        >>> labels = model.fit_predict(X, adjacency=kneighbors_graph(X, 5))
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    epochs: int = 200
    learning_rate: float = 0.01

    _NAME, _METHOD = "vgae", Vgae
