"""The adversarially regularized graph autoencoder (Pan, Hu, Long, Jiang, Yao and Zhang 2018)."""

from itertools import pairwise

from torch import Generator, nn
from torch.nn.functional import softplus

from dcpfast.estimators.baselines.gae import GAE, NoisyGae
from dcpfast.methods.trainable import Term, Terms
from dcpfast.nn import Batch
from dcpfast.nn.layers import Linear, layers_of
from dcpfast.nn.stack import Layer, run_stack

_DISCRIMINATOR = (16, 64, 1)


class Arga(NoisyGae):
    """Both players step at once. Each one's term takes the other as a constant."""

    def build(self, generator: Generator) -> None:
        super().build(generator)
        shapes = pairwise([self.hparams.embedding_dim, *_DISCRIMINATOR])
        self.discriminator = nn.ModuleList(Linear(*shape, generator) for shape in shapes)

    def terms(self, batch: Batch) -> Terms:
        (z,) = self._encode(batch)
        layers = layers_of(self.discriminator)
        fixed = [Layer(w.detach(), None if b is None else b.detach()) for w, b, _ in layers]
        of_noise, of_code = run_stack(self.noise, layers), run_stack(z.detach(), layers)
        return self._link_terms(z, batch) | {
            "discriminator": Term(1, (softplus(-of_noise) + softplus(of_code)).mean()),
            "generator": Term(1, softplus(-run_stack(z, fixed)).mean()),
        }


class ARGA(GAE):
    """The adversarially regularized graph autoencoder (ARGA), and k-means on its code.

    Graph convolutions give a code Z that predicts the links as sigmoid(Z Z'), and that a small
    discriminator should mistake for N(0, I). Time is quadratic in the number of nodes. From Pan,
    Hu, Long, Jiang, Yao and Zhang 2018, "Adversarially Regularized Graph Autoencoder for Graph
    Embedding".

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        graph_hidden: The graph encoder's hidden layer widths; (32,) by default.
        embedding_dim: The width of the code, d; 16 by default.
        epochs: The epochs of training; 100 by default.
        pretrain_epochs: The epochs of pretraining, on the links' loss alone; 0 by default.

    The other parameters are those of `dcpfast.SCGC`: `max_clusters`, `init`,
    `pretrain_learning_rate`, `learning_rate`, `n_init`, `knn`, `knn_metric`, `scale`, `layer`,
    `use_rep`, `batch_key`, `spatial`, `backend`, `precision`, `device`, `cuda_graph`,
    `random_state` and `verbose`. Their defaults are those that go with `init="pretrain"`.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster.
        embedding_: (N, d) the graph encoder's code.
        cluster_centers_: (K, d) the centers in the embedding.
        quality_: A dict of scores that need no labels.

    The other fitted attributes are those of `dcpfast.SCGC`.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from sklearn.neighbors import kneighbors_graph
        >>> from dcpfast.baselines import ARGA
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = ARGA(3, epochs=5, random_state=0)
        >>> labels = model.fit_predict(X, adjacency=kneighbors_graph(X, 5))
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    _NAME, _METHOD = "arga", Arga
