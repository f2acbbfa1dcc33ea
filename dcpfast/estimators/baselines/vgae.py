"""The variational graph autoencoder (Kipf and Welling 2016), and k-means on its mean."""

from dataclasses import dataclass

from dcpfast.estimators.baselines.gae import GAE, NoisyGae
from dcpfast.methods.base import Term, Terms
from dcpfast.nn import Batch

_MOST_LOG_SPREAD = 10  # unscaled attributes would overflow the exponential


class Vgae(NoisyGae):
    _CODES = 2

    def terms(self, batch: Batch) -> Terms:
        mean, log_spread = self._encode(batch)
        log_spread = log_spread.clamp(max=_MOST_LOG_SPREAD)
        spread = log_spread.exp()
        prior = ((mean.square() + spread.square() - 1) / 2 - log_spread).sum(dim=1).mean()
        terms = self._link_terms(mean + spread * self.noise, batch)
        return terms | {"prior": Term(1 / batch.n_nodes, prior)}


@dataclass(repr=False, eq=False, kw_only=True)
class VGAE(GAE):
    """GAE with a Gaussian code, which is drawn towards N(0, I). The embedding is its mean."""

    epochs: int = 200
    learning_rate: float = 0.01

    _NAME, _METHOD = "vgae", Vgae
