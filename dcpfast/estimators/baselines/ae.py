"""An autoencoder (Hinton and Salakhutdinov 2006), and k-means on its code."""

from dataclasses import dataclass

from dcpfast.estimators.baselines.base import (
    KNN,
    AutoencoderBaseline,
    AutoencoderEstimator,
)
from dcpfast.methods.base import KMeans, Term, Terms
from dcpfast.nn import Batch


class Ae(AutoencoderBaseline):
    def terms(self, batch: Batch) -> Terms:
        z = self.encoder(batch)
        self.show({"kmeans": z})
        return {"attributes": Term(1, self.decoder(z, batch))} | self._warm_terms(z, batch)

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        self.centers.requires_grad_(False)

    def finish(self, batch: Batch, kmeans: KMeans) -> None:
        self._center_by_kmeans(batch, kmeans)


@dataclass(repr=False, eq=False, kw_only=True)
class AE(AutoencoderEstimator):
    """SCGC's autoencoder, trained in batches of `batch_size`."""

    epochs: int = 50
    learning_rate: float = 2e-4
    batch_size: int = 256
    pretrain_epochs: int = 0

    _NAME, _METHOD, _PRESETS = "ae", Ae, KNN
