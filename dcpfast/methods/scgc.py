"""SCGC and SCGC* (Kulatilleke, Portmann and Chandra): the links enter through the loss alone."""

from collections.abc import Iterator
from typing import ClassVar

from dcpfast.core.memory_estimate import Allocation, Footprint, Peak, count_weights
from dcpfast.methods.autoencoder import AutoencoderMethod, autoencoder_memory
from dcpfast.methods.trainable import KMeans, Term, Terms
from dcpfast.nn import Batch
from dcpfast.ops._influence import influence_bytes


class Scgc(AutoencoderMethod):
    star: ClassVar = False

    def terms(self, batch: Batch) -> Terms:
        z, hparams = self.encoder(batch), self.hparams
        adj, hops = batch.influence(hparams.hops, self.star)
        contrast = batch.ops.neighbor_contrast(z, adj, hparams.tau, hops, cumulative=self.star)
        cluster, q = batch.ops.cluster_kl(z, self.centers)
        self.show({"q": q})
        terms = {"contrast": Term(hparams.alpha, contrast), "cluster": Term(hparams.beta, cluster)}
        if not self.star:
            terms["attributes"] = Term(1, self.decoder(z, batch))
        return terms

    @classmethod
    def memory(cls, fit: Footprint) -> Iterator[Peak]:
        weights = 2 * count_weights(fit.f, *fit.hparams.hidden, fit.hparams.embedding_dim)
        influence = Allocation(influence_bytes(fit, fit.hparams.hops), "Lower hops.", True)
        more = [influence, fit.pairs(5)]
        return autoencoder_memory(fit, fit.weights(weights), 1, not cls.star, more)


class ScgcStar(Scgc):
    """The contrast sums over all hops, and only pretraining uses the decoder."""

    star = True

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        super().start(batch, kmeans)
        del self.decoder
