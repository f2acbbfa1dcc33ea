"""An autoencoder (Hinton and Salakhutdinov 2006), and k-means on its code."""

from dataclasses import dataclass

from torch import Generator

from dcpfast.core.graph import Graph
from dcpfast.estimators.baselines.autoencoder import OnAutoencoder
from dcpfast.estimators.baselines.presets import NEIGHBORS
from dcpfast.methods.autoencoder import AutoencoderMethod
from dcpfast.methods.base import KMeans, Term, Terms


class Ae(AutoencoderMethod):
    def terms(self, graph: Graph) -> Terms:
        z = self.encoder(graph)
        self.show({"kmeans": z})
        return {"attributes": Term(1, self.decoder(z, graph))} | self._guidance(z, graph)

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        self.centers.requires_grad_(False)

    def finish(self, graph: Graph, kmeans: KMeans) -> None:
        self._center_by_kmeans(graph, kmeans)


@dataclass(repr=False, eq=False, kw_only=True)
class AE(OnAutoencoder):
    """SCGC's autoencoder, trained in batches of `batch_size`."""

    epochs: int = 50
    learning_rate: float = 2e-4
    batch_size: int = 256
    pretrain_epochs: int = 0

    _NAME, _PRESETS = "ae", NEIGHBORS

    def _build(self, n_attributes: int, n_clusters: int, generator: Generator) -> Ae:
        return Ae(self._widths(n_attributes, self.hidden), n_clusters, self.backend, generator)
