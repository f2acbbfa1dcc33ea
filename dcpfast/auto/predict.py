"""Embeds nodes with a fitted model, which stays as it is.

Every mean and every nearest neighbor comes from the fitted nodes, so new nodes affect each other
only along their links.
"""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast.auto.features import Features, mixed_links
from dcpfast.auto.model import AutoModel
from dcpfast.auto.reduction import Reduced
from dcpfast.auto.rows import unit
from dcpfast.auto.settings import Settings
from dcpfast.auto.sources import ONLY
from dcpfast.auto.weights import damped, with_unit_weights
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.csr import reweighted
from dcpfast.core.devices import HOST, to_device, to_host
from dcpfast.core.graph import Attributes, Graph
from dcpfast.preprocessing.neighbors import nearest_among

_SAME = 1e-5  # the distance that rounding can put between equal rows, as a share of their spread
_NUDGE = 1e-8  # likewise; it settles ties, which a search would settle by the size of its batch


class Placed(NamedTuple):
    z: Tensor
    reduced: Reduced | None  # the attributes, if the clusters come from them
    is_linked: np.ndarray | None


def by_attributes(model: AutoModel, x: Attributes | None, settings: Settings) -> Placed:
    """Place rows that come without links.

    A row that equals a fitted node's takes its place. Any other takes the mean of the fitted nodes
    most like it. Where the network has learned from real links, it has an equal say.
    """
    if model.features is None or model.rows is None or x is None:
        raise ValueError("without attributes, new nodes need adjacency=... to the fitted ones")
    if not model.sources.uses_attributes:
        warnings.warn(
            "These clusters come from the links alone, so new rows without adjacency=... to the "
            "fitted nodes get a guess.",
            stacklevel=6,
        )
    rows, _ = reduced = model.features.reduction.apply(x, exact=True)
    shares, members, has_match = _most_alike(
        model.features, model.rows, rows, settings.new_neighbors
    )
    z = shares @ (members @ model.embedding).astype(np.float32)
    if model.sources == ONLY["both"]:
        h = model.features.directions(rows).to(model.embedder.home(len(rows)))
        no_links = Graph.unlinked(h).links.to(h.device)
        z = np.where(has_match, z, (z + to_host(model.embedder.apply(h, no_links, settings))) / 2)
    return Placed(torch.from_numpy(z), reduced if model.sources.uses_attributes else None, None)


def by_links(
    model: AutoModel,
    x: Attributes | None,
    links: sp.csr_array,
    joined: bool,
    fitted: sp.csr_array,
    settings: Settings,
) -> Placed:
    """Embed the new nodes of a graph. If `joined`, the nodes of the `fitted` graph come first."""
    embedder, share = model.embedder, model.sources.link_share
    first = fitted.shape[0] * joined
    device = embedder.home(links.shape[0])
    given, is_linked = Adjacency.of(links, SINGLE_PROCESS), np.diff(links.indptr)[first:] > 0
    if embedder.link_means:
        own = damped(Adjacency.of(fitted, SINGLE_PROCESS), model.knee).to_scipy()
        links = _in_units_of(own, damped(given, model.knee).to_scipy())
    else:
        links = with_unit_weights(given).to_scipy()
    if model.coordinates is not None:
        coordinates = to_device(_spread(model.coordinates, links, settings.reach), device)
        z = embedder.apply(coordinates, Adjacency.of(links, SINGLE_PROCESS, device), settings)
        return Placed((z * coordinates.any(dim=1, keepdim=True))[first:], None, None)
    assert model.features is not None
    assert model.rows is not None
    assert x is not None
    features = model.features
    rows, _ = reduced = features.reduction.apply(x, device, exact=share < 1)
    if share < 1 and embedder.link_means:
        links = _with_neighbors(model, rows, links[first:], fitted, settings)
        first = fitted.shape[0]
    rows = torch.cat([to_device(model.rows, device), rows]) if first else rows
    graph = Adjacency.of(links, SINGLE_PROCESS, device)
    if share < 1 and not embedder.link_means:
        graph = mixed_links(graph, features.neighbors(rows, SINGLE_PROCESS, settings), share)
    z = embedder.apply(features.directions(rows), graph, settings)[first:]
    return Placed(z, reduced, is_linked)


class _Alike(NamedTuple):
    """Equal fitted rows are one point, so that it never matters which of them a search finds."""

    shares: sp.csr_array  # (M, points), with rows that sum to 1
    members: sp.csr_array  # (points, N), likewise
    has_match: np.ndarray  # (M, 1)


def _most_alike(features: Features, fitted: np.ndarray, rows: Tensor, count: int) -> _Alike:
    """Find the fitted rows that equal each row, or else the `count` nearest."""
    points = to_host(features.leading.apply(to_device(fitted, HOST)))
    as_bytes = points.view(f"V{points[0].nbytes}")[:, 0]
    _, firsts, groups, sizes = np.unique(as_bytes, True, True, True)
    members = sp.csr_array((1 / sizes[groups], (groups, np.arange(len(points)))))

    spread, points = np.sqrt(features.leading.variances.sum()), points[firsts]
    points = points + _NUDGE * spread * np.random.default_rng(0).random(points.shape)
    wanted = features.leading.apply(rows.cpu().double()).float()  # which rounds alike in any batch
    distances, found = nearest_among(points, to_host(wanted), min(count, len(firsts)))
    matches = distances <= _SAME * spread
    has_match, sizes = matches.any(axis=1, keepdims=True), sizes[found]
    taken = (count - sizes.cumsum(axis=1) + sizes).clip(0, sizes)
    weights = np.where(has_match, matches * sizes, taken / (distances + matches))
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    starts, shape = np.arange(len(rows) + 1) * found.shape[1], (len(rows), len(firsts))
    return _Alike(sp.csr_array((weights.ravel(), found.ravel(), starts), shape), members, has_match)


def _in_units_of(fitted: sp.csr_array, links: sp.csr_array) -> sp.csr_array:
    """Scale the weights by what gave the fitted ones a mean of 1."""
    heaviest = fitted.data.max()
    return reweighted(links, links.data / heaviest / (fitted.data / heaviest).mean())


def _with_neighbors(
    model: AutoModel, rows: Tensor, links: sp.csr_array, fitted: sp.csr_array, settings: Settings
) -> sp.csr_array:
    """Return the fit's mix of links and nearest neighbors, with the new nodes' rows below it.

    A row gets the neighbors of a fitted node that it equals, or else the nodes most like it.
    Nothing leads from a fitted node to a new one, which would pass it on to unrelated new ones.
    """
    assert model.features is not None
    assert model.rows is not None
    features, share, n = model.features, model.sources.link_share, fitted.shape[0]
    neighbors = model.nearest_neighbors(fitted, settings).to_scipy()
    fitted = model.given(fitted).to_scipy()
    shares, members, has_match = _most_alike(features, model.rows, rows, features.knn)
    alike = shares @ sp.eye_array(n, format="csr")[members.indices[members.indptr[:-1]]]
    chosen = alike.multiply(has_match) @ neighbors + alike.multiply(features.knn * ~has_match)

    def widened(above: sp.csr_array, below: sp.csr_array) -> sp.csr_array:
        for part in (parts := [above.copy(), below.copy()]):
            part.resize(part.shape[0], n + len(rows))
        return sp.vstack(parts, "csr")

    if links.shape[1] == len(rows):
        links = sp.hstack([sp.csr_array((len(rows), n)), links], "csr")
    entries = (fitted + neighbors).nnz
    mixed = widened(fitted, links) * (share * entries / fitted.nnz)
    mixed += widened(neighbors, chosen) * ((1 - share) * entries / neighbors.nnz)
    return mixed.sorted_indices()


def _spread(coordinates: np.ndarray, links: sp.csr_array, reach: int) -> np.ndarray:
    n = len(coordinates)
    rows = np.pad(coordinates, ((0, links.shape[0] - n), (0, 0)))
    for _ in range(reach if len(rows) > n else 0):
        rows[n:] = unit(torch.from_numpy(links[n:] @ rows)).numpy()
    return rows
