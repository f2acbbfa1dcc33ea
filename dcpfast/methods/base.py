"""What the trainer asks of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import torch
from torch import Tensor, nn

from dcpfast import ops, reference
from dcpfast.graph import Graph
from dcpfast.nn import Decoder, Encoder

BACKENDS = {"native": ops, "reference": reference}


class Term(NamedTuple):
    weight: float
    value: Tensor


Terms = dict[str, Term]
KMeans = Callable[[Tensor, int], Tensor]  # (points, K) -> centers


class Part(NamedTuple):
    """A network that is pretrained alone."""

    name: str
    parameters: list[nn.Parameter]
    terms: Callable[[Graph], Terms]
    in_batches: bool


def autoencoder_part(encoder: Encoder, decoder: Decoder) -> Part:
    def terms(graph: Graph) -> Terms:
        return {"attributes": Term(1, decoder(encoder(graph), graph))}

    return Part("autoencoder", [*encoder.parameters(), *decoder.parameters()], terms, True)


def empty_centers(n_clusters: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(n_clusters, width, dtype=torch.float32, device="cpu"))


class Method(nn.Module, ABC):
    """The trainer pretrains each of `parts`, calls `start`, minimizes `terms`, and calls `finish`.

    `start` and `finish` run without gradients.
    """

    def __init__(self, backend: str) -> None:
        super().__init__()
        self.backend = backend

    @property
    def ops(self) -> ModuleType:
        return BACKENDS[self.backend]

    def parts(self) -> list[Part]:
        return []

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        """Place any centers."""

    @abstractmethod
    def terms(self, graph: Graph) -> Terms:
        """The loss is the weighted sum of these."""

    def after_epoch(self, number: int) -> None:
        """Follows the step of each epoch of training, counted from 1. It is never captured."""

    def finish(self, graph: Graph, kmeans: KMeans) -> None:
        """Get ready to assign nodes."""


class CenterMethod(Method):
    """One that learns its clusters' centers."""

    reads_links = False  # whether `read_out` does

    @abstractmethod
    def read_out(self, graph: Graph) -> tuple[Tensor, Tensor]:
        """Return the embedding, and the centers whose nearest is a node's cluster."""
