"""What the trainer asks of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from dcpfast import ops, reference
from dcpfast.core.graph import Graph
from dcpfast.nn import Decoder, Encoder

BACKENDS = {"native": ops, "reference": reference}


class Term(NamedTuple):
    weight: float
    value: Tensor


Terms = dict[str, Term]
Weights = dict[str, list[np.ndarray]]
# What each read-out would go by, the default first: codes if its name starts with "kmeans", and
# else soft assignments.
Views = dict[str, Tensor]
KMeans = Callable[[Tensor, int], Tensor]  # (points, K) -> centers


class Part(NamedTuple):
    """A network that is pretrained alone."""

    name: str
    parameters: list[nn.Parameter]
    terms: Callable[[Graph], Terms]
    in_batches: bool
    length: float = 1  # its epochs for each of the schedule's `pretrain_epochs`


class WarmStart(NamedTuple):
    """A warm start: clusters that pretraining draws the codes towards."""

    targets: Tensor  # (N, K), with rows that sum to 1
    centers: Tensor  # (K, d)


def empty_centers(n_clusters: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(n_clusters, width, dtype=torch.float32, device="cpu"))


class Method(nn.Module, ABC):
    """The trainer calls `prepare`, pretrains the `parts`, calls `start`, minimizes `terms`, and
    calls `finish`.

    `start` and `finish` run without gradients, and their encoders return the codes of all nodes.
    A checkpoint keeps `state_dict()`, so all that training changes must be a parameter or a buffer.
    """

    _lent_ops: Any = None

    def __init__(self, backend: str) -> None:
        super().__init__()
        self.backend = backend
        self.views: Views | None = None  # the trainer sets a dictionary if it is being watched

    @property
    def ops(self) -> Any:
        return self._lent_ops or BACKENDS[self.backend]

    @contextmanager
    def using(self, ops: Any) -> Iterator[None]:
        """The trainer lends ops that suit a batch, or a rank's share of the nodes."""
        self._lent_ops = ops
        try:
            yield
        finally:
            self._lent_ops = None

    def prepare(self, graph: Graph) -> None:
        """Fit what is not learned by descent."""

    def parts(self) -> list[Part]:
        return []

    def start(self, graph: Graph, kmeans: KMeans) -> None:
        """Place any centers."""

    @abstractmethod
    def terms(self, graph: Graph) -> Terms:
        """The loss is the weighted sum of these."""

    def show(self, views: Views) -> None:
        """`terms` passes on what it has computed anyway, so that watching costs no second pass."""
        if self.views is not None:
            self.views.update({name: view.detach() for name, view in views.items()})

    def after_epoch(self, number: int) -> None:
        """Follows the step of each epoch of training, counted from 1. It is never captured."""

    def has_converged(self) -> bool:
        """Whether training should end before its last epoch."""
        return False

    def finish(self, graph: Graph, kmeans: KMeans) -> None:
        """Get ready to assign nodes."""

    @abstractmethod
    def stored(self) -> dict[str, list[nn.Parameter]]:
        """What assigning nodes takes. Model files hold these names and orders, so they stay."""

    def weights(self) -> Weights:
        return {
            name: [parameter.numpy(force=True) for parameter in parameters]
            for name, parameters in self.stored().items()
        }

    @torch.no_grad()
    def set_weights(self, weights: Weights) -> None:
        for name, parameters in self.stored().items():
            needed, found = ([tuple(x.shape) for x in side] for side in (parameters, weights[name]))
            if needed != found:
                raise ValueError(f"the weights of {name} have shapes {found}, but need {needed}")
            for parameter, values in zip(parameters, weights[name], strict=True):
                parameter.copy_(torch.from_numpy(values))


class CenterMethod(Method):
    """One that learns its clusters' centers."""

    reads_links = False  # whether `read_out` does
    guide: WarmStart | None = None  # for a warm start

    @abstractmethod
    def read_out(self, graph: Graph) -> tuple[Tensor, Tensor]:
        """Return the embedding, and the clusters' centers in it."""

    def soft_assignments(self, z: Tensor, centers: Tensor) -> Tensor:
        """The result, from what `read_out` returns."""
        return self.ops.student_t(z, centers)

    def _center_by_kmeans(self, graph: Graph, kmeans: KMeans) -> None:
        z, centers = self.read_out(graph)
        centers.copy_(kmeans(z, len(centers)))

    def _autoencoder_part(self, encoder: Encoder, decoder: Decoder) -> Part:
        def terms(graph: Graph) -> Terms:
            z = encoder(graph)
            return {"attributes": Term(1, decoder(z, graph))} | self._guidance(z, graph)

        return Part("autoencoder", [*encoder.parameters(), *decoder.parameters()], terms, True)

    def _guidance(self, z: Tensor, graph: Graph) -> Terms:
        if self.guide is None:
            return {}
        targets = self.guide.targets if graph.rows is None else self.guide.targets[graph.rows]
        return {"guide": Term(1, self.ops.cluster_kl(z, self.guide.centers, targets)[0])}

    def _first_centers(self, z: Tensor, n_clusters: int, kmeans: KMeans) -> Tensor:
        if self.guide is None:
            return kmeans(z, n_clusters)
        sizes = self.guide.targets.sum(dim=0)[:, None]
        return torch.where(sizes > 0, self.guide.targets.T @ z / sizes, self.guide.centers)
