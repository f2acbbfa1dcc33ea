"""From a few columns and the links to the embedding: smooth, train, and smooth again."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.linalg import vector_norm

from dcpfast.auto.network import AutoNetwork
from dcpfast.auto.rows import robust_mean, unit
from dcpfast.auto.settings import Settings
from dcpfast.auto.smoothing import Smoothing, mixed, smoothed
from dcpfast.auto.spectral import spectral_coordinates, without_fragments
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST, to_device, to_host
from dcpfast.core.graph import Graph
from dcpfast.core.sampling import gather_sample
from dcpfast.core.workspace import reusing_memory
from dcpfast.nn import Batch
from dcpfast.preprocessing.pca import PCA
from dcpfast.training.batches import NeighborLoader
from dcpfast.training.context import FitContext
from dcpfast.training.schedule import Schedule
from dcpfast.training.trainer import Record, check_embedding

_MOST_ON_GPU = 2**20  # more new nodes are reduced and smoothed on the host


class Training(NamedTuple):
    """How and where the network trains."""

    context: FitContext
    schedule: Schedule
    backend: str
    device: torch.device  # of the network
    home: torch.device  # of the arrays of all nodes
    title: str
    is_sampled: bool  # whether the epochs run on a sample of the nodes


class Embedder(NamedTuple):
    """The fitted steps from unit rows to the embedding."""

    backend: str
    smoothing: Smoothing
    origin: np.ndarray
    scale: float
    components: PCA
    link_means: dict[str, float]  # of the fitted graph. A model of format 1 has none
    network: AutoNetwork

    def home(self, n_nodes: int) -> torch.device:
        return self.network.encoder.weight.device if n_nodes <= _MOST_ON_GPU else HOST

    def apply(self, h: Tensor, links: Adjacency, settings: Settings) -> Tensor:
        inputs = mixed(h, links, self.smoothing, self.backend)
        inputs -= to_device(self.origin, h.device)
        inputs *= self.scale
        codes = _codes(self.network, inputs, self.backend, "for these rows")
        restart, means = self.smoothing.restart, {**self.link_means}
        return self.components.apply(smoothed(codes, links, restart, means, self.backend, settings))


class Embedded(NamedTuple):
    embedder: Embedder
    z: Tensor
    record: Record
    coordinates: Tensor | None  # the spectral ones, on links alone


def embed(
    h: Tensor | None,
    links: Adjacency,
    width: int,
    smoothing: Smoothing,
    training: Training,
    rng: np.random.Generator,
    settings: Settings,
) -> Embedded:
    """Train codes of this width on the unit rows h, or without them on spectral coordinates."""
    comm, schedule, coordinates = links.comm, training.schedule, None
    if h is None:
        coordinates = without_fragments(spectral_coordinates(links, width, rng), links, settings)
        h = coordinates = unit(coordinates[links.own_rows()])

    inputs = mixed(h, links, smoothing, training.backend)
    some = gather_sample(inputs, settings.fitted_rows, rng, comm)
    origin, axes = comm.broadcast((robust_mean(some), PCA.of(some, width, SINGLE_PROCESS).axes))
    inputs -= origin
    squares = links.total(vector_norm(inputs, dim=1).square_().sum(dtype=torch.float64))
    scale = math.sqrt(links.n_nodes / (squares or math.inf))
    inputs *= scale

    start = torch.from_numpy(np.pad(axes, ((0, 0), (0, width - axes.shape[1]))))
    generator = torch.Generator().manual_seed(int(rng.integers(2**63)))
    network = AutoNetwork(start, settings.hidden, settings.tau, schedule.epochs, generator)
    # Batches are picked from an array on the host.
    graph = Graph(to_host(inputs) if schedule.batch_size else inputs, links)
    whole = Batch(graph, training.device, training.backend)
    if training.is_sampled and settings.trained_nodes < links.n_nodes:
        whole = next(NeighborLoader(whole, settings.trained_nodes).batches(rng))
    trainer = training.context.trainer(f"auto {width}", whole, schedule, rng)
    record = trainer.fit(network.to(training.device), training.title)

    when = f"after epoch {schedule.epochs} of {training.title}"
    codes = _codes(network, inputs, training.backend, when)
    del some, graph, whole, trainer, inputs  # to make room for the smoothing
    means: dict[str, float] = {}
    codes = smoothed(codes, links, smoothing.restart, means, training.backend, settings)
    pca = PCA.of(codes, max(settings.embedding_width, width), comm)
    z = pca.apply(codes)
    if coordinates is not None:
        z[~coordinates.any(dim=1)] = 0
    embedder = Embedder(training.backend, smoothing, to_host(origin), scale, pca, means, network)
    return Embedded(embedder, z, record, coordinates)


@torch.no_grad()
def _codes(network: AutoNetwork, inputs: Tensor, backend: str, when: str) -> Tensor:
    batch, encoder = Batch(Graph.unlinked(inputs), inputs.device, backend), network.encoder
    with reusing_memory(encoder.weight.device):
        codes = batch.by_blocks(network.joined_codes, encoder.mlp.width, encoder.weight.device)
    check_embedding(codes, when)
    return codes
