"""Measures whether the links hold communities, and whether they agree with the attributes."""

import math
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dcpfast.auto.rows import nearest, quick_centers, unit
from dcpfast.auto.settings import Settings
from dcpfast.auto.spectral import spectral_coordinates
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import blocks, to_device
from dcpfast.core.sampling import gather_sample
from dcpfast.core.sparse import symmetric
from dcpfast.nn.backends import ops_for
from dcpfast.preprocessing.pca import PCA, column_means

_ROUNDING = 1e-5  # a share of the largest variance
BEYOND_CHANCE = (1.1, 1.4)  # between these multiples of chance, a correlation begins to count


def agreement(h: Tensor, links: Adjacency, rng: np.random.Generator, settings: Settings) -> float:
    """The mean cosine between the centered rows at the ends of a link."""
    links = links.sampled(settings.probe_entries, rng)
    return _mean_product(_centered(h, links), links)


def link_strength(
    h: Tensor, links: Adjacency, rng: np.random.Generator, settings: Settings
) -> float:
    """How much a node's links say about the cluster that its attributes alone would give it."""
    comm, degree, strengths = links.comm, links.n_entries() / links.n_nodes, []
    links = links.sampled(settings.probe_entries, rng)
    for k in settings.probes:
        some = gather_sample(h, settings.probe_rows, rng, comm)
        centers, _ = comm.broadcast(quick_centers(some, min(k, len(some)), rng, settings))
        strengths.append(_strength(links, comm.all_gather(nearest(h, centers)), degree, settings))
    return max(strengths) * (1 - _opposition(h, links, rng, settings)) ** 2


def _opposition(h: Tensor, links: Adjacency, rng: np.random.Generator, settings: Settings) -> float:
    """From 0 to 1: how far links join unlike nodes, against how far they join alike ones.

    It compares the two directions among the leading components in which the ends of links correlate
    least and most. Smoothing would erase the first.
    """
    comm, some = links.comm, gather_sample(h, settings.fitted_rows, rng, links.comm)
    rows = comm.broadcast(PCA.of(some, max(settings.probes), SINGLE_PROCESS)).apply(h)
    degrees = links.row_sums(links.weights).float()[:, None]
    rows -= comm.all_reduce(degrees.T @ rows) / links.total(degrees)
    across = ops_for("native", comm).spmm(symmetric(links), rows)
    within, across = (
        comm.all_reduce((rows.T @ m).cpu().double()) for m in (degrees * rows, across)
    )
    variances, axes = torch.linalg.eigh(within)
    axes = (axes / variances.sqrt())[:, variances > _ROUNDING * variances[-1].abs()]
    correlations = torch.linalg.eigvalsh(axes.T @ across @ axes).tolist() or [0.0]
    least, most = correlations[0], correlations[-1]
    chance = standard_error(links) * math.sqrt(
        2 * len(correlations)
    )  # the edge of Wigner's semicircle
    belief = np.interp(-least / chance, BEYOND_CHANCE, (0, 1))
    return comm.broadcast(float(belief * min(-least / most, 1)) if most > 0 else 1.0)


class Communities(NamedTuple):
    strength: float  # on links that were held out
    clusters: np.ndarray

    @staticmethod
    def of(
        links: Adjacency, n_clusters: int, rng: np.random.Generator, settings: Settings
    ) -> "Communities":
        """Cluster by most of the links alone, and see how well the rest keep to those clusters."""
        # The product of its ends' odd keys decides for a link, alike in both of their rows.
        keys = rng.integers(2**32, size=links.n_nodes, dtype=np.uint32) | np.uint32(1)
        every = to_device(keys.view(np.int32), links.device)
        draws = links.by_entry(every[links.own_rows()]).mul_(links.by_column(every))
        is_held = (draws >= 0) & (draws < math.ceil(settings.held_out * 2**32))  # products wrap
        probes = sorted({*settings.probes, min(n_clusters, 2 * max(settings.probes))})
        coordinates = spectral_coordinates(links.filtered(~is_held), max(probes), rng)

        def clustered(k: int) -> np.ndarray:
            rows = unit(coordinates[:, :k])
            return nearest(rows, quick_centers(rows, min(k, len(rows)), rng, settings)[0])

        found = links.comm.broadcast({k: clustered(k) for k in probes})
        held, degree = links.filtered(is_held), links.n_entries() / links.n_nodes
        strength = max(_strength(held, clusters, degree, settings) for clusters in found.values())
        return Communities(strength, found[min(n_clusters, max(probes))])

    def explain(self, h: Tensor, links: Adjacency, settings: Settings) -> bool:
        """Whether they account for half of the agreement, so that the attributes add little."""
        u, sizes = _centered(h, links), to_device(np.bincount(self.clusters), h.device)
        own = to_device(self.clusters[links.own_rows()], h.device)
        numbers = torch.arange(len(sizes), device=h.device)
        sums = u.new_zeros(len(sizes), u.shape[1])
        for run in blocks(u):
            sums.addmm_((own[run] == numbers[:, None]).float(), u[run])
        means = links.comm.all_reduce(sums) / sizes.clamp(min=1)[:, None]
        error = float(links.comm.all_reduce(u.T @ u).norm()) / links.n_nodes * standard_error(links)
        found = _mean_product(u, links) - settings.standard_errors * error
        return 2 * _mean_product(means[own], links) >= found


def _strength(links: Adjacency, clusters: np.ndarray, degree: float, settings: Settings) -> float:
    """Newman's assortativity, less its error, times the root of the mean degree.

    Many weak links say as much as a few strong ones. In a block model, links alone begin to reveal
    the blocks where this product passes 1 (the Kesten-Stigum threshold).
    """
    if not links.n_entries():
        return 0.0
    volumes, inside = links.cluster_weights(clusters)
    chance = np.square(volumes).sum()
    error = standard_error(links) * math.sqrt(max(chance * (1 - chance), 0))
    excess = inside.sum() - chance - settings.standard_errors * error
    return max(0.0, float(excess / max(1 - chance, 1e-6))) * math.sqrt(degree)


def standard_error(links: Adjacency) -> float:
    """The standard error of a weighted mean over the links, of values whose deviation is 1."""
    return math.sqrt(2 * links.total(links.weights @ links.weights)) / links.total(links.weights)


def _centered(h: Tensor, links: Adjacency) -> Tensor:
    centered = h - column_means(h, links.comm)
    return unit(centered, out=centered)


def _mean_product(rows: Tensor, links: Adjacency) -> float:
    products = ops_for("native", links.comm).spmm(symmetric(links), rows).mul_(rows).sum(dim=1)
    return links.total(products.sum(dtype=torch.float64)) / (links.total(links.weights) or 1)
