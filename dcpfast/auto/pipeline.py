"""Runs the steps in order, and keeps what they fitted."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.auto.consensus import read_out
from dcpfast.auto.count import Candidate, rank_counts
from dcpfast.auto.embedding import Embedder, Training, code_width, fit_embedder
from dcpfast.auto.features import Features, with_unit_weights
from dcpfast.auto.mixture import Mixture
from dcpfast.auto.rows import unit
from dcpfast.auto.smoothing import Smoothing
from dcpfast.auto.sources import ONLY, Evidence, Sources
from dcpfast.auto.spectral import spectral_coordinates, without_fragments
from dcpfast.auto.structure import agreement
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.devices import HOST, argmax, to_device, to_host
from dcpfast.core.graph import Attributes
from dcpfast.training.trainer import Record

_GUESSED_CLUSTERS = 8  # for the evidence, until there is a count


@dataclass(frozen=True)
class AutoModel:
    """What a fit leaves, for the fitted nodes and for new ones. Only the network is on a GPU."""

    features: Features | None
    sources: Sources
    embedder: Embedder
    mixture: Mixture
    rows: np.ndarray | None  # the reduced attributes
    coordinates: np.ndarray | None  # the spectral ones, on links alone
    embedding: np.ndarray

    def soft_assignments(self, z: Tensor) -> Tensor:
        """On links alone, a zero row is a node that no link places. It gets the clusters' sizes."""
        mixture = self.mixture.to(z.device)
        q = mixture.soft_assignments(z)
        if self.coordinates is not None:
            q[~z.any(dim=1)] = mixture.priors
        return q

    def clusters(self, z: Tensor) -> np.ndarray:
        return argmax(self.soft_assignments(z), dim=1)


class _Embedded(NamedTuple):
    embedder: Embedder
    z: Tensor
    record: Record
    coordinates: Tensor | None


class Pipeline:
    """Each step runs on first use, and has its own stream of random numbers.

    So the search for a count does not disturb the fit that follows it. With several ranks, x,
    the links and all results for nodes are this one's rows, and `nodes` are places among all rows.
    """

    def __init__(
        self,
        x: Attributes | None,
        links: sp.csr_array | None,
        training: Training,
        rng: np.random.Generator,
        *,
        n_clusters: int | None,
        knn: int,
        knn_metric: str,
        use: str = "auto",
    ) -> None:
        self._seed, self._training, self._use = int(rng.integers(2**63)), training, use
        self._comm = comm = training.comm
        self._links = None
        if links is not None:
            self._links = with_unit_weights(Adjacency.of(links, training.home), comm)
        self._features, self._rows, self._h = None, None, None
        self._trained: dict[int, _Embedded] = {}
        if x is not None:
            self._features, self._rows = Features.fit(
                x, knn, knn_metric, self._rng(0), training.home, comm
            )
            high, low = comm.all_max(torch.stack([self._rows.amax(dim=0), -self._rows.amin(dim=0)]))
            if links is None or (high > -low).any():
                self._h = self._features.directions(self._rows)
        if use in ("both", "attributes") and self._h is None:
            raise ValueError(f"use={use!r} needs attributes that differ between nodes")
        if use in ("both", "links") and links is None:
            raise ValueError(f"use={use!r} needs links")
        guess = n_clusters or _GUESSED_CLUSTERS
        varied = None if self._h is None else x
        self.evidence = Evidence(varied, self._h, self._links, guess, self._rng(1), comm)

    def _rng(self, step: int) -> np.random.Generator:
        return np.random.default_rng([self._seed, step])

    @cached_property
    def sources(self) -> Sources:
        return self.evidence.sources() if self._use == "auto" else ONLY[self._use]

    @cached_property
    def graph(self) -> Adjacency:
        if self._features is None or self._rows is None:
            assert self._links is not None
            return self._links
        return self._features.graph(self._rows, self._links, self.sources.link_share, self._comm)

    @cached_property
    def agreement(self) -> float:
        """Coordinates that come from the links agree with them by construction, so they get 0."""
        if self._h is None or not self.sources.uses_attributes:
            return 0.0
        return self._comm.broadcast(agreement(self._h, self.graph, self._comm))

    @cached_property
    def smoothing(self) -> Smoothing:
        is_noisy = self.sources == ONLY["both"] and not self.evidence.attributes_have_clusters
        return Smoothing.suited_to(self.agreement, is_noisy)

    def candidates(self, most: int) -> list[Candidate]:
        """Return the numbers of clusters up to `most`, the best first."""

        def ranked(n_clusters: int) -> list[Candidate]:
            z, graph = self._placed(self._embedded(n_clusters), np.arange(self.graph.n_nodes), 2)
            return rank_counts(z, graph, most, self._rng(2), self._comm)

        found = (narrow := ranked(1))[0]["n_clusters"]
        return ranked(2 * found) if found > code_width(1) else narrow

    def fit(self, n_clusters: int) -> tuple[AutoModel, Record, Tensor]:
        """Also return the embedding where it was computed, in memory of its own."""
        embedder, z, record, coordinates = self._embedded(n_clusters)
        mixture = self._read_out(np.arange(self.graph.n_nodes), n_clusters, self._rng(3))
        rows, spectral = (None if a is None else to_host(a) for a in (self._rows, coordinates))
        fitted = self._features, self.sources, embedder, mixture.to(HOST)
        return AutoModel(*fitted, rows, spectral, to_host(z.clone())), record, z

    def recluster(
        self, nodes: np.ndarray, recipe: AutoModel, rng: np.random.Generator
    ) -> np.ndarray:
        """Read the clusters of some nodes out afresh, as if there were no others."""
        recipe = replace(recipe, mixture=self._read_out(nodes, len(recipe.mixture.means), rng))
        z = self._comm.gather_rows(recipe.embedding, nodes)
        return recipe.clusters(to_device(z, self._training.home))

    def _read_out(self, nodes: np.ndarray, n_clusters: int, rng: np.random.Generator) -> Mixture:
        z, graph = self._placed(self._embedded(n_clusters), nodes, n_clusters)
        positions = None
        if self._features is not None and self._rows is not None and not self.sources.link_share:
            positions = self._features.leading.apply(self._rows[self._held(nodes)])
        n_init = self._training.schedule.n_init
        return read_out(z, graph, n_clusters, n_init, rng, positions, self._comm)

    def _held(self, nodes: np.ndarray) -> np.ndarray:
        return self._comm.local_rows(nodes, self.graph.n_rows)

    def _placed(
        self, embedded: _Embedded, nodes: np.ndarray, fewest: int
    ) -> tuple[Tensor, Adjacency]:
        """Return the embedding and the graph of the nodes, less those that nothing places."""
        if embedded.coordinates is not None:
            placed = nodes[
                self._comm.all_gather(to_host(embedded.z.count_nonzero(dim=1)))[nodes] > 0
            ]
            nodes = placed if len(placed) >= fewest else nodes
        if len(nodes) == self.graph.n_nodes:
            return embedded.z, self.graph
        rows = self._held(nodes)
        return embedded.z[rows], self.graph.subgraph(rows, nodes)

    def _embedded(self, n_clusters: int) -> _Embedded:
        if (width := code_width(n_clusters)) not in self._trained:
            rng, h, coordinates = self._rng(4), self._h, None
            if h is None or not self.sources.uses_attributes:
                coordinates = spectral_coordinates(self.graph, width, rng, self._comm)
                coordinates = without_fragments(coordinates, self.graph, self._comm)
                h = coordinates = unit(coordinates[self._comm.local_slice(self.graph.n_rows)])
            embedder, z, record = fit_embedder(
                h, self.graph, width, self.smoothing, self._training, rng
            )
            if coordinates is not None:
                z[~coordinates.any(dim=1)] = 0
            self._trained = {width: _Embedded(embedder, z, record, coordinates)}
        return self._trained[width]
