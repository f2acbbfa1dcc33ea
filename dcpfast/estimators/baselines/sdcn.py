"""The structural deep clustering network (Bo, Wang, Shi, Zhu, Lu and Cui 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import kl_div

from dcpfast.estimators.baselines.base import AutoencoderBaseline, AutoencoderEstimator
from dcpfast.methods.trainable import KMeans, Term, Terms
from dcpfast.nn import Batch
from dcpfast.nn.backends import Ops
from dcpfast.nn.graph_encoder import convolve
from dcpfast.nn.layers import glorot
from dcpfast.nn.stack import Layer, run_stack


class Sdcn(AutoencoderBaseline):
    """The embedding is the last graph layer's output, whose softmax is Y."""

    reads_links = True
    stacks, activations, attribute_copies = 3, 6, 4

    def build(self, generator: Generator) -> None:
        super().build(generator)
        widths, k = self.widths(self.hparams.hidden), self.n_clusters
        shapes = [*pairwise(widths), (self._last_inputs(widths), k)]
        self.graph_encoder = nn.ParameterList(glorot(shape, generator) for shape in shapes)
        self.means = self.empty_centers(k).requires_grad_(False)

    def terms(self, batch: Batch) -> Terms:
        z, logits = self._encode(batch)
        cluster, q = batch.ops.cluster_kl(z, self.centers)
        self.show({"y": logits, "q": q})
        p = batch.ops.target_distribution(q)
        return {
            "attributes": Term(1, self.decoder(z, batch)),
            "cluster": Term(self.hparams.alpha, cluster),
            "graph": Term(
                self.hparams.beta, kl_div(logits.log_softmax(dim=1), p, reduction="batchmean")
            ),
        }

    def finish(self, batch: Batch, kmeans: KMeans) -> None:
        logits = self._encode(batch)[1]
        members = torch.zeros_like(logits).scatter_(1, logits.argmax(dim=1, keepdim=True), 1)
        self.means.copy_((members / members.sum(dim=0).clamp(min=1)).T @ logits)

    def read_out(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self._encode(batch)[1], self.means

    def soft_assignments(self, z: Tensor, centers: Tensor, ops: Ops) -> Tensor:
        return z.softmax(dim=1)

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return super().stored() | {"graph_encoder": [*self.graph_encoder], "means": [self.means]}

    def _encode(self, batch: Batch) -> tuple[Tensor, Tensor]:
        adj, spmm, (first, *weights, _) = batch.row_normalized, batch.ops.spmm, self.graph_encoder
        *hidden, z = self.encoder.outputs(batch)
        x, first_adj = batch.first_input(adj)
        outputs = [run_stack(x, [Layer(first, adj=first_adj)], rectified=True, spmm=spmm)]
        for level, (own, weight) in enumerate(zip(hidden, weights, strict=True)):
            mixed = self._mix(level, outputs[-1], own)
            outputs.append(convolve(mixed, weight, adj, spmm, rectified=True))
        return z, spmm(adj, self._last_layer(outputs, z))

    def _mix(self, level: int, of_graph: Tensor, of_autoencoder: Tensor) -> Tensor:
        return torch.lerp(of_graph, of_autoencoder, 0.5)

    def _last_layer(self, outputs: list[Tensor], z: Tensor) -> Tensor:
        return (outputs[-1] + z) / 2 @ self.graph_encoder[-1]

    @staticmethod
    def _last_inputs(widths: Sequence[int]) -> int:
        return widths[-1]


@dataclass(repr=False, eq=False, kw_only=True)
class SDCN(AutoencoderEstimator):
    """The structural deep clustering network (SDCN).

    Each layer of an autoencoder feeds a graph convolution. The last of these gives the soft
    assignments Y, which the clusters come from. Q holds the autoencoder's soft assignments, and P
    is their sharpened target. From Bo, Wang, Shi, Zhu, Lu and Cui 2020, "Structural Deep Clustering
    Network".

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        alpha: The weight of KL(P || Q); 0.1 by default.
        beta: The weight of KL(P || Y); 0.01 by default.

    The other parameters are those of `dcpfast.SCGC`: `max_clusters`, `hidden`, `embedding_dim`,
    `init`, `pretrain_epochs`, `pretrain_learning_rate`, `pretrain_batch_size`, `epochs`,
    `learning_rate`, `n_init`, `knn`, `knn_metric`, `scale`, `layer`, `use_rep`, `batch_key`,
    `spatial`, `backend`, `precision`, `device`, `cuda_graph`, `random_state` and `verbose`. Their
    defaults are those that go with `init="pretrain"`.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster.
        embedding_: (N, K) the logits of Y.
        cluster_centers_: (K, K) the mean logits of each cluster.
        quality_: A dict of scores that need no labels.

    The other fitted attributes are those of `dcpfast.SCGC`.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from sklearn.neighbors import kneighbors_graph
        >>> from dcpfast.baselines import SDCN
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = SDCN(3, hidden=64, learning_rate=0.01, epochs=30, random_state=0)
        >>> labels = model.fit_predict(X, adjacency=kneighbors_graph(X, 5))
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    alpha: float = 0.1
    beta: float = 0.01

    _NAME, _METHOD = "sdcn", Sdcn
    _BY_CLUSTER = ("embedding", "centers")
