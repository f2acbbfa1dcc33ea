"""The weights of the links that the default method works with. Their mean is always 1."""

import math

import numpy as np
import torch
from torch import Tensor

from dcpfast.core.adjacency import Adjacency
from dcpfast.core.devices import to_host
from dcpfast.core.mapped import BAND, slices
from dcpfast.ops._distances import link_lengths

_SAMPLED_ENTRIES = 2**20
_LEAST_SCALE = 1e-3  # as a share of the mean, for rows that repeat
_FAINTEST = 20  # no neighbor's weight falls under exp(-20)


def with_unit_weights(links: Adjacency) -> Adjacency:
    """Scale the weights to a mean of 1, which is that of the self-loop that each node gets."""
    if links.is_unweighted():
        return links
    weights = links.weights / links.heaviest()
    weights /= links.total(weights) / links.n_entries()
    return links.reweighted(weights)


def knee_of(links: Adjacency, degree: int) -> float | None:
    """The weight that half of the links exceed, or only so many for each node if that is fewer."""
    if links.is_unweighted():
        return None
    n = links.n_entries()
    some = links.comm.gather_rows(links.weights, np.arange(0, n, 1 + n // _SAMPLED_ENTRIES))
    return float(
        np.quantile(to_host(some), max(0.5, 1 - degree * links.n_nodes / n), method="lower")
    )


def damped(links: Adjacency, knee: float | None) -> Adjacency:
    """Put weights beyond the knee on a log scale, or a few heavy links would drown all others."""
    if knee is None:
        return links
    logs = links.weights.log().sub_(math.log(knee))
    return links.reweighted(torch.logaddexp(logs, logs.new_zeros(())))


def by_nearness(neighbors: Adjacency, points: Tensor, falloff: float, rank: int) -> Adjacency:
    """Weigh by a Gaussian whose width follows the density (Zelnik-Manor and Perona 2004).

    Among many columns all neighbors are about as far, and weigh alike. On a thin curve, those that
    lie across a gap weigh next to nothing.
    """
    if not neighbors.n_entries():
        return neighbors
    comm, lengths = neighbors.comm, squared_lengths(neighbors, points)
    degrees, scales = neighbors.offsets.diff(), lengths.new_empty(neighbors.n_rows)
    for rows, at, block in neighbors.blocks():
        numbers = block.by_entry(torch.arange(block.n_rows, device=block.device))
        order = (lengths[at] / (2 * lengths[at].max() + 1e-300)).add_(numbers).argsort()
        scales[rows] = lengths[at][order[block.offsets[:-1] + degrees[rows].clamp(max=rank) - 1]]
    around = neighbors.row_sums(neighbors.by_column(comm.all_gather(scales)))
    scales = (scales + around) / (1 + degrees)
    scales += _LEAST_SCALE * neighbors.total(scales) / neighbors.n_nodes + 1e-100
    roots = scales.sqrt_()
    lengths /= neighbors.by_entry(roots).mul_(neighbors.by_column(comm.all_gather(roots)))
    weights = lengths.mul_(-falloff).clamp_(min=-_FAINTEST).exp_()
    return with_unit_weights(neighbors.reweighted(weights))


def squared_lengths(links: Adjacency, rows: Tensor, dtype: torch.dtype = torch.float64) -> Tensor:
    """The squared distance between the rows at the ends of each entry."""
    lengths = torch.zeros_like(links.weights, dtype=dtype)
    for band in slices(rows.shape[1], BAND if links.comm.size > 1 else rows.shape[1]):
        own = rows[:, band].contiguous()
        every = links.comm.all_gather(own)
        for run, at, block in links.blocks():
            lengths[at] += link_lengths(block, own[run], every)
    return lengths
