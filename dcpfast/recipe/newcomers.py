"""Embeds nodes with a fitted recipe, which stays as it is."""

import warnings

import numpy as np
import scipy.sparse as sp
from sklearn.neighbors import KNeighborsRegressor

from dcpfast.graph import Attributes
from dcpfast.recipe.features import with_unit_weights
from dcpfast.recipe.pipeline import Recipe
from dcpfast.recipe.rows import unit

_NEIGHBORS = 20
_REACH = 3  # links from a fitted node within which a new one gets coordinates


def by_attributes(recipe: Recipe, x: Attributes | None) -> np.ndarray:
    """Average the fitted nodes that are most like each row. A twin outweighs all others."""
    if recipe.features is None or recipe.rows is None or x is None:
        raise ValueError("without attributes, new nodes need adjacency=... to the fitted ones")
    if not recipe.sources.uses_attributes:
        warnings.warn(
            "These clusters come from the links alone, so new rows without adjacency=... to the "
            "fitted nodes get a guess.",
            stacklevel=4,
        )
    place = recipe.features.leading.apply
    search = KNeighborsRegressor(min(_NEIGHBORS, len(recipe.rows)), weights="distance")
    search.fit(place(recipe.rows.astype(np.float64)), recipe.embedding)
    z = search.predict(place(recipe.features.reduction.apply(x).astype(np.float64)))
    return z.astype(np.float32)


def by_links(recipe: Recipe, x: Attributes | None, links: sp.csr_array, joined: bool) -> np.ndarray:
    """Embed all nodes of a graph. If `joined`, the fitted nodes come first, and x lacks them."""
    if recipe.coordinates is not None:
        links = with_unit_weights(links)
        return recipe.embedder.apply(_spread(recipe.coordinates, links), links)
    assert recipe.features is not None
    assert recipe.rows is not None
    assert x is not None
    rows = recipe.features.reduction.apply(x)
    rows = np.vstack([recipe.rows, rows]) if joined else rows
    graph = recipe.features.graph(rows, links, recipe.sources.link_share)
    return recipe.embedder.apply(recipe.features.directions(rows), graph)


def _spread(coordinates: np.ndarray, links: sp.csr_array) -> np.ndarray:
    n = len(coordinates)
    rows = np.pad(coordinates, ((0, links.shape[0] - n), (0, 0)))
    for _ in range(_REACH if len(rows) > n else 0):
        rows[n:] = unit(links[n:] @ rows)
    return rows
