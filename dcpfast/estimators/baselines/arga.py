"""The adversarially regularized graph autoencoder (Pan, Hu, Long, Jiang, Yao and Zhang 2018)."""

from itertools import pairwise

from torch import Generator, nn
from torch.nn.functional import softplus

from dcpfast.estimators.baselines.gae import GAE, NoisyGae
from dcpfast.methods.base import Term, Terms
from dcpfast.nn import Batch
from dcpfast.nn.layers import Linear, layers_of
from dcpfast.nn.stack import Layer, run_stack

_DISCRIMINATOR = (16, 64, 1)


class Arga(NoisyGae):
    """Both players step at once. Each one's term takes the other as a constant."""

    def build(self, generator: Generator) -> None:
        super().build(generator)
        shapes = pairwise([self.hparams.embedding_dim, *_DISCRIMINATOR])
        self.discriminator = nn.ModuleList(Linear(*shape, generator) for shape in shapes)

    def terms(self, batch: Batch) -> Terms:
        (z,) = self._encode(batch)
        layers = layers_of(self.discriminator)
        fixed = [Layer(w.detach(), None if b is None else b.detach()) for w, b, _ in layers]
        of_noise, of_code = run_stack(self.noise, layers), run_stack(z.detach(), layers)
        return self._link_terms(z, batch) | {
            "discriminator": Term(1, (softplus(-of_noise) + softplus(of_code)).mean()),
            "generator": Term(1, softplus(-run_stack(z, fixed)).mean()),
        }


class ARGA(GAE):
    """GAE whose code must also pass for N(0, I) with a small discriminator."""

    _NAME, _METHOD = "arga", Arga
