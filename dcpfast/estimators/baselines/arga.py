"""The adversarially regularized graph autoencoder (Pan, Hu, Long, Jiang, Yao and Zhang 2018)."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Generator, nn
from torch.nn.functional import softplus

from dcpfast.core.graph import Graph
from dcpfast.estimators.baselines.gae import GAE
from dcpfast.estimators.baselines.noisy import NoisyGae
from dcpfast.methods.base import Term, Terms
from dcpfast.nn.layers import Linear, layers_of
from dcpfast.nn.stack import Layer, run_stack

_DISCRIMINATOR = (16, 64, 1)


class Arga(NoisyGae):
    """Both players step at once. Each one's term takes the other as a constant."""

    def __init__(
        self, widths: Sequence[int], n_clusters: int, backend: str, generator: Generator
    ) -> None:
        super().__init__(widths, n_clusters, backend, generator)
        shapes = pairwise([widths[-1], *_DISCRIMINATOR])
        self.discriminator = nn.ModuleList(Linear(*shape, generator) for shape in shapes)

    def terms(self, graph: Graph) -> Terms:
        (z,) = self._encode(graph)
        layers = layers_of(self.discriminator)
        fixed = [Layer(w.detach(), None if b is None else b.detach()) for w, b, _ in layers]
        of_noise, of_code = run_stack(self.noise, layers), run_stack(z.detach(), layers)
        return self._link_terms(z, graph) | {
            "discriminator": Term(1, (softplus(-of_noise) + softplus(of_code)).mean()),
            "generator": Term(1, softplus(-run_stack(z, fixed)).mean()),
        }


class ARGA(GAE):
    """GAE whose code must also pass for N(0, I) with a small discriminator."""

    _NAME, _METHOD = "arga", Arga
