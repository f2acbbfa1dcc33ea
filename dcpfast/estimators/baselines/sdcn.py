"""The structural deep clustering network (Bo, Wang, Shi, Zhu, Lu and Cui 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import ClassVar

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import kl_div

from dcpfast.core.graph import Graph
from dcpfast.estimators.baselines.autoencoder import OnAutoencoder
from dcpfast.estimators.memory_estimate import Load
from dcpfast.methods.autoencoder import AutoencoderMethod
from dcpfast.methods.base import KMeans, Term, Terms, empty_centers
from dcpfast.nn.graph_encoder import convolve
from dcpfast.nn.inputs import first_input
from dcpfast.nn.layers import glorot
from dcpfast.nn.stack import Layer, run_stack


class Sdcn(AutoencoderMethod):
    """The embedding is the last graph layer's output, whose softmax is Y."""

    reads_links = True
    alpha: float
    beta: float

    def __init__(
        self, widths: Sequence[int], n_clusters: int, backend: str, generator: Generator
    ) -> None:
        super().__init__(widths, n_clusters, backend, generator)
        shapes = [*pairwise(widths), (self._last_inputs(widths), n_clusters)]
        self.graph_encoder = nn.ParameterList(glorot(shape, generator) for shape in shapes)
        self.means = empty_centers(n_clusters, n_clusters).requires_grad_(False)

    def terms(self, graph: Graph) -> Terms:
        z, logits = self._encode(graph)
        cluster, q = self.ops.cluster_kl(z, self.centers)
        self.show({"y": logits, "q": q})
        p = self.ops.target_distribution(q)
        return {
            "attributes": Term(1, self.decoder(z, graph)),
            "cluster": Term(self.alpha, cluster),
            "graph": Term(self.beta, kl_div(logits.log_softmax(dim=1), p, reduction="batchmean")),
        }

    def finish(self, graph: Graph, kmeans: KMeans) -> None:
        logits = self._encode(graph)[1]
        members = torch.zeros_like(logits).scatter_(1, logits.argmax(dim=1, keepdim=True), 1)
        self.means.copy_((members / members.sum(dim=0).clamp(min=1)).T @ logits)

    def read_out(self, graph: Graph) -> tuple[Tensor, Tensor]:
        return self._encode(graph)[1], self.means

    def soft_assignments(self, z: Tensor, centers: Tensor) -> Tensor:
        return z.softmax(dim=1)

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return super().stored() | {"graph_encoder": [*self.graph_encoder], "means": [self.means]}

    def _encode(self, graph: Graph) -> tuple[Tensor, Tensor]:
        adj, spmm, (first, *weights, _) = graph.row_normalized, self.ops.spmm, self.graph_encoder
        *hidden, z = self.encoder.outputs(graph)
        x, first_adj = first_input(graph, adj)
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
class SDCN(OnAutoencoder):
    """Graph layers beside the autoencoder, which end in the soft assignments Y.

    `alpha` weighs KL(P || Q), and `beta` KL(P || Y). The embedding holds Y's K logits.
    """

    alpha: float = 0.1
    beta: float = 0.01

    _NAME, _LOAD = "sdcn", Load(stacks=3, layers=6, attributes=4, pairs=0)
    _METHOD: ClassVar[type[Sdcn]] = Sdcn
    _BY_CLUSTER = ("embedding", "centers")

    def _build(self, n_attributes: int, n_clusters: int, generator: Generator) -> Sdcn:
        widths = self._widths(n_attributes, self.hidden)
        method = self._METHOD(widths, n_clusters, self.backend, generator)
        method.alpha, method.beta = self.alpha, self.beta
        return method
