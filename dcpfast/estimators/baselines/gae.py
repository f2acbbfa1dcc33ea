"""The graph autoencoder (Kipf and Welling 2016), and k-means on its code."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar

from torch import Generator, Tensor, nn

from dcpfast.core.graph import Graph
from dcpfast.estimators.baselines.presets import NEIGHBORS
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.estimators.memory_estimate import Load
from dcpfast.methods.base import CenterMethod, KMeans, Part, Term, Terms, empty_centers
from dcpfast.nn import GraphEncoder
from dcpfast.nn.layers import glorot


class Gae(CenterMethod):
    reads_links = True
    _CODES = 1  # how many the last layer gives, side by side

    def __init__(
        self, widths: Sequence[int], n_clusters: int, backend: str, generator: Generator
    ) -> None:
        super().__init__(backend)
        *inner, code = widths
        self.graph_encoder = GraphEncoder([*inner, self._CODES * code], generator, glorot)
        self.centers = empty_centers(n_clusters, code).requires_grad_(False)

    def terms(self, graph: Graph) -> Terms:
        return self._decoding(graph)

    def parts(self) -> list[Part]:
        return [Part("graph encoder", list(self.graph_encoder), self._decoding, in_batches=False)]

    def finish(self, graph: Graph, kmeans: KMeans) -> None:
        self._center_by_kmeans(graph, kmeans)

    def read_out(self, graph: Graph) -> tuple[Tensor, Tensor]:
        return self._encode(graph)[0].contiguous(), self.centers

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {"graph_encoder": [*self.graph_encoder], "centers": [self.centers]}

    def _encode(self, graph: Graph) -> tuple[Tensor, ...]:
        joined = self.graph_encoder.encode(graph, graph.symmetric_normalized, self.ops.spmm)
        codes = joined.chunk(self._CODES, dim=1)
        self.show({"kmeans": codes[0]})
        return codes

    def _decoding(self, graph: Graph) -> Terms:
        return self._link_terms(self._encode(graph)[0], graph)

    def _link_terms(self, z: Tensor, graph: Graph) -> Terms:
        """The links together weigh as much as all other pairs, and each side has half the loss."""
        pairs, links = graph.n_nodes**2, graph.looped.nnz
        others = max(pairs - links, 1)
        error = self.ops.adjacency_bce(z, graph.looped, pos_weight=others / links)
        return {"adjacency": Term(1, error * (pairs / others / 2))} | self._guidance(z, graph)


@dataclass(repr=False, eq=False, kw_only=True)
class GAE(DeepEstimator):
    """Graph layers whose code Z predicts the links as sigmoid(Z Z'). Time is quadratic in N."""

    graph_hidden: int | Sequence[int] = (32,)
    embedding_dim: int = 16
    epochs: int = 100
    pretrain_epochs: int = 0
    pretrain_batch_size: ClassVar[int] = 0  # type: ignore[misc]  # no parameter: it has no batches

    _NAME, _PRESETS, _LOAD = "gae", NEIGHBORS, Load(stacks=1, layers=4, attributes=2, pairs=6)
    _METHOD: ClassVar[type[Gae]] = Gae

    def _build(self, n_attributes: int, n_clusters: int, generator: Generator) -> Gae:
        widths = self._widths(n_attributes, self.graph_hidden)
        return self._METHOD(widths, n_clusters, self.backend, generator)
