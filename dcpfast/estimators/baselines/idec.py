"""Improved deep embedded clustering (Guo, Gao, Liu and Yin 2017)."""

from dataclasses import dataclass

from torch import Generator

from dcpfast.core.graph import Graph
from dcpfast.estimators.baselines.autoencoder import OnAutoencoder
from dcpfast.methods.autoencoder import AutoencoderMethod
from dcpfast.methods.base import Term, Terms


class Idec(AutoencoderMethod):
    alpha: float

    def terms(self, graph: Graph) -> Terms:
        z = self.encoder(graph)
        cluster, q = self.ops.cluster_kl(z, self.centers)
        self.show({"q": q})
        return {"attributes": Term(1, self.decoder(z, graph)), "cluster": Term(self.alpha, cluster)}


@dataclass(repr=False, eq=False, kw_only=True)
class IDEC(OnAutoencoder):
    """DEC that keeps its decoder: the loss is the decoder's error plus `alpha` KL(P || Q)."""

    alpha: float = 0.1

    _NAME = "idec"

    def _build(self, n_attributes: int, n_clusters: int, generator: Generator) -> Idec:
        method = Idec(self._widths(n_attributes, self.hidden), n_clusters, self.backend, generator)
        method.alpha = self.alpha
        return method
