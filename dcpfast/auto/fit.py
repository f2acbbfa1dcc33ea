"""The default method, from top to bottom: `survey`, `cluster` and `other_levels`.

Another method that needs only a count of clusters stops after the first.
"""

from collections.abc import Callable
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.auto import link_tests
from dcpfast.auto.count import (
    Candidate,
    Thin,
    count_candidates,
    count_doubts,
    levels_around,
    rank_counts,
)
from dcpfast.auto.domains import Domains
from dcpfast.auto.embedding import Embedded, Training, embed
from dcpfast.auto.features import Features, mixed_links
from dcpfast.auto.model import AutoModel
from dcpfast.auto.partition import Clustering, Partition
from dcpfast.auto.readout import ReadOut, placed
from dcpfast.auto.reduction import Reduced
from dcpfast.auto.rows import unit
from dcpfast.auto.settings import Settings
from dcpfast.auto.smoothing import Smoothing
from dcpfast.auto.sources import ONLY, Evidence, Sources, choose_sources, shows_clusters
from dcpfast.auto.typicality import Typicality, of_embedding
from dcpfast.auto.weights import damped, knee_of, with_unit_weights
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.devices import to_host
from dcpfast.core.graph import Attributes
from dcpfast.core.sampling import gather_sample
from dcpfast.preprocessing.pca import PCA

_NO_CLUSTERS = (
    "The data shows no cluster structure beyond chance, so these clusters may be arbitrary cuts."
)


class Survey(NamedTuple):
    """What is known of the data once the clusters are counted."""

    features: Features | None
    reduced: Reduced | None
    evidence: Evidence
    sources: Sources
    knee: float | None
    neighbors: Adjacency | None
    graph: Adjacency  # the links that are used
    agreement: float
    embedded: Embedded
    read_out: ReadOut
    n_clusters: int
    candidates: list[Candidate]  # the best first; none if the count was given
    ranked: Callable[[], list[Candidate]]  # ranks them all the same, for the levels
    shows_clusters: bool
    doubts: list[str]  # about the count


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
    given, knee = None, None
    if links is not None:
        knee = knee_of(given := Adjacency.of(links, comm, home), settings.knee_degree)
        given = with_unit_weights(damped(given, knee))

    def stream(step: int) -> np.random.Generator:
        """Each step has its own, so the search for a count does not disturb the fit after it."""
        return np.random.default_rng([seed, step])

    # 1. Reduce the attributes to a few columns, and those to unit rows h.
    features, reduced, h = None, None, None
    if x is not None:
        features, reduced = Features.fit(x, stream(0), home, settings, comm)
        if given is None or _vary(reduced.rows, comm):
            h = features.directions(reduced.rows)

    # 2. Decide between attributes and links, and mix the links with nearest neighbors to suit.
    guess, rngs = n_clusters or settings.guessed_clusters, stream(1).spawn(4)
    evidence = Evidence(x, h, given, guess, rngs, settings, comm)
    domains, neighbors = None, None
    if settings.spatial and settings.use in ("auto", "both") and h is not None and given:
        domains = Domains.of(h, given, settings)
    sources = ONLY["both"] if domains else choose_sources(evidence, settings)
    if features and reduced and sources.link_share < 1:
        neighbors = features.neighbors(reduced.rows, comm, settings)
    graph = mixed_links(given, neighbors, sources.link_share)
    h = h if sources.uses_attributes else None

    # 3. Choose how far to smooth. Coordinates from the links agree with them by construction.
    agreement = 0.0 if h is None else link_tests.agreement(h, graph, stream(3), settings)
    agreement = comm.broadcast(agreement)
    is_noisy = sources == ONLY["both"] and not evidence.attributes_have_clusters
    strength = (evidence.link_strength or 0) * (sources == ONLY["both"])
    smoothing = Smoothing.suited_to(agreement, strength, is_noisy, settings)
    if domains and features and h is not None:
        features, h = features._replace(domains=domains.factors), unit(domains.factors.apply(h))
        smoothing = smoothing.for_domains(domains.mixing, settings)

    # 4. Train the embedding, and count the clusters in it. Many clusters need a wider code.
    @lru_cache(maxsize=1)
    def embedded(width: int) -> Embedded:
        return embed(h, graph, width, smoothing, training, stream(4), settings)

    @lru_cache(maxsize=1)
    def read_out(room: int) -> ReadOut:
        z, nodes = embedded(settings.code_width(room)).z, np.arange(graph.n_nodes)
        z, among = placed(z, graph, nodes, h is None, n_clusters or 2)
        trusts_links = h is None or agreement >= settings.tracing
        return ReadOut.of(z, among, room, trusts_links, stream(2), settings)

    room = n_clusters or settings.code_width(1)
    shows = bool(domains) or shows_clusters(evidence, settings)
    if not shows and reduced and not sources.link_share and _fill_space(reduced, comm, settings):
        # Those tests miss rare clusters and curves.
        shows = bool(read_out(room).sketch.gaps[: settings.every_count].max() > settings.real_gap)

    def ranked(room: int) -> list[Candidate]:
        thin = reduced and Thin.of(reduced.rows, agreement, read_out(room), settings)
        reach = 2 * n_clusters if n_clusters else settings.scanned * shows
        return rank_counts(read_out(room), sources.link_share, thin, reach, settings)

    candidates, room = ([], room) if n_clusters else count_candidates(ranked, settings)
    k = n_clusters or candidates[0]["n_clusters"]
    doubts = [_NO_CLUSTERS] * (k > 1 and not shows)
    if shows:
        doubts += count_doubts(k, candidates, settings)
    return Survey(
        features,
        reduced,
        evidence,
        sources,
        knee,
        neighbors,
        graph,
        agreement,
        embedded(settings.code_width(room)),
        read_out(room),
        k,
        candidates,
        partial(ranked, room),
        shows,
        doubts,
    )


def cluster(
    found: Survey, blank: np.ndarray | None, n_init: int, settings: Settings
) -> tuple[AutoModel, float]:
    """Step 5: read the clusters out, and learn what a typical node is. Also return the stability.

    `blank` marks the rows of a table whose cells are all empty.
    """
    read_out, embedded, links = found.read_out, found.embedded, found.evidence.links
    partition, stability = read_out.partition(found.n_clusters, n_init)
    comm, is_linked = read_out.comm, None
    if found.features and found.reduced and found.sources.uses_attributes:
        judged = found.reduced
        typicality = Typicality.of_attributes(found.features.reduction, judged, comm, settings)
        if links and found.sources.link_share:
            is_linked = to_host(links.offsets.diff()) > 0
    else:
        judged, blank = of_embedding(embedded.z), None
        typicality = Typicality.fit(judged, settings.least_radius_on_links, comm, settings)
    model = AutoModel(
        found.features,
        found.sources,
        found.knee,
        embedded.embedder,
        read_out.sketch,
        read_out.trusts_links,
        found.shows_clusters,
        Clustering(partition),
        typicality,
        rows=found.reduced and to_host(found.reduced.rows),
        coordinates=None if embedded.coordinates is None else to_host(embedded.coordinates),
        embedding=to_host(embedded.z.clone()),
        remoteness=typicality.remoteness(judged, blank, is_linked),
        neighbors=links and found.neighbors and found.neighbors.to_scipy(),
    )
    return model, stability


def other_levels(found: Survey, n_init: int, settings: Settings) -> list[Partition]:
    """Step 6: the other counts that are worth a look."""
    counts = levels_around(found.n_clusters, found.candidates or found.ranked(), settings)
    return [found.read_out.partition(k, n_init)[0] for k in counts if k != found.n_clusters]


def _fill_space(reduced: Reduced, comm: Communicator, settings: Settings) -> bool:
    """Whether a gap among these rows means anything. On a line, or among repeats, it is chance."""
    rows = gather_sample(reduced.rows, settings.probe_rows, np.random.default_rng(0), comm).cpu()
    variances = PCA.of(rows, settings.width, SINGLE_PROCESS).variances
    is_wide = variances[1:].sum() > settings.second_direction * variances[0]
    return comm.broadcast(bool(is_wide and len(rows.unique(dim=0)) > settings.distinct * len(rows)))


def _vary(rows: Tensor, comm: Communicator) -> bool:
    high, minus_low = comm.all_max(torch.stack([rows.amax(dim=0), -rows.amin(dim=0)]))
    return bool((high > -minus_low).any())
