"""Deep attentional embedded graph clustering (Wang, Pan, Hu, Long, Jiang and Zhang 2019)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

from torch import Generator, Tensor, nn
from torch.nn.functional import elu, normalize

from dcpfast.core.graph import Graph
from dcpfast.estimators.baselines.presets import NEIGHBORS, presets
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.estimators.memory_estimate import Load
from dcpfast.methods.base import CenterMethod, KMeans, Part, Term, Terms, empty_centers
from dcpfast.nn.attention import LinkAttention
from dcpfast.nn.inputs import first_input


class Daegc(CenterMethod):
    reads_links = True

    def __init__(
        self,
        widths: Sequence[int],
        n_clusters: int,
        alpha: float,
        backend: str,
        generator: Generator,
    ) -> None:
        super().__init__(backend)
        self.layers = nn.ModuleList(LinkAttention(*shape, generator) for shape in pairwise(widths))
        self.centers, self.alpha = empty_centers(n_clusters, widths[-1]), alpha

    def terms(self, graph: Graph) -> Terms:
        z = self._encode(graph)
        cluster, q = self.ops.cluster_kl(z, self.centers)
        self.show({"q": q})
        return self._decoding(z, graph) | {"cluster": Term(self.alpha, cluster)}

    def parts(self) -> list[Part]:
        def terms(graph: Graph) -> Terms:
            z = self._encode(graph)
            return self._decoding(z, graph) | self._guidance(z, graph)

        return [Part("graph encoder", [*self.layers.parameters()], terms, in_batches=False)]

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        self.centers.copy_(self._first_centers(self._encode(graph), len(self.centers), kmeans))

    def read_out(self, graph: Graph) -> tuple[Tensor, Tensor]:
        return self._encode(graph), self.centers

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {"layers": [*self.layers.parameters()], "centers": [self.centers]}

    def _encode(self, graph: Graph) -> Tensor:
        h = first_input(graph)[0]
        for layer in self.layers:
            h = z = elu(layer(h, graph, dense=self.backend == "reference"))
        return normalize(z)

    def _decoding(self, z: Tensor, graph: Graph) -> Terms:
        return {"adjacency": Term(1, self.ops.adjacency_bce(z, graph.looped))}


@dataclass(repr=False, eq=False, kw_only=True)
class DAEGC(DeepEstimator):
    """Attention layers whose code predicts the links, plus `alpha` KL(P || Q).

    `weight_decay` is Adam's, in pretraining too. Time is quadratic in N.
    """

    graph_hidden: int | Sequence[int] = (256,)
    embedding_dim: int = 16
    alpha: float = 10.0
    weight_decay: float = 5e-3
    epochs: int = 100
    learning_rate: float = 1e-4
    pretrain_learning_rate: float = 5e-3
    pretrain_batch_size: ClassVar[int] = 0  # type: ignore[misc]  # no parameter: it has no batches

    _NAME, _LOAD = "daegc", Load(stacks=1, layers=9, attributes=1, pairs=12, link_bytes=160)
    _PRESETS = presets(NEIGHBORS, pubmed={"learning_rate": 1e-3})

    def _build(self, n_attributes: int, n_clusters: int, generator: Generator) -> Daegc:
        widths = self._widths(n_attributes, self.graph_hidden)
        return Daegc(widths, n_clusters, self.alpha, self.backend, generator)
