"""Deep embedded clustering (Xie, Girshick and Farhadi 2016)."""

from dataclasses import dataclass

import torch
from torch import Generator, Tensor

from dcpfast.core.graph import Graph
from dcpfast.estimators.baselines.autoencoder import OnAutoencoder
from dcpfast.estimators.memory_estimate import Load
from dcpfast.methods.autoencoder import AutoencoderMethod
from dcpfast.methods.base import KMeans, Term, Terms


class Dec(AutoencoderMethod):
    tol: float
    clusters: Tensor  # before the last step
    moved: Tensor  # the share of the nodes that the step before it gave another cluster

    def terms(self, graph: Graph) -> Terms:
        cluster, q = self.ops.cluster_kl(self.encoder(graph), self.centers)
        self.show({"q": q})
        clusters = q.argmax(dim=1)
        self.moved.copy_((clusters != self.clusters).float().mean())
        self.clusters.copy_(clusters)
        return {"cluster": Term(1, cluster)}

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        super().start(graph, kmeans)
        del self.decoder
        self.register_buffer("clusters", torch.full((graph.n_nodes,), -1, device=graph.device))
        self.register_buffer("moved", torch.ones(1, device=graph.device))

    def has_converged(self) -> bool:
        return self.moved.item() < self.tol


@dataclass(repr=False, eq=False, kw_only=True)
class DEC(OnAutoencoder):
    """The pretrained encoder, trained on KL(P || Q) alone.

    Training ends early once a step moves less than a share `tol` of the nodes to another cluster.
    """

    tol: float = 1e-3

    _NAME, _LOAD = "dec", Load(stacks=2, layers=1, attributes=1, pairs=0)

    def _build(self, n_attributes: int, n_clusters: int, generator: Generator) -> Dec:
        method = Dec(self._widths(n_attributes, self.hidden), n_clusters, self.backend, generator)
        method.tol = self.tol
        return method
