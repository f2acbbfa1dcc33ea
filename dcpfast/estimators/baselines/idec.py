"""Improved deep embedded clustering (Guo, Gao, Liu and Yin 2017)."""

from dataclasses import dataclass

from dcpfast.estimators.baselines.base import AutoencoderBaseline, AutoencoderEstimator
from dcpfast.methods.base import Term, Terms
from dcpfast.nn import Batch


class Idec(AutoencoderBaseline):
    def terms(self, batch: Batch) -> Terms:
        z = self.encoder(batch)
        cluster, q = batch.ops.cluster_kl(z, self.centers)
        self.show({"q": q})
        return {
            "attributes": Term(1, self.decoder(z, batch)),
            "cluster": Term(self.hparams.alpha, cluster),
        }


@dataclass(repr=False, eq=False, kw_only=True)
class IDEC(AutoencoderEstimator):
    """DEC that keeps its decoder: the loss is the decoder's error plus `alpha` KL(P || Q)."""

    alpha: float = 0.1

    _NAME, _METHOD = "idec", Idec
