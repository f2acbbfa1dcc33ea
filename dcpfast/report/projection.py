"""The embedding in two dimensions: by UMAP where it works, else by the built-in layout."""

import os
import random
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np
import torch

from dcpfast.report.findings import Findings
from dcpfast.report.layout import neighbor_layout

MAP_NODES = 5000
_LEAST_PER_CLUSTER = 20  # so that a small cluster does not vanish from a sample
_UMAP_NEIGHBORS = 15


class Projection(NamedTuple):
    nodes: np.ndarray  # (n,)
    places: np.ndarray  # (n, 2)
    by_umap: bool
    note: str  # why not by UMAP


def project(findings: Findings) -> Projection:
    nodes = _sample(findings)
    points = findings.embedding[nodes]
    if len(nodes) <= _UMAP_NEIGHBORS or not np.ptp(points, axis=0).any():
        note = "These points are too few or too alike for UMAP."
    elif os.environ.get("DCPFAST_UMAP") == "0":
        note = "DCPFAST_UMAP=0 turned UMAP off."
    else:
        try:
            return Projection(nodes, _umap(points), by_umap=True, note="")
        except Exception as error:  # a map is not worth a finished run
            if isinstance(error, ModuleNotFoundError) and error.name == "umap":
                note = "For a UMAP instead, install umap-learn."
            else:
                note = f"UMAP failed ({type(error).__name__}: {error})."
    return Projection(nodes, neighbor_layout(points), by_umap=False, note=note)


def _sample(findings: Findings) -> np.ndarray:
    sizes, rng = findings.sizes, np.random.default_rng(0)
    if sizes.sum() <= MAP_NODES:
        return np.arange(sizes.sum())
    least = np.minimum(sizes, min(_LEAST_PER_CLUSTER, MAP_NODES // int((sizes > 0).sum())))
    rest = sizes - least
    bounds = np.cumsum(rest) * (MAP_NODES - least.sum()) // rest.sum()  # so that the total is exact
    counts = least + np.diff(bounds, prepend=0)
    pairs = zip(findings.members, counts, strict=True)
    return np.sort(np.concatenate([rng.choice(nodes, n, replace=False) for nodes, n in pairs]))


def _umap(points: np.ndarray) -> np.ndarray:
    with warnings.catch_warnings(), _globals_kept():
        warnings.simplefilter("ignore")  # they are about UMAP's settings, which are not the user's
        from umap import UMAP  # only now: its import takes seconds

        places = UMAP(n_neighbors=_UMAP_NEIGHBORS, random_state=0, n_jobs=1).fit_transform(points)
    if not np.isfinite(places).all():
        raise ValueError("it left some points without a place")
    return np.asarray(places, dtype=np.float64)


@contextmanager
def _globals_kept() -> Iterator[None]:
    """UMAP changes the thread count that torch shares, and may not keep to its own seed."""
    of_python, of_numpy = random.getstate(), np.random.get_state()  # noqa: NPY002
    threads = torch.get_num_threads()
    try:
        yield
    finally:
        torch.set_num_threads(threads)
        random.setstate(of_python)
        np.random.set_state(of_numpy)  # noqa: NPY002
