"""A method that pretrains one autoencoder, and clusters its code."""

from collections.abc import Sequence

from torch import Generator, Tensor, nn

from dcpfast.core.graph import Graph
from dcpfast.methods.base import CenterMethod, KMeans, Part, empty_centers
from dcpfast.nn import Decoder, Encoder


class AutoencoderMethod(CenterMethod):
    def __init__(
        self, widths: Sequence[int], n_clusters: int, backend: str, generator: Generator
    ) -> None:
        super().__init__(backend)
        self.encoder = Encoder(widths, generator)
        self.decoder = Decoder(widths, generator)
        self.centers = empty_centers(n_clusters, widths[-1])

    def parts(self) -> list[Part]:
        return [self._autoencoder_part(self.encoder, self.decoder)]

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        self.centers.copy_(self._first_centers(self.encoder(graph), len(self.centers), kmeans))

    def read_out(self, graph: Graph) -> tuple[Tensor, Tensor]:
        return self.encoder(graph), self.centers

    def stored(self) -> dict[str, list[nn.Parameter]]:
        return {"encoder": [*self.encoder.parameters()], "centers": [self.centers]}
