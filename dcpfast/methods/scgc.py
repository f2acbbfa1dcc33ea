"""SCGC and SCGC* (Kulatilleke, Portmann and Chandra): the links enter through the loss alone."""

from collections.abc import Sequence

from torch import Generator

from dcpfast.core.graph import Graph
from dcpfast.methods.autoencoder import AutoencoderMethod
from dcpfast.methods.base import KMeans, Term, Terms


class Scgc(AutoencoderMethod):
    """With `star`, the contrast sums over all hops, and only pretraining uses the decoder."""

    def __init__(
        self,
        widths: Sequence[int],
        n_clusters: int,
        *,
        star: bool,
        alpha: float,
        beta: float,
        tau: float,
        hops: int,
        backend: str,
        generator: Generator,
    ) -> None:
        super().__init__(widths, n_clusters, backend, generator)
        self.star, self.alpha, self.beta, self.tau, self.hops = star, alpha, beta, tau, hops

    def terms(self, graph: Graph) -> Terms:
        z = self.encoder(graph)
        contrast = self.ops.neighbor_contrast(
            z, graph.row_normalized, self.tau, self.hops, cumulative=self.star
        )
        cluster, q = self.ops.cluster_kl(z, self.centers)
        self.show({"q": q})
        terms = {"contrast": Term(self.alpha, contrast), "cluster": Term(self.beta, cluster)}
        if not self.star:
            terms["attributes"] = Term(1, self.decoder(z, graph))
        return terms

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        super().start(graph, kmeans)
        if self.star:
            del self.decoder
