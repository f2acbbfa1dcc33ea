"""Tools that annotate an `AnnData`, in the manner of `scanpy.tl`."""

from __future__ import annotations

import warnings
from collections.abc import Mapping
from copy import copy as shallow_copy
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from dcpfast.estimators import GraphClustering
from dcpfast.explanation.findings import Outcome
from dcpfast.preprocessing.containers.values import is_a

if TYPE_CHECKING:
    from anndata import AnnData

__all__ = ["cluster"]


def cluster(
    adata: AnnData,
    n_clusters: int | str = "auto",
    *,
    layer: str | None = None,
    use_rep: str | None = None,
    batch_key: str | None = None,
    spatial: bool = False,
    key_added: str = "dcpfast",
    copy: bool = False,
    random_state: int | np.random.RandomState | np.random.Generator | None = 0,
    **settings: Any,
) -> AnnData | None:
    """Cluster cells with `GraphClustering`, and store the results beside them.

    With the default key, it sets these, in place of those of an earlier call:

        obs["dcpfast"]: The clusters, as categories. "0" is the largest.
        obs["dcpfast_confidence"]: Each cell's soft assignment to its cluster.
        obs["dcpfast_k4"] and the like: The clusters of each suggested level, by their number.
        obsm["X_dcpfast"]: The embedding.
        obsm["X_dcpfast_map"]: A map in two dimensions, for `sc.pl.embedding`.
        uns["dcpfast"]: The "params", and the names of the "columns" beside the clusters.

    Args:
        adata: The cells, with raw counts or normalized values. Its `obsp["connectivities"]` are the
            links, unless one of the next four arguments is given.
        n_clusters: The number of clusters, or "auto" to find it.
        layer: The layer to take in place of X. "raw" is `adata.raw`.
        use_rep: The key in `obsm` to take in place of X, such as "X_pca".
        batch_key: A column of `obs`. The differences between its groups are removed.
        spatial: Whether to find the domains of a tissue, by linking cells within each section.
            If not, neither the positions nor `obsp["spatial_connectivities"]` are used.
        key_added: The name under which the results are stored.
        copy: Whether to annotate a copy, and leave `adata` as it is.
        random_state: A seed or a numpy generator. With None, calls differ from each other.
        **settings: Other parameters of `GraphClustering`.

    Returns:
        The copy, or else None.

    Raises:
        ValueError: A parameter or the data is invalid. `adata` is then unchanged.

    Example:
        >>> from anndata import AnnData
        >>> from sklearn.datasets import make_blobs
        >>> import dcpfast
        >>> adata = AnnData(make_blobs([30, 20, 10], n_features=8, random_state=0)[0])
        >>> dcpfast.tl.cluster(adata)
        >>> adata.obs["dcpfast"].value_counts().to_dict()
        {'0': 30, '1': 20, '2': 10}
    """
    _check(adata, key_added)
    model = GraphClustering(
        n_clusters,
        layer=layer,
        use_rep=use_rep,
        batch_key=batch_key,
        spatial=spatial,
        random_state=random_state,
        **settings,
    )
    adata = adata.copy() if copy else adata
    model.fit(adata if spatial else _without_spatial_links(adata))
    annotate(adata, Outcome.of(model), model.get_params(), key_added)
    return adata if copy else None


def _check(adata: AnnData, key: str) -> None:
    """Refuse before the fit what could not be stored after it."""
    if not is_a(adata, "anndata", "AnnData"):
        raise TypeError(f"adata must be an AnnData, got {type(adata).__name__}")
    if adata.is_view and adata.isbacked:
        raise ValueError("a view of a backed AnnData cannot be annotated: pass adata.to_memory()")
    if not (isinstance(key, str) and key):
        raise ValueError(f"key_added must be a name, got {key!r}")
    if key in adata.uns and "params" not in _record(adata, key):
        raise ValueError(f"key_added={key!r} would replace uns[{key!r}], which is no tool's result")


def _without_spatial_links(adata: AnnData) -> AnnData:
    if "spatial_connectivities" in adata.obsp:
        adata = shallow_copy(adata)
        adata.obsp = {name: adata.obsp[name] for name in {"connectivities"} & {*adata.obsp}}
    return adata


def annotate(
    adata: AnnData, outcome: Outcome, params: dict[str, Any], key: str = "dcpfast"
) -> None:
    """Store what `cluster` describes. The commands write `clustered.h5ad` with it too."""
    stale, places = _earlier_columns(adata, key), outcome.map.places
    adata.obs[key] = _categorical(outcome.clusters)  # from here on, it is no view
    adata.obs.drop(columns=stale, inplace=True)
    for name in [key, *stale]:
        for cached in (f"{name}_colors", f"dendrogram_{name}"):  # by scanpy's plots
            adata.uns.pop(cached, None)

    columns = {f"{key}_confidence": outcome.confidence}
    columns |= {f"{key}_k{k}": _categorical(labels) for k, labels in outcome.levels.items()}
    columns = {_free_name(adata, name): values for name, values in columns.items()}
    for name, values in columns.items():
        adata.obs[name] = values
    adata.obsm[f"X_{key}"], adata.obsm[f"X_{key}_map"] = outcome.embedding, places
    given = {name: _storable(value) for name, value in params.items() if value is not None}
    adata.uns[key] = {"params": given, "columns": [*columns]}


def _record(adata: AnnData, key: str) -> Mapping[str, Any]:
    return record if isinstance(record := adata.uns.get(key), Mapping) else {}


def _earlier_columns(adata: AnnData, key: str) -> list[str]:
    """Those that came with obs[key], unless their clusters have been named or made a result."""
    unrecorded = [f"{key}_confidence"] * (key in adata.obs)
    return [
        name
        for name in _record(adata, key).get("columns", unrecorded)
        if name in adata.obs and name not in adata.uns and _holds_numbers(adata.obs[name])
    ]


def _holds_numbers(column: pd.Series) -> bool:
    return bool(pd.to_numeric(column.dropna().drop_duplicates(), errors="coerce").notna().all())


def _free_name(adata: AnnData, wanted: str) -> str:
    name = wanted
    while name in adata.obs:
        name += "_new"
    if name != wanted:
        warnings.warn(f"obs[{wanted!r}] is taken, so this result is obs[{name!r}].", stacklevel=1)
    return name


def _categorical(clusters: np.ndarray) -> pd.Categorical:
    found, codes = np.unique(clusters, return_inverse=True)
    return pd.Categorical.from_codes(codes, [*map(str, found.tolist())])


def _storable(value: Any) -> Any:
    """An .h5ad file holds numbers, text and lists, but no tuple, device or generator."""
    if isinstance(value, list | tuple):
        return [*value]
    return value if np.isscalar(value) else str(value)
