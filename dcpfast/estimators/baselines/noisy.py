"""A graph autoencoder with a draw from N(0, I) for each node, which VGAE and ARGA both need."""

from collections.abc import Sequence

import torch
from torch import Generator, Tensor

from dcpfast.core.graph import Graph
from dcpfast.estimators.baselines.gae import Gae
from dcpfast.methods.base import KMeans


class NoisyGae(Gae):
    """An epoch's noise is drawn before it and follows from its number, so that a step can be
    captured and a run resumed."""

    noise: Tensor

    def __init__(
        self, widths: Sequence[int], n_clusters: int, backend: str, generator: Generator
    ) -> None:
        super().__init__(widths, n_clusters, backend, generator)
        self._seed = int(torch.randint(2**31, (), generator=generator, device="cpu"))

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        self.register_buffer("noise", self.centers.new_empty(graph.n_nodes, self.centers.shape[1]))
        self.after_epoch(0)

    def after_epoch(self, number: int) -> None:
        generator = Generator(self.noise.device).manual_seed(self._seed + number)
        self.noise.normal_(generator=generator)
