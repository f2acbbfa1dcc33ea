"""The graph autoencoder (Kipf and Welling 2016), and k-means on its code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

import torch
from torch import Generator, Tensor, nn

from dcpfast.estimators.baselines.base import KNN, Baseline
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.methods.trainable import KMeans, Part, Term, Terms
from dcpfast.nn import Batch, GraphEncoder
from dcpfast.nn.layers import glorot


class Gae(Baseline):
    is_quadratic = True
    stacks, activations, attribute_copies, pair_arrays = 1, 4, 2, 6
    _CODES = 1  # how many the last layer gives, side by side

    def build(self, generator: Generator) -> None:
        *inner, code = self.widths(self.hparams.graph_hidden)
        self.graph_encoder = GraphEncoder([*inner, self._CODES * code], generator, glorot)
        self.centers = self.empty_centers().requires_grad_(False)

    def terms(self, batch: Batch) -> Terms:
        return self._decoding(batch)

    def parts(self) -> list[Part]:
        return [Part("graph encoder", list(self.graph_encoder), self._decoding, is_warm=True)]

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        """The loss has no centers."""

    def finish(self, batch: Batch, kmeans: KMeans) -> None:
        self.center_by_kmeans(batch, kmeans)

    def read_out(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self._encode(batch)[0].contiguous(), self.centers

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {"graph_encoder": [*self.graph_encoder], "centers": [self.centers]}

    def _encode(self, batch: Batch) -> tuple[Tensor, ...]:
        joined = self.graph_encoder.encode(batch, batch.symmetric_normalized)
        codes = joined.chunk(self._CODES, dim=1)
        self.show({"kmeans": codes[0]})
        return codes

    def _decoding(self, batch: Batch) -> Terms:
        return self._link_terms(self._encode(batch)[0], batch)

    def _link_terms(self, z: Tensor, batch: Batch) -> Terms:
        """The links together weigh as much as all other pairs, and each side has half the loss."""
        pairs, links = batch.n_nodes**2, batch.looped.nnz
        others = max(pairs - links, 1)
        error = batch.ops.adjacency_bce(z, batch.looped, pos_weight=others / links)
        return {"adjacency": Term(1, error * (pairs / others / 2))} | self.warm_terms(z, batch)


class NoisyGae(Gae):
    """With a draw from N(0, I) for each node, which VGAE and ARGA both need.

    An epoch's noise is drawn before it and follows from its number, so that a step can be captured
    and a run resumed.
    """

    noise: Tensor

    def build(self, generator: Generator) -> None:
        super().build(generator)
        self._seed = int(torch.randint(2**31, (), generator=generator, device="cpu"))

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        self.register_buffer("noise", self.centers.new_empty(batch.n_nodes, self.centers.shape[1]))
        self.after_epoch(0)

    def after_epoch(self, number: int) -> None:
        generator = Generator(self.noise.device).manual_seed(self._seed + number)
        self.noise.normal_(generator=generator)


@dataclass(repr=False, eq=False, kw_only=True)
class GAE(DeepEstimator):
    """The graph autoencoder (GAE), and k-means on its code.

    Graph convolutions give a code Z that predicts the links as sigmoid(Z Z'). Time is quadratic in
    the number of nodes. From Kipf and Welling 2016, "Variational Graph Auto-Encoders".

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
        >>> from dcpfast.baselines import GAE
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = GAE(3, epochs=5, random_state=0)
        >>> labels = model.fit_predict(X, adjacency=kneighbors_graph(X, 5))
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    graph_hidden: int | Sequence[int] = (32,)
    embedding_dim: int = 16
    epochs: int = 100
    pretrain_epochs: int = 0
    pretrain_batch_size: ClassVar[int] = 0  # type: ignore[misc]  # no parameter: it has no batches

    _NAME, _METHOD, _PRESETS = "gae", Gae, KNN
