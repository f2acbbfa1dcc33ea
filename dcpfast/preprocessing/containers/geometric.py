"""The attributes and links of PyTorch Geometric's `Data`."""

from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core.csr import reweighted
from dcpfast.preprocessing import distances
from dcpfast.preprocessing.attributes import checked_entries
from dcpfast.preprocessing.containers.links import from_index
from dcpfast.preprocessing.containers.values import len_of, plain
from dcpfast.preprocessing.links import undirected

_PROOF = 0.9  # the correlation from which weights are distances, in any unit, or their squares


def attributes(data: Any) -> Any:
    if data.x is not None:
        x = plain(data.x)
        return x[:, None] if x.ndim == 1 else x
    if data.edge_index is None and (matrix := _matrix(data)) is not None:
        return np.empty((matrix.shape[0], 0))
    # Without this key, `num_nodes` warns that it guesses.
    if "num_nodes" in data or data.edge_index is None:
        return np.empty((data.num_nodes or 0, 0))
    return np.empty((plain(data.edge_index).max(initial=-1) + 1, 0))


def links(data: Any, x: Any) -> Any:
    """Only `edge_weight` surely holds strengths. Transforms put distances in the other places."""
    if data.edge_index is None:
        matrix = _matrix(data)
        if matrix is None:
            return None
        return _as_strengths(checked_entries(matrix, "adj"), data, x, "adj")
    ends, weights = plain(data.edge_index), plain(data.edge_weight)
    if ends.ndim != 2 or len(ends) != 2:
        raise ValueError(f"edge_index must have shape (2, E), got {ends.shape}")
    if weights is not None:
        if weights.size != ends.shape[1]:
            raise ValueError(f"edge_weight has {weights.size:,} values for {ends.shape[1]:,} links")
        return from_index(ends, len_of(x), weights.ravel())
    # Whole numbers are mostly types of links, and several columns their attributes.
    values = np.empty(0, int) if data.edge_attr is None else plain(data.edge_attr)
    is_measure = values.dtype.kind == "f" and values.size == ends.shape[1]
    kept = ends[0] != ends[1]  # a self-loop has the distance 0
    if is_measure and (values := values.ravel()[kept]).min(initial=1) > 0:
        listed = from_index(ends[:, kept], len_of(x), values)
        return _as_strengths(listed, data, x, "edge_attr")
    return from_index(ends, len_of(x), np.ones(ends.shape[1], np.float32))


def _matrix(data: Any) -> Any:
    found = (getattr(data, name, None) for name in ("adj_t", "adj"))
    matrix = plain(next((value for value in found if value is not None), None))
    if getattr(matrix, "ndim", None) == 3:  # `ToDense` gives each pair the columns of edge_attr
        return matrix[..., 0] if matrix.shape[2] == 1 else matrix.any(axis=2)
    return matrix


def _as_strengths(listed: sp.coo_array, data: Any, x: Any, name: str) -> Any:
    """Turn weights that are surely distances into strengths, and refuse those that may be."""
    links, positions = undirected(listed, len_of(x)), plain(getattr(data, "pos", None))
    of_pos, of_x = (distances.correlation_with_length(links, points) for points in (positions, x))
    if max(of_pos, of_x) > _PROOF:
        return reweighted(links, distances.nearness(links))
    if of_pos or distances.obey_the_triangle_inequality(links):
        sign = "grow with the distances in pos" if of_pos else "never break the triangle inequality"
        raise ValueError(
            f"{name} looks like distances, since its values {sign}, so far pairs would get the "
            "strongest links. If it holds strengths, pass them as edge_weight. If not, set "
            "edge_weight to values that fall with the distance."
        )
    return links
