"""Embeds nodes with a fitted recipe, which stays as it is."""

import warnings

import numpy as np
import scipy.sparse as sp
import torch
from sklearn.neighbors import NearestNeighbors
from torch import Tensor

from dcpfast.adjacency import Adjacency
from dcpfast.devices import to_device, to_host
from dcpfast.graph import Attributes
from dcpfast.recipe.features import with_unit_weights
from dcpfast.recipe.pipeline import Recipe
from dcpfast.recipe.rows import unit
from dcpfast.recipe.sources import ONLY

_NEIGHBORS = 20
_SAME = 1e-5  # the distance, as a share of the rows' spread, that rounding can put between twins
_REACH = 3  # links from a fitted node within which a new one gets coordinates


def by_attributes(recipe: Recipe, x: Attributes | None) -> Tensor:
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
            stacklevel=4,
        )
    rows, place = recipe.features.reduction.apply(x), recipe.features.leading.apply
    search = NearestNeighbors(n_neighbors=min(_NEIGHBORS, len(recipe.rows)))
    search.fit(to_host(place(to_device(recipe.rows, rows.device)).double()))
    distances, found = search.kneighbors(to_host(place(rows).double()))
    twins = distances <= _SAME * np.sqrt(recipe.features.leading.variances.sum())
    has_twin = twins.any(axis=1, keepdims=True)
    weights = np.where(has_twin, twins, 1 / (distances + twins))
    weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)
    starts, shape = np.arange(len(rows) + 1) * found.shape[1], (len(rows), len(recipe.rows))
    z = sp.csr_array((weights.ravel(), found.ravel(), starts), shape) @ recipe.embedding
    if recipe.sources == ONLY["both"]:
        h = recipe.features.directions(rows).to(recipe.embedder.home(len(rows)))
        no_links = Adjacency.of(sp.csr_array((len(h), len(h))), h.device)
        z = np.where(has_twin, z, (z + to_host(recipe.embedder.apply(h, no_links))) / 2)
    return torch.from_numpy(z)


def by_links(recipe: Recipe, x: Attributes | None, links: sp.csr_array, joined: bool) -> Tensor:
    """Embed all nodes of a graph. If `joined`, the fitted nodes come first, and x lacks them."""
    device = recipe.embedder.home(links.shape[0])
    graph = Adjacency.of(links, device)
    if recipe.coordinates is not None:
        graph = with_unit_weights(graph)
        coordinates = to_device(_spread(recipe.coordinates, graph.to_scipy()), device)
        return recipe.embedder.apply(coordinates, graph) * coordinates.any(dim=1, keepdim=True)
    assert recipe.features is not None
    assert recipe.rows is not None
    assert x is not None
    rows = recipe.features.reduction.apply(x, device)
    rows = torch.cat([to_device(recipe.rows, device), rows]) if joined else rows
    graph = recipe.features.graph(rows, graph, recipe.sources.link_share)
    return recipe.embedder.apply(recipe.features.directions(rows), graph)


def _spread(coordinates: np.ndarray, links: sp.csr_array) -> np.ndarray:
    n = len(coordinates)
    rows = np.pad(coordinates, ((0, links.shape[0] - n), (0, 0)))
    for _ in range(_REACH if len(rows) > n else 0):
        rows[n:] = unit(torch.from_numpy(links[n:] @ rows)).numpy()
    return rows
