"""The deep fusion clustering network (Tu, Zhou, Liu, Guo, Cai, Zhu and Cheng 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import leaky_relu, mse_loss

from dcpfast.core.devices import blocks
from dcpfast.estimators.baselines.base import Baseline, presets
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.methods.trainable import KMeans, Part, Term, Terms, Weights
from dcpfast.nn import Batch
from dcpfast.nn.attention import self_attention
from dcpfast.nn.components import Components
from dcpfast.nn.layers import Linear, glorot, layers_of
from dcpfast.nn.stack import Layer, run_stack

_FUSION_LENGTH = 10 / 3  # the paper pretrains the two apart for 30 epochs, and fused for 100


class Dfcn(Baseline):
    """Names that end in _a belong to the autoencoder, and those in _g to the graph autoencoder."""

    is_quadratic = True
    stacks, activations, attribute_copies, pair_arrays = 2, 6, 2, 11
    attended: Tensor | None  # the fitted nodes' codes, once trained. A model of format 1 has none

    def build(self, generator: Generator) -> None:
        width, code = min(self.hparams.n_components, self.n_attributes), self.hparams.embedding_dim
        widths_a = [width, *self.hparams.hidden, code]
        widths_g = [width, *self.hparams.graph_hidden, code]
        self.components = Components(self.n_attributes, width)
        self.encoder_a, self.decoder_a = (
            nn.ModuleList(Linear(*shape, generator) for shape in pairwise(widths))
            for widths in (widths_a, widths_a[::-1])
        )
        self.encoder_g, self.decoder_g = (
            nn.ParameterList(glorot(shape, generator) for shape in pairwise(widths))
            for widths in (widths_g, widths_g[::-1])
        )
        # The share of Z_a in the mixed code, and the weight of the attention.
        self.fusion = nn.Parameter(torch.tensor([0.5, 0], dtype=torch.float32, device="cpu"))
        self.centers = self.empty_centers()
        self.register_buffer("attended", None, persistent=False)

    def terms(self, batch: Batch) -> Terms:
        z, z_a, z_g = self._encode(batch)
        own, q = batch.ops.cluster_kl(z, self.centers)
        self.show({"kmeans": z, "q": q})
        p = batch.ops.target_distribution(q)
        of_a, of_g = (batch.ops.cluster_kl(code, self.centers, p)[0] for code in (z_a, z_g))
        terms = self._decoding_a(z, batch) | self._decoding_g(z, z_g, batch)
        return terms | {"cluster": Term(self.hparams.alpha, (own + of_a + of_g) / 3)}

    def parts(self) -> list[Part]:
        def alone_a(batch: Batch) -> Terms:
            return self._decoding_a(_perceptron(self.components(batch), self.encoder_a), batch)

        def alone_g(batch: Batch) -> Terms:
            z_g = self._convolved(self.components(batch), self.encoder_g, batch)
            return self._decoding_g(z_g, z_g, batch)

        def fused(batch: Batch) -> Terms:
            z, _, z_g = self._encode(batch)
            terms = self._decoding_a(z, batch) | self._decoding_g(z, z_g, batch)
            return terms | self.warm_terms(z, batch)

        of_a = [*self.encoder_a.parameters(), *self.decoder_a.parameters()]
        of_g = [*self.encoder_g, *self.decoder_g]
        return [
            Part("autoencoder", of_a, alone_a, in_batches=True),
            Part("graph encoder", of_g, alone_g, in_batches=False),
            Part("fusion", [*of_a, *of_g, self.fusion], fused, length=_FUSION_LENGTH, is_warm=True),
        ]

    def prepare(self, batch: Batch) -> None:
        self.components.fit(batch)

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        self.centers.copy_(self.first_centers(self._encode(batch)[0], batch, kmeans))

    def finish(self, batch: Batch, kmeans: KMeans) -> None:
        self.attended = self._local(batch)[0].clone()
        self.center_by_kmeans(batch, kmeans)

    def read_out(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Nodes attend to the fitted ones, so that new ones do not depend on each other."""
        if (keys := self.attended) is None:
            return self._encode(batch)[0], self.centers
        z = self._local(batch)[0]
        gains = [(z[rows] @ keys.T).softmax(dim=1) @ keys for rows in blocks(z, len(keys))]
        return z + self.fusion[1] * torch.cat(gains), self.centers

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {
            "components": [*self.components.parameters()],
            "encoder": [*self.encoder_a.parameters()],
            "graph_encoder": [*self.encoder_g],
            "fusion": [self.fusion],
            "centers": [self.centers],
        }

    def weights(self) -> Weights:
        attended = [] if self.attended is None else [self.attended.numpy(force=True)]
        return super().weights() | {"attended": attended}

    def set_weights(self, weights: Weights) -> None:
        super().set_weights(weights)
        self.attended = next(map(torch.tensor, weights["attended"]), None)

    def _local(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        x = self.components(batch)
        z_a, z_g = _perceptron(x, self.encoder_a), self._convolved(x, self.encoder_g, batch)
        return batch.ops.spmm(batch.row_normalized, torch.lerp(z_g, z_a, self.fusion[0])), z_a, z_g

    def _encode(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        z, z_a, z_g = self._local(batch)
        return z + self.fusion[1] * self_attention(z, dense=batch.backend == "reference"), z_a, z_g

    def _convolved(
        self, h: Tensor, weights: nn.ParameterList, batch: Batch, squashed: bool = False
    ) -> Tensor:
        """Each layer is A tanh(H W). The last one has the tanh only if it is `squashed`."""
        for number, weight in enumerate(weights, start=1):
            h = run_stack(h, [Layer(weight)])
            h = h.tanh() if squashed or number < len(weights) else h
            h = batch.ops.spmm(batch.row_normalized, h)
        return h

    def _decoding_a(self, z: Tensor, batch: Batch) -> Terms:
        error = mse_loss(_perceptron(z, self.decoder_a), self.components(batch))
        return {"attributes": Term(1, error)}

    def _decoding_g(self, z: Tensor, z_g: Tensor, batch: Batch) -> Terms:
        adj, decoded = batch.row_normalized, self._convolved(z, self.decoder_g, batch, True)
        return {
            "smoothed": Term(1, mse_loss(decoded, batch.ops.spmm(adj, self.components(batch)))),
            "adjacency": Term(self.hparams.gamma, batch.ops.dual_adjacency_mse(z_g, decoded, adj)),
        }


def _perceptron(h: Tensor, layers: nn.ModuleList) -> Tensor:
    for number, layer in enumerate(layers_of(layers)):
        h = run_stack(leaky_relu(h, 0.2) if number else h, [layer])
    return h


@dataclass(repr=False, eq=False, kw_only=True)
class DFCN(DeepEstimator):
    """The deep fusion clustering network (DFCN), and k-means on its code.

    An autoencoder and a graph autoencoder encode the principal components of the attributes. Their
    codes are mixed, and refined by self-attention. Time is quadratic in the number of nodes. From
    Tu, Zhou, Liu, Guo, Cai, Zhu and Cheng 2021, "Deep Fusion Clustering Network".

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        n_components: The most principal components to keep; 100 by default.
        hidden: The autoencoder's hidden layer widths; (128, 256, 512) by default.
        graph_hidden: The graph autoencoder's hidden layer widths; (128, 256) by default.
        embedding_dim: The width of the codes, d; 20 by default.
        alpha: The weight of the clustering loss; 10 by default.
        gamma: The weight of the error in the decoded links; 0.1 by default.
        pretrain_epochs: The epochs of pretraining for each network alone; 30 by default. The two
            are then pretrained together for 10/3 as many.
        learning_rate: Adam's step size in training; 1e-4 by default.

    The other parameters are those of `dcpfast.SCGC`: `max_clusters`, `init`,
    `pretrain_learning_rate`, `pretrain_batch_size`, `epochs`, `n_init`, `knn`, `knn_metric`,
    `scale`, `layer`, `use_rep`, `batch_key`, `spatial`, `backend`, `precision`, `device`,
    `cuda_graph`, `random_state` and `verbose`. Their defaults are those that go with
    `init="pretrain"`.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster.
        embedding_: (N, d) the fused code.
        cluster_centers_: (K, d) the centers in the embedding.
        quality_: A dict of scores that need no labels.

    The other fitted attributes are those of `dcpfast.SCGC`.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from sklearn.neighbors import kneighbors_graph
        >>> from dcpfast.baselines import DFCN
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = DFCN(3, pretrain_epochs=3, epochs=5, random_state=0)
        >>> labels = model.fit_predict(X, adjacency=kneighbors_graph(X, 5))
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    n_components: int = 100
    hidden: int | Sequence[int] = (128, 256, 512)
    graph_hidden: int | Sequence[int] = (128, 256)
    embedding_dim: int = 20
    alpha: float = 10.0
    gamma: float = 0.1
    learning_rate: float = 1e-4

    _NAME, _METHOD = "dfcn", Dfcn
    _PRESETS = presets(
        acm={"learning_rate": 5e-5},
        dblp={"n_components": 50},
        usps={"n_components": 30, "learning_rate": 1e-3, "knn": 5},
        hhar={"n_components": 50, "learning_rate": 1e-3, "knn": 5},
        reuters={"knn": 5},
    )
