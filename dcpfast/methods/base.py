"""What the trainer asks of a method."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from types import SimpleNamespace
from typing import ClassVar, NamedTuple

import numpy as np
import torch
from torch import Generator, Tensor, nn

from dcpfast.core.memory_estimate import Footprint, Peak
from dcpfast.nn import Batch, Decoder, Encoder
from dcpfast.nn.backends import Ops


class Term(NamedTuple):
    weight: float
    value: Tensor


Terms = dict[str, Term]
Weights = dict[str, list[np.ndarray]]
# What each read-out would go by, the default first: codes if its name starts with "kmeans", and
# else soft assignments.
Views = dict[str, Tensor]
KMeans = Callable[[Tensor, int], Tensor]  # (this rank's points, K) -> the centers of all points


class Part(NamedTuple):
    """A network that is pretrained alone."""

    name: str
    parameters: list[nn.Parameter]
    terms: Callable[[Batch], Terms]
    in_batches: bool
    length: float = 1  # its epochs for each of the schedule's `pretrain_epochs`


class WarmStart(NamedTuple):
    """Clusters that pretraining draws the codes towards."""

    targets: Tensor  # (N, K), with rows that sum to 1
    centers: Tensor  # (K, d)


def empty_centers(n_clusters: int, width: int) -> nn.Parameter:
    return nn.Parameter(torch.zeros(n_clusters, width, dtype=torch.float32, device="cpu"))


def hidden_widths(hparams: SimpleNamespace) -> list[list[int]]:
    """Those of each network that a method has: an autoencoder, a graph encoder, or both."""
    return [getattr(hparams, name) for name in ("hidden", "graph_hidden") if hasattr(hparams, name)]


class Method(nn.Module, ABC):
    """Networks and a loss.

    The trainer calls `prepare`, pretrains the `parts`, calls `start`, minimizes `terms`, and calls
    `finish`. `start` and `finish` get the whole graph, and run without gradients. A checkpoint
    keeps `state_dict()`, so all that training changes must be a parameter or a buffer.
    """

    views: Views | None = None  # a callback that wants them sets a dictionary

    def prepare(self, batch: Batch) -> None:
        """Fit what is not learned by descent."""

    def parts(self) -> list[Part]:
        return []

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        """Place any centers."""

    @abstractmethod
    def terms(self, batch: Batch) -> Terms:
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

    def finish(self, batch: Batch, kmeans: KMeans) -> None:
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
    """One that learns its clusters' centers, as those of the papers do.

    Args:
        hparams: The parameters of its estimator, with layer widths as lists.
    """

    reads_links = False  # whether `read_out` does
    is_quadratic: ClassVar = False  # whether an epoch visits all pairs of nodes
    warm_start: WarmStart | None = None

    def __init__(
        self, n_attributes: int, n_clusters: int, hparams: SimpleNamespace, generator: Generator
    ) -> None:
        super().__init__()
        self.n_attributes, self.n_clusters, self.hparams = n_attributes, n_clusters, hparams
        self.build(generator)

    @abstractmethod
    def build(self, generator: Generator) -> None:
        """Make the networks and the centers."""

    @abstractmethod
    def read_out(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the embedding, and the clusters' centers in it."""

    @classmethod
    @abstractmethod
    def memory(cls, fit: Footprint) -> Iterator[Peak]:
        """State what training holds."""

    def soft_assignments(self, z: Tensor, centers: Tensor, ops: Ops) -> Tensor:
        """The result, from what `read_out` returns."""
        return ops.student_t(z, centers)

    def _widths(self, hidden: list[int]) -> list[int]:
        return [self.n_attributes, *hidden, self.hparams.embedding_dim]

    def _empty_centers(self) -> nn.Parameter:
        return empty_centers(self.n_clusters, self.hparams.embedding_dim)

    def _center_by_kmeans(self, batch: Batch, kmeans: KMeans) -> None:
        z, centers = self.read_out(batch)
        centers.copy_(kmeans(z, self.n_clusters))

    def _autoencoder_part(self, encoder: Encoder, decoder: Decoder) -> Part:
        def terms(batch: Batch) -> Terms:
            z = encoder(batch)
            return {"attributes": Term(1, decoder(z, batch))} | self._warm_terms(z, batch)

        return Part("autoencoder", [*encoder.parameters(), *decoder.parameters()], terms, True)

    def _warm_terms(self, z: Tensor, batch: Batch) -> Terms:
        if self.warm_start is None:
            return {}
        targets, centers = self.warm_start
        targets = targets if batch.rows is None else targets[batch.rows]
        return {"guide": Term(1, batch.ops.cluster_kl(z, centers, targets)[0])}

    def _first_centers(self, z: Tensor, batch: Batch, kmeans: KMeans) -> Tensor:
        if self.warm_start is None:
            return kmeans(z, self.n_clusters)
        targets, centers = self.warm_start
        sizes, sums = map(batch.comm.all_reduce, (targets.sum(dim=0)[:, None], targets.T @ z))
        return torch.where(sizes > 0, sums / sizes, centers)
