"""Embeds nodes with a fitted recipe, which stays as it is.

Every mean and every nearest neighbor comes from the fitted nodes, so new nodes affect each other
only along their links.
"""

import warnings
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

from dcpfast.auto.features import Features, with_unit_weights
from dcpfast.auto.pipeline import AutoModel
from dcpfast.auto.rows import unit
from dcpfast.auto.sources import ONLY
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.csr import reweighted
from dcpfast.core.devices import HOST, to_device, to_host
from dcpfast.core.graph import Attributes

_NEIGHBORS = 20
_SAME = 1e-5  # the distance, as a share of the rows' spread, that rounding can put between twins
_NUDGE = 1e-8  # likewise; it settles ties, which a search would settle by the size of its batch
_REACH = 3  # links from a fitted node within which a new one gets coordinates


def by_attributes(recipe: AutoModel, x: Attributes | None) -> Tensor:
    """Place rows that come without links.

    A fitted node's twin takes its place. Any other row takes the mean of the fitted nodes most
    like it. Where the network has learned from real links, it has an equal say.
    """
    if recipe.features is None or recipe.rows is None or x is None:
        raise ValueError("without attributes, new nodes need adjacency=... to the fitted ones")
    if not recipe.sources.uses_attributes:
        warnings.warn(
            "These clusters come from the links alone, so new rows without adjacency=... to the "
            "fitted nodes get a guess.",
            stacklevel=5,
        )
    rows = recipe.features.reduction.apply(x, exact=True)
    shares, members, has_twin = _most_alike(recipe.features, recipe.rows, rows, _NEIGHBORS)
    z = shares @ (members @ recipe.embedding).astype(np.float32)
    if recipe.sources == ONLY["both"]:
        h = recipe.features.directions(rows).to(recipe.embedder.home(len(rows)))
        no_links = Adjacency.of(sp.csr_array((len(h), len(h))), h.device)
        z = np.where(has_twin, z, (z + to_host(recipe.embedder.apply(h, no_links))) / 2)
    return torch.from_numpy(z)


def by_links(
    recipe: AutoModel, x: Attributes | None, links: sp.csr_array, joined: bool, fitted: sp.csr_array
) -> Tensor:
    """Embed the new nodes of a graph. If `joined`, the nodes of the `fitted` graph come first."""
    embedder, share = recipe.embedder, recipe.sources.link_share
    first = fitted.shape[0] * joined
    device = embedder.home(links.shape[0])
    if embedder.link_means:
        links = _in_units_of(fitted, links)
    else:
        links = with_unit_weights(Adjacency.of(links)).to_scipy()
    if recipe.coordinates is not None:
        coordinates = to_device(_spread(recipe.coordinates, links), device)
        z = embedder.apply(coordinates, Adjacency.of(links, device))
        return (z * coordinates.any(dim=1, keepdim=True))[first:]
    assert recipe.features is not None
    assert recipe.rows is not None
    assert x is not None
    features = recipe.features
    rows = features.reduction.apply(x, device, exact=share < 1)
    if share < 1 and embedder.link_means:
        links = _with_neighbors(recipe, rows, links[first:], _in_units_of(fitted, fitted))
        first = fitted.shape[0]
    rows = torch.cat([to_device(recipe.rows, device), rows]) if first else rows
    graph = Adjacency.of(links, device)
    if not embedder.link_means:
        graph = features.graph(rows, graph, share)
    return embedder.apply(features.directions(rows), graph)[first:]


class _Alike(NamedTuple):
    """Equal fitted rows are one point, so that it never matters which of them a search finds."""

    shares: sp.csr_array  # (M, points), with rows that sum to 1
    members: sp.csr_array  # (points, N), likewise
    has_twin: np.ndarray  # (M, 1)


def _most_alike(features: Features, fitted: np.ndarray, rows: Tensor, count: int) -> _Alike:
    """Find each row's twins among the fitted rows, or else the `count` nearest."""
    points = to_host(features.leading.apply(to_device(fitted, HOST)))
    as_bytes = points.view(f"V{points[0].nbytes}")[:, 0]
    _, firsts, groups, sizes = np.unique(as_bytes, True, True, True)
    members = sp.csr_array((1 / sizes[groups], (groups, np.arange(len(points)))))

    spread, points = np.sqrt(features.leading.variances.sum()), points[firsts]
    points = points + _NUDGE * spread * np.random.default_rng(0).random(points.shape)
    search = NearestNeighbors(n_neighbors=min(count, len(firsts))).fit(points)
    wanted = features.leading.apply(rows.cpu().double()).float()  # which rounds alike in any batch
    distances, found = search.kneighbors(to_host(wanted.double()))
    twins = distances <= _SAME * spread
    has_twin, sizes = twins.any(axis=1, keepdims=True), sizes[found]
    taken = (count - sizes.cumsum(axis=1) + sizes).clip(0, sizes)
    weights = np.where(has_twin, twins * sizes, taken / (distances + twins))
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    starts, shape = np.arange(len(rows) + 1) * found.shape[1], (len(rows), len(firsts))
    return _Alike(sp.csr_array((weights.ravel(), found.ravel(), starts), shape), members, has_twin)


def _in_units_of(fitted: sp.csr_array, links: sp.csr_array) -> sp.csr_array:
    """Scale the weights by what gave the fitted ones a mean of 1."""
    heaviest = fitted.data.max()
    return reweighted(links, links.data / heaviest / (fitted.data / heaviest).mean())


def _with_neighbors(
    recipe: AutoModel, rows: Tensor, links: sp.csr_array, fitted: sp.csr_array
) -> sp.csr_array:
    """Return the fit's mix of links and nearest neighbors, with the new nodes' rows below it.

    A twin gets a fitted node's neighbors, and any other row the fitted nodes most like it. Nothing
    leads back to a new node from a fitted one, which would pass it on to unrelated new ones.
    """
    assert recipe.features is not None
    assert recipe.rows is not None
    features, share, n = recipe.features, recipe.sources.link_share, fitted.shape[0]
    neighbors = features.neighbors(to_device(recipe.rows, rows.device))
    shares, members, has_twin = _most_alike(features, recipe.rows, rows, features.knn)
    alike = shares @ sp.eye_array(n, format="csr")[members.indices[members.indptr[:-1]]]
    chosen = alike.multiply(has_twin) @ neighbors + alike.multiply(features.knn * ~has_twin)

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


def _spread(coordinates: np.ndarray, links: sp.csr_array) -> np.ndarray:
    n = len(coordinates)
    rows = np.pad(coordinates, ((0, links.shape[0] - n), (0, 0)))
    for _ in range(_REACH if len(rows) > n else 0):
        rows[n:] = unit(torch.from_numpy(links[n:] @ rows)).numpy()
    return rows
