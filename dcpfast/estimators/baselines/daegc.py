"""Deep attentional embedded graph clustering (Wang, Pan, Hu, Long, Jiang and Zhang 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from torch import Generator, Tensor, nn
from torch.nn.functional import elu, normalize

from dcpfast.estimators.baselines.base import KNN, Baseline, presets
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.methods.trainable import KMeans, Part, Term, Terms
from dcpfast.nn import Batch
from dcpfast.nn.attention import LinkAttention


class Daegc(Baseline):
    is_quadratic = True
    stacks, activations, attribute_copies, pair_arrays, link_bytes = 1, 9, 1, 12, 160

    def build(self, generator: Generator) -> None:
        shapes = pairwise(self.widths(self.hparams.graph_hidden))
        self.layers = nn.ModuleList(LinkAttention(*shape, generator) for shape in shapes)
        self.centers = self.empty_centers()

    def terms(self, batch: Batch) -> Terms:
        z = self._encode(batch)
        cluster, q = batch.ops.cluster_kl(z, self.centers)
        self.show({"q": q})
        return self._decoding(z, batch) | {"cluster": Term(self.hparams.alpha, cluster)}

    def parts(self) -> list[Part]:
        def terms(batch: Batch) -> Terms:
            z = self._encode(batch)
            return self._decoding(z, batch) | self.warm_terms(z, batch)

        return [Part("graph encoder", [*self.layers.parameters()], terms, is_warm=True)]

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        self.centers.copy_(self.first_centers(self._encode(batch), batch, kmeans))

    def read_out(self, batch: Batch) -> tuple[Tensor, Tensor]:
        return self._encode(batch), self.centers

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {"layers": [*self.layers.parameters()], "centers": [self.centers]}

    def _encode(self, batch: Batch) -> Tensor:
        h = batch.first_input()[0]
        for layer in self.layers:
            h = z = elu(layer(h, batch))
        return normalize(z)

    def _decoding(self, z: Tensor, batch: Batch) -> Terms:
        return {"adjacency": Term(1, batch.ops.adjacency_bce(z, batch.looped))}


@dataclass(repr=False, eq=False, kw_only=True)
class DAEGC(DeepEstimator):
    """Deep attentional embedded graph clustering (DAEGC).

    Graph attention layers give a code that predicts the links. After pretraining, the loss adds
    KL(P || Q), where Q holds the soft assignments to the centers and P is their sharpened target.
    Time is quadratic in the number of nodes. From Wang, Pan, Hu, Long, Jiang and Zhang 2019,
    "Attributed Graph Clustering: A Deep Attentional Embedding Approach".

    Args:
        n_clusters: The number of clusters, K, or "auto" to let `GraphClustering` find it.
        graph_hidden: The widths of the hidden attention layers; (256,) by default.
        embedding_dim: The width of the code, d; 16 by default.
        alpha: The weight of KL(P || Q); 10 by default.
        weight_decay: Adam's weight decay, in pretraining too; 0.005 by default.
        epochs: The epochs of training; 100 by default.
        learning_rate: Adam's step size in training; 1e-4 by default.
        pretrain_learning_rate: Adam's step size in pretraining; 0.005 by default.

    The other parameters are those of `dcpfast.SCGC`: `max_clusters`, `init`, `pretrain_epochs`,
    `n_init`, `knn`, `knn_metric`, `scale`, `layer`, `use_rep`, `batch_key`, `spatial`, `backend`,
    `precision`, `device`, `cuda_graph`, `random_state` and `verbose`. Their defaults are those that
    go with `init="pretrain"`.

    Attributes:
        labels_: (N,) each node's cluster. Cluster 0 is the largest.
        confidence_: (N,) each node's soft assignment to its cluster.
        embedding_: (N, d) the code, with rows of unit length.
        cluster_centers_: (K, d) the centers in the embedding.
        quality_: A dict of scores that need no labels.

    The other fitted attributes are those of `dcpfast.SCGC`.

    Example:
        >>> import numpy as np
        >>> from sklearn.datasets import make_blobs
        >>> from sklearn.neighbors import kneighbors_graph
        >>> from dcpfast.baselines import DAEGC
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> model = DAEGC(3, pretrain_epochs=5, epochs=5, random_state=0)
        >>> labels = model.fit_predict(X, adjacency=kneighbors_graph(X, 5))
        >>> np.bincount(labels).tolist()  # the sizes of the clusters
        [30, 20, 10]
    """

    graph_hidden: int | Sequence[int] = (256,)
    embedding_dim: int = 16
    alpha: float = 10.0
    weight_decay: float = 5e-3
    epochs: int = 100
    learning_rate: float = 1e-4
    pretrain_learning_rate: float = 5e-3
    pretrain_batch_size: ClassVar[int] = 0  # type: ignore[misc]  # no parameter: it has no batches

    _NAME, _METHOD = "daegc", Daegc
    _PRESETS = presets(KNN, pubmed={"learning_rate": 1e-3})
