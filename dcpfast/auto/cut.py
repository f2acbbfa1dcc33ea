"""Other clusters from a fitted model's embedding, with no training."""

from dataclasses import replace

import numpy as np
import scipy.sparse as sp
import torch

from dcpfast.auto.model import AutoModel
from dcpfast.auto.partition import Clustering
from dcpfast.auto.readout import ReadOut, placed
from dcpfast.auto.settings import Settings
from dcpfast.core.devices import argmax


def recut(
    model: AutoModel, fitted: sp.csr_array, n_clusters: int, n_init: int, settings: Settings
) -> tuple[AutoModel, float]:
    """Cluster all nodes anew. `fitted` are the estimator's links. Also return the stability."""
    nodes = np.arange(len(model.embedding))
    read_out = _read_out(model, fitted, nodes, n_clusters, settings)
    partition, stability = read_out.partition(n_clusters, n_init)
    return model._replace(clustering=Clustering(partition)), stability


def split(
    model: AutoModel,
    fitted: sp.csr_array,
    cluster: int,
    n_parts: int,
    n_init: int,
    settings: Settings,
) -> tuple[AutoModel, float]:
    """Likewise for the nodes of one cluster, by the model's own number. The others stay."""
    q = model.soft_assignments(torch.from_numpy(model.embedding))
    nodes = np.flatnonzero(argmax(q, dim=1) == cluster)
    # One cluster needs fewer pieces and dendrograms than all did.
    resolutions = settings.resolutions[: len(settings.resolutions) // 2]
    settings = replace(settings, pieces=(settings.pieces[0],) * 2, resolutions=resolutions)
    read_out = _read_out(model._replace(sketch=None), fitted, nodes, n_parts, settings)
    partition, stability = read_out.partition(n_parts, n_init)
    splits = (*model.clustering.splits, (cluster, partition))
    return model._replace(clustering=model.clustering._replace(splits=splits)), stability


def _read_out(
    model: AutoModel, fitted: sp.csr_array, nodes: np.ndarray, n_clusters: int, settings: Settings
) -> ReadOut:
    z, graph = torch.from_numpy(model.embedding), model.graph(fitted, settings)
    z, graph = placed(z, graph, nodes, model.coordinates is not None, n_clusters)
    rng = np.random.default_rng(n_clusters)
    return ReadOut.of(z, graph, n_clusters, model.trusts_links, rng, settings, model.sketch)
