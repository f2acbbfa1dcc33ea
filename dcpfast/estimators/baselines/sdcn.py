"""The structural deep clustering network (Bo, Wang, Shi, Zhu, Lu and Cui 2020)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import kl_div

from dcpfast.estimators.baselines.base import AutoencoderBaseline, AutoencoderEstimator
from dcpfast.methods.base import KMeans, Term, Terms, empty_centers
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
        widths, k = self._widths(self.hparams.hidden), self.n_clusters
        shapes = [*pairwise(widths), (self._last_inputs(widths), k)]
        self.graph_encoder = nn.ParameterList(glorot(shape, generator) for shape in shapes)
        self.means = empty_centers(k, k).requires_grad_(False)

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
    """Graph layers beside the autoencoder, which end in the soft assignments Y.

    `alpha` weighs KL(P || Q), and `beta` KL(P || Y). The embedding holds Y's K logits.
    """

    alpha: float = 0.1
    beta: float = 0.01

    _NAME, _METHOD = "sdcn", Sdcn
    _BY_CLUSTER = ("embedding", "centers")
