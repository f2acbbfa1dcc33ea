"""The attention-driven graph clustering network (Peng, Liu, Jia and Hou 2021)."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import leaky_relu, normalize

from dcpfast.estimators.baselines.base import presets
from dcpfast.estimators.baselines.sdcn import SDCN, Sdcn
from dcpfast.nn.layers import InputLinear
from dcpfast.nn.stack import Layer, run_stack


class Agcn(Sdcn):
    activations = 8

    def build(self, generator: Generator) -> None:
        super().build(generator)
        widths = self.widths(self.hparams.hidden)
        shapes = [*((2 * w, 2) for w in widths[1:-1]), (self._last_inputs(widths), len(widths))]
        self.attention = nn.ModuleList(InputLinear(*shape, generator) for shape in shapes)

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return super().stored() | {"attention": [*self.attention.parameters()]}

    def _mix(self, level: int, of_graph: Tensor, of_autoencoder: Tensor) -> Tensor:
        weight, bias = self.attention[level].parameters()
        shares = _shares(_products([of_autoencoder, of_graph], weight).sum(dim=1) + bias)
        return torch.addcmul(shares[:, :1] * of_graph, shares[:, 1:], of_autoencoder)

    def _last_layer(self, outputs: list[Tensor], z: Tensor) -> Tensor:
        """A node's share scales its row of a product just as it would scale the wide input."""
        weight, bias = self.attention[-1].parameters()
        products = _products([*outputs, z], torch.cat([weight, self.graph_encoder[-1]], dim=1))
        shares = _shares(products[..., : len(bias)].sum(dim=1) + bias)
        return (shares[..., None] * products[..., len(bias) :]).sum(dim=1)

    @staticmethod
    def _last_inputs(widths: Sequence[int]) -> int:
        return sum(widths[1:]) + widths[-1]


def _products(inputs: list[Tensor], weight: Tensor) -> Tensor:
    """(N, inputs, columns): the terms of `cat(inputs, 1) @ weight`, without the joined copy."""
    pairs = zip(inputs, weight.split([h.shape[1] for h in inputs]), strict=True)
    return torch.stack([run_stack(h, [Layer(rows)]) for h, rows in pairs], dim=1)


def _shares(scores: Tensor) -> Tensor:
    return normalize(leaky_relu(scores).softmax(dim=1))


class AGCN(SDCN):
    """The attention-driven graph clustering network (AGCN).

    Like `SDCN`, it mixes the layers of an autoencoder into graph convolutions, but learns attention
    between the two networks and over the layers. The clusters come from the last layer's soft
    assignments Y. Q holds the autoencoder's soft assignments, and P is their sharpened target. From
    Peng, Liu, Jia and Hou 2021, "Attention-driven Graph Clustering Network".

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
        >>> from dcpfast.baselines import AGCN
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = AGCN(3, hidden=64, learning_rate=0.01, epochs=30, random_state=0)
        >>> labels = model.fit_predict(X, adjacency=kneighbors_graph(X, 5))
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    _NAME, _METHOD = "agcn", Agcn
    _PRESETS = presets(
        SDCN._PRESETS,
        usps={"alpha": 1000, "beta": 1000},
        hhar={"alpha": 1, "beta": 0.1},
        reuters={"alpha": 10, "beta": 10},
    )
