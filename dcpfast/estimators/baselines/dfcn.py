"""The deep fusion clustering network (Tu, Zhou, Liu, Guo, Cai, Zhu and Cheng 2021)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import leaky_relu, mse_loss

from dcpfast.core.devices import blocks
from dcpfast.core.graph import Graph
from dcpfast.estimators.baselines.presets import presets
from dcpfast.estimators.deep import DeepEstimator
from dcpfast.estimators.memory_estimate import Load
from dcpfast.methods.base import CenterMethod, KMeans, Part, Term, Terms, Weights, empty_centers
from dcpfast.nn.attention import self_attention
from dcpfast.nn.components import Components
from dcpfast.nn.layers import Linear, glorot, layers_of
from dcpfast.nn.stack import Layer, run_stack

_FUSION_LENGTH = 10 / 3  # the paper pretrains the two apart for 30 epochs, and fused for 100


class Dfcn(CenterMethod):
    """Names that end in _a belong to the autoencoder, and those in _g to the graph autoencoder."""

    reads_links = True
    alpha: float
    gamma: float
    attended: Tensor | None  # the fitted nodes' codes, once trained. A model of format 1 has none

    def __init__(
        self,
        components: Components,
        widths_a: Sequence[int],
        widths_g: Sequence[int],
        n_clusters: int,
        backend: str,
        generator: Generator,
    ) -> None:
        super().__init__(backend)
        self.components = components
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
        self.centers = empty_centers(n_clusters, widths_a[-1])
        self.register_buffer("attended", None, persistent=False)

    def terms(self, graph: Graph) -> Terms:
        z, z_a, z_g = self._encode(graph)
        own, q = self.ops.cluster_kl(z, self.centers)
        self.show({"kmeans": z, "q": q})
        p = self.ops.target_distribution(q)
        of_a, of_g = (self.ops.cluster_kl(code, self.centers, p)[0] for code in (z_a, z_g))
        terms = self._decoding_a(z, graph) | self._decoding_g(z, z_g, graph)
        return terms | {"cluster": Term(self.alpha, (own + of_a + of_g) / 3)}

    def parts(self) -> list[Part]:
        def alone_a(graph: Graph) -> Terms:
            return self._decoding_a(_perceptron(self.components(graph), self.encoder_a), graph)

        def alone_g(graph: Graph) -> Terms:
            z_g = self._convolved(self.components(graph), self.encoder_g, graph)
            return self._decoding_g(z_g, z_g, graph)

        def fused(graph: Graph) -> Terms:
            z, _, z_g = self._encode(graph)
            terms = self._decoding_a(z, graph) | self._decoding_g(z, z_g, graph)
            return terms | self._guidance(z, graph)

        of_a = [*self.encoder_a.parameters(), *self.decoder_a.parameters()]
        of_g = [*self.encoder_g, *self.decoder_g]
        return [
            Part("autoencoder", of_a, alone_a, in_batches=True),
            Part("graph encoder", of_g, alone_g, in_batches=False),
            Part("fusion", [*of_a, *of_g, self.fusion], fused, False, _FUSION_LENGTH),
        ]

    def prepare(self, graph: Graph) -> None:
        self.components.fit(graph)

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        self.centers.copy_(self._first_centers(self._encode(graph)[0], len(self.centers), kmeans))

    def finish(self, graph: Graph, kmeans: KMeans) -> None:
        self.attended = self._local(graph)[0].clone()
        self._center_by_kmeans(graph, kmeans)

    def read_out(self, graph: Graph) -> tuple[Tensor, Tensor]:
        """Nodes attend to the fitted ones, so that new ones do not depend on each other."""
        if (keys := self.attended) is None:
            return self._encode(graph)[0], self.centers
        z = self._local(graph)[0]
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

    def _local(self, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        x = self.components(graph)
        z_a, z_g = _perceptron(x, self.encoder_a), self._convolved(x, self.encoder_g, graph)
        return self.ops.spmm(graph.row_normalized, torch.lerp(z_g, z_a, self.fusion[0])), z_a, z_g

    def _encode(self, graph: Graph) -> tuple[Tensor, Tensor, Tensor]:
        z, z_a, z_g = self._local(graph)
        return z + self.fusion[1] * self_attention(z, dense=self.backend == "reference"), z_a, z_g

    def _convolved(
        self, h: Tensor, weights: nn.ParameterList, graph: Graph, squashed: bool = False
    ) -> Tensor:
        """Each layer is A tanh(H W). The last one has the tanh only if it is `squashed`."""
        for number, weight in enumerate(weights, start=1):
            h = run_stack(h, [Layer(weight)])
            h = h.tanh() if squashed or number < len(weights) else h
            h = self.ops.spmm(graph.row_normalized, h)
        return h

    def _decoding_a(self, z: Tensor, graph: Graph) -> Terms:
        error = mse_loss(_perceptron(z, self.decoder_a), self.components(graph))
        return {"attributes": Term(1, error)}

    def _decoding_g(self, z: Tensor, z_g: Tensor, graph: Graph) -> Terms:
        adj, decoded = graph.row_normalized, self._convolved(z, self.decoder_g, graph, True)
        return {
            "smoothed": Term(1, mse_loss(decoded, self.ops.spmm(adj, self.components(graph)))),
            "adjacency": Term(self.gamma, self.ops.dual_adjacency_mse(z_g, decoded, adj)),
        }


def _perceptron(h: Tensor, layers: nn.ModuleList) -> Tensor:
    for number, layer in enumerate(layers_of(layers)):
        h = run_stack(leaky_relu(h, 0.2) if number else h, [layer])
    return h


@dataclass(repr=False, eq=False, kw_only=True)
class DFCN(DeepEstimator):
    """An autoencoder and a graph autoencoder on `n_components` principal components, fused.

    `alpha` weighs the clustering loss, and `gamma` the decoded links. Time is quadratic in N.
    """

    n_components: int = 100
    hidden: int | Sequence[int] = (128, 256, 512)
    graph_hidden: int | Sequence[int] = (128, 256)
    embedding_dim: int = 20
    alpha: float = 10.0
    gamma: float = 0.1
    learning_rate: float = 1e-4

    _NAME, _LOAD = "dfcn", Load(stacks=2, layers=6, attributes=2, pairs=11)
    _PRESETS = presets(
        acm={"learning_rate": 5e-5},
        dblp={"n_components": 50},
        usps={"n_components": 30, "learning_rate": 1e-3, "knn": 5},
        hhar={"n_components": 50, "learning_rate": 1e-3, "knn": 5},
        reuters={"knn": 5},
    )

    def _build(self, n_attributes: int, n_clusters: int, generator: Generator) -> Dfcn:
        width = min(self.n_components, n_attributes)
        method = Dfcn(
            Components(n_attributes, width),
            self._widths(width, self.hidden),
            self._widths(width, self.graph_hidden),
            n_clusters,
            self.backend,
            generator,
        )
        method.alpha, method.gamma = self.alpha, self.gamma
        return method
