"""The default method, from top to bottom: `survey`, and then `cluster`.

Another method that needs only a count of clusters stops after the first.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.auto import link_tests
from dcpfast.auto.consensus import read_out
from dcpfast.auto.count import Candidate, count_candidates, count_doubts, rank_counts
from dcpfast.auto.embedding import Embedded, Training, embed
from dcpfast.auto.features import Features, with_unit_weights
from dcpfast.auto.mixture import Mixture
from dcpfast.auto.model import AutoModel
from dcpfast.auto.settings import Settings
from dcpfast.auto.smoothing import Smoothing
from dcpfast.auto.sources import ONLY, Evidence, Sources, choose_sources, tempered
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import HOST, to_device, to_host
from dcpfast.core.graph import Attributes
from dcpfast.core.quality import Recluster
from dcpfast.training.trainer import Record


class Survey(NamedTuple):
    """What is known of the data once the clusters are counted."""

    features: Features | None
    rows: Tensor | None  # the reduced attributes
    evidence: Evidence
    sources: Sources
    graph: Adjacency  # the links that are used
    agreement: float
    embedded: Callable[[int], Embedded]  # by the width of the code
    n_clusters: int
    candidates: list[Candidate]  # the best first; none if the count was given
    doubts: list[str]  # about the count
    read_out_rng: np.random.Generator


class AutoFit(NamedTuple):
    model: AutoModel
    z: Tensor  # the embedding, where it was computed, in memory of its own
    record: Record
    recluster: Recluster


def survey(
    x: Attributes | None,
    links: sp.csr_array | None,
    n_clusters: int | None,
    training: Training,
    rng: np.random.Generator,
    settings: Settings,
) -> Survey:
    """With several ranks, x, the links and all results for nodes are this rank's rows."""
    comm, home, seed = training.context.comm, training.home, int(rng.integers(2**63))
    given = None if links is None else with_unit_weights(Adjacency.of(links, comm, home))

    def stream(step: int) -> np.random.Generator:
        """Each step has its own, so the search for a count does not disturb the fit after it."""
        return np.random.default_rng([seed, step])

    # 1. Reduce the attributes to a few columns, and those to unit rows h.
    features, rows, h = None, None, None
    if x is not None:
        features, rows = Features.fit(x, stream(0), home, settings, comm)
        if given is None or _vary(rows, comm):
            h = features.directions(rows)

    # 2. Decide between attributes and links, and mix the links with nearest neighbors to suit.
    guess, rngs = n_clusters or settings.guessed_clusters, stream(1).spawn(4)
    evidence = Evidence(x, h, given and tempered(given), guess, rngs, settings, comm)
    sources = choose_sources(evidence, settings)
    if features is not None and rows is not None:
        graph = features.graph(rows, given, sources.link_share, comm)
    else:
        assert given is not None
        graph = given
    h = h if sources.uses_attributes else None

    # 3. Choose how far to smooth. Coordinates from the links agree with them by construction.
    agreement = 0.0 if h is None else comm.broadcast(link_tests.agreement(h, graph))
    is_noisy = sources == ONLY["both"] and not evidence.attributes_have_clusters
    smoothing = Smoothing.suited_to(agreement, is_noisy, settings)

    # 4. Train the embedding, and count the clusters in it. Many clusters need a wider code.
    @lru_cache(maxsize=1)
    def embedded(width: int) -> Embedded:
        return embed(h, graph, width, smoothing, training, stream(4), settings)

    def ranked(width: int) -> list[Candidate]:
        z, among, _ = _placed(embedded(width), graph, np.arange(graph.n_nodes), fewest=2)
        return rank_counts(z, among, stream(2), settings)

    candidates = [] if n_clusters else count_candidates(ranked, settings)
    k = n_clusters or candidates[0]["n_clusters"]
    doubts = count_doubts(k, candidates, evidence, settings)
    return Survey(
        features,
        rows,
        evidence,
        sources,
        graph,
        agreement,
        embedded,
        k,
        candidates,
        doubts,
        stream(3),
    )


def cluster(
    found: Survey, training: Training, rng: np.random.Generator, settings: Settings
) -> AutoFit:
    """Step 5: read the clusters out of an embedding that is wide enough for them."""
    features, rows, sources, graph = found.features, found.rows, found.sources, found.graph
    k, result = found.n_clusters, found.embedded(settings.code_width(found.n_clusters))

    def mixture_of(nodes: np.ndarray, rng: np.random.Generator) -> Mixture:
        z, among, own = _placed(result, graph, nodes, fewest=k)
        positions = None
        if features is not None and rows is not None and not sources.link_share:
            positions = features.leading.apply(rows[own])
        return read_out(z, among, positions, k, training.schedule.n_init, rng, settings)

    mixture = mixture_of(np.arange(graph.n_nodes), found.read_out_rng).to(HOST)
    kept = [None if a is None else to_host(a) for a in (rows, result.coordinates)]
    embedding = to_host(result.z.clone())
    model = AutoModel(features, sources, result.embedder, mixture, kept[0], kept[1], embedding)

    def recluster(nodes: np.ndarray) -> np.ndarray:
        """Read the clusters of some nodes out afresh, as if there were no others."""
        afresh = model._replace(mixture=mixture_of(nodes, rng))
        return afresh.clusters(to_device(graph.comm.gather_rows(embedding, nodes), training.home))

    return AutoFit(model, result.z, result.record, recluster)


def _vary(rows: Tensor, comm: Communicator) -> bool:
    high, minus_low = comm.all_max(torch.stack([rows.amax(dim=0), -rows.amin(dim=0)]))
    return bool((high > -minus_low).any())


def _placed(
    embedded: Embedded, graph: Adjacency, nodes: np.ndarray, fewest: int
) -> tuple[Tensor, Adjacency, np.ndarray]:
    """Return the embedding, links and this rank's rows of some nodes, less those with no place."""
    if embedded.coordinates is not None:
        is_placed = graph.comm.all_gather(to_host(embedded.z.count_nonzero(dim=1))) > 0
        nodes = nodes[is_placed[nodes]] if is_placed[nodes].sum() >= fewest else nodes
    own = graph.comm.local_rows(nodes, graph.n_rows)
    if len(nodes) == graph.n_nodes:
        return embedded.z, graph, own
    return embedded.z[own], graph.subgraph(own, nodes), own
