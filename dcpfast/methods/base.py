"""The base class of the papers' methods, the baselines and a user's own."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import ClassVar

import torch
from torch import Generator, Tensor, nn

from dcpfast.core.memory_estimate import Footprint, Peak
from dcpfast.methods.memory import memory_of
from dcpfast.methods.trainable import GUIDE, KMeans, Part, Term, Terms, Trainable, shape_of
from dcpfast.methods.warm_start import WarmStart
from dcpfast.nn import Batch, Decoder, Encoder
from dcpfast.nn.backends import Ops


def hidden_widths(hparams: SimpleNamespace) -> list[list[int]]:
    """Those of each network that a method has: an autoencoder, a graph encoder, or both."""
    return [getattr(hparams, name) for name in ("hidden", "graph_hidden") if hasattr(hparams, name)]


class Method(Trainable):
    """A clustering method: networks, the named terms of their loss, and the clusters' centers.

    Write `build`, `terms` and `read_out`, and pass the class to `dcpfast.estimator` or to
    `--method`. Declare each setting as an annotated class attribute with a default, such as
    `tau: float = 0.5`, and read it as `self.tau`. One that is named as a parameter of all methods,
    such as `epochs`, replaces that default. See docs/tutorial-method.md.

    A fit calls `build` and `prepare`, pretrains the `parts`, calls `start`, minimizes `terms`, and
    calls `finish` and `read_out`. Only the steps of training run in train mode and with gradients.
    Checkpoints and model files keep parameters and buffers, and no other attributes.

    Attributes:
        n_attributes: The number of columns, F.
        n_clusters: The number of clusters, K.
        hparams: All parameters of the estimator, such as `hparams.embedding_dim`.
        reads_links: Whether `read_out` uses the links, so that `predict` warns if it gets none.
        is_quadratic: Whether an epoch visits all pairs of nodes, which makes a GPU pay sooner.
        rescales: Whether `init="warm"` brings the attributes and the self-loops to a common scale.
        warm_start: While it trains with `init="warm"`, the clusters of `GraphClustering`.
    """

    reads_links = True
    is_quadratic: ClassVar = False
    rescales: ClassVar = True
    warm_start: WarmStart | None = None
    _started_centers: Tensor | None

    def __init__(
        self, n_attributes: int, n_clusters: int, hparams: SimpleNamespace, generator: Generator
    ) -> None:
        super().__init__()
        settings = {name: value for name, value in vars(hparams).items() if self._declares(name)}
        vars(self).update(settings)
        self.n_attributes, self.n_clusters, self.hparams = n_attributes, n_clusters, hparams
        self.register_buffer("_started_centers", None)
        self.build(generator)
        if hidden := sorted(settings.keys() & self._modules.keys()):
            raise ValueError(f"{hidden[0]} names both a setting and a network; rename one of them")

    @classmethod
    def _declares(cls, name: str) -> bool:
        """Whether the class has a value under this name, and not a function or a property."""
        return hasattr(cls, name) and not hasattr(getattr(cls, name), "__get__")

    @abstractmethod
    def build(self, generator: Generator) -> None:
        """Make the networks and the centers, on the CPU.

        Args:
            generator: For the layers of `dcpfast.methods`. Those of `torch.nn` need none: they
                follow `random_state` too.
        """

    @abstractmethod
    def read_out(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """Return the (N, d) embedding of the batch's nodes, and the (K, d) centers in it."""

    def parts(self) -> list[Part]:
        """Return the networks to pretrain, in order. By default there are none."""
        return []

    def pretraining(self) -> list[Part]:
        """The `parts`. If none follows a warm start, one more draws the embedding towards it."""
        parts = self.parts()
        if self.warm_start is None or any(part.is_warm for part in parts):
            return parts

        def terms(batch: Batch) -> Terms:
            return self.warm_terms(checked_read_out(self, batch)[0], batch)

        parameters = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return [*parts, Part("embedding", parameters, terms, is_warm=True)]

    def start(self, batch: Batch, kmeans: KMeans) -> None:
        """After pretraining, put the centers at `first_centers`."""
        z, centers = checked_read_out(self, batch)
        if not self._holds(centers):
            raise ValueError(
                "read_out returns centers that are no parameter or buffer, so they cannot be "
                "placed. Return those of empty_centers() as they are, or write your own start"
            )
        centers.copy_(self.first_centers(z, batch, kmeans))
        self._started_centers = centers.detach().clone()

    def _holds(self, centers: Tensor) -> bool:
        return any(centers is tensor for tensor in self.state_dict(keep_vars=True).values())

    def restart_empty(self, batch: Batch) -> None:
        """After a warm start, move each center that is the nearest of no node."""
        if self.warm_start is None:
            return
        for z, centers in self._clusterings(batch):
            if self._holds(centers):
                started = self._started_centers
                is_untrained = started is not None and started.equal(centers)
                centers.copy_(self.warm_start.refilled(z, centers, batch))
                if is_untrained:
                    self._started_centers = centers.detach().clone()

    def _clusterings(self, batch: Batch) -> list[tuple[Tensor, Tensor]]:
        """Each embedding that has centers, with them."""
        return [checked_read_out(self, batch)]

    def finish(self, batch: Batch, kmeans: KMeans) -> None:
        """If training has left the centers where this class's `start` put them, run k-means."""
        started, self._started_centers = self._started_centers, None
        if started is not None and started.equal(self.read_out(batch)[1]):
            self.center_by_kmeans(batch, kmeans)

    def soft_assignments(self, z: Tensor, centers: Tensor, ops: Ops) -> Tensor:
        """Return the (N, K) result, from what `read_out` returns. By default, Student's t."""
        return ops.student_t(z, centers)

    @classmethod
    def memory(cls, fit: Footprint) -> Iterator[Peak]:
        """List what a fit holds at each of its peaks. By default, judge by the weights' shapes."""
        networks = cls(max(int(fit.f), 1), max(int(fit.k), 2), fit.hparams, Generator())
        return memory_of(networks, fit)

    def widths(self, hidden: Sequence[int]) -> list[int]:
        """Return the widths of an encoder: the attributes, `hidden`, and `embedding_dim`."""
        return [self.n_attributes, *hidden, self.hparams.embedding_dim]

    def empty_centers(self, width: int | None = None) -> nn.Parameter:
        """Return (K, width) centers for `start` to place. The default is `embedding_dim`."""
        shape = self.n_clusters, width or self.hparams.embedding_dim
        return nn.Parameter(torch.zeros(shape, dtype=torch.float32, device="cpu"))

    def autoencoder_part(self, encoder: Encoder, decoder: Decoder) -> Part:
        """Return a part that learns to decode the attributes, and follows any warm start."""

        def terms(batch: Batch) -> Terms:
            z = encoder(batch)
            return {"attributes": Term(1, decoder(z, batch))} | self.warm_terms(z, batch)

        parameters = [*encoder.parameters(), *decoder.parameters()]
        return Part("autoencoder", parameters, terms, in_batches=True, is_warm=True)

    def warm_terms(self, z: Tensor, batch: Batch) -> Terms:
        """Return a term that draws z towards the clusters of the warm start, if there is one."""
        return {GUIDE: Term(1, self.warm_start.loss(z, batch))} if self.warm_start else {}

    def first_centers(self, z: Tensor, batch: Batch, kmeans: KMeans) -> Tensor:
        """Return the means in z of the clusters of the warm start, or else those of k-means."""
        return self.warm_start.means(z, batch) if self.warm_start else kmeans(z, self.n_clusters)

    def center_by_kmeans(self, batch: Batch, kmeans: KMeans) -> None:
        """Put the centers where k-means finds them in the embedding."""
        z, centers = checked_read_out(self, batch)
        centers.copy_(kmeans(z, self.n_clusters))


def checked_read_out(method: Method, batch: Batch) -> tuple[Tensor, Tensor]:
    found, n, k = method.read_out(batch), batch.n_nodes, method.n_clusters
    match found:
        case (Tensor(shape=(rows, width)) as z, Tensor() as centers):
            if rows == n and centers.shape == (k, width):
                return z, centers
    raise ValueError(
        f"read_out must return an embedding of shape ({n}, d) and centers of shape ({k}, d), "
        f"got {shape_of(found)}"
    )
