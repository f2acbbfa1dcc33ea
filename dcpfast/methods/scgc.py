"""SCGC and SCGC* (Kulatilleke, Portmann and Chandra): the links enter through the loss alone."""

from collections.abc import Sequence

from torch import Generator, Tensor, nn

from dcpfast.graph import Graph
from dcpfast.methods.base import CenterMethod, KMeans, Part, Term, Terms, empty_centers
from dcpfast.nn import Decoder, Encoder


class Scgc(CenterMethod):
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
        super().__init__(backend)
        self.encoder = Encoder(widths, generator)
        self.decoder = Decoder(widths, generator)
        self.centers = empty_centers(n_clusters, widths[-1])
        self.star, self.alpha, self.beta, self.tau, self.hops = star, alpha, beta, tau, hops

    def terms(self, graph: Graph) -> Terms:
        z = self.encoder(graph)
        contrast = self.ops.neighbor_contrast(
            z, graph.row_normalized, self.tau, self.hops, cumulative=self.star
        )
        cluster, _ = self.ops.cluster_kl(z, self.centers)
        terms = {"contrast": Term(self.alpha, contrast), "cluster": Term(self.beta, cluster)}
        if not self.star:
            terms["attributes"] = Term(1, self.decoder(z, graph))
        return terms

    def parts(self) -> list[Part]:
        return [self._autoencoder_part(self.encoder, self.decoder)]

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        self.centers.copy_(self._first_centers(self.encoder(graph), len(self.centers), kmeans))
        if self.star:
            del self.decoder

    def read_out(self, graph: Graph) -> tuple[Tensor, Tensor]:
        return self.encoder(graph), self.centers

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {"encoder": [*self.encoder.parameters()], "centers": [self.centers]}
