"""Averages along the links: the input once, and the trained codes many times."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dcpfast.auto.settings import Settings
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.devices import block_size
from dcpfast.core.graph import Graph
from dcpfast.core.mapped import BAND, slices
from dcpfast.core.sparse import SparseMatrix
from dcpfast.nn import Batch

_CPU_BLOCK = 2**19  # values of the links' ends


class Smoothing(NamedTuple):
    borrowed: float  # the neighbors' share in the network's input
    restart: float  # the weight of a node's own code in each later step

    @staticmethod
    def suited_to(agreement: float, is_noisy: bool, settings: Settings) -> "Smoothing":
        """Noisy rows borrow much. The more alike linked nodes are, the further codes travel."""
        least, most = settings.restart_range
        borrowed = settings.borrowed_if_noisy if is_noisy else settings.borrowed
        return Smoothing(borrowed, min(max(settings.restart - agreement, least), most))


def mixed(batch: Batch, smoothing: Smoothing) -> Tensor:
    h = batch.dense_x
    return batch.ops.spmm(batch.row_normalized, h).lerp_(h, 1 - smoothing.borrowed)


def smoothed(
    codes: Tensor, batch: Batch, restart: float, means: dict[str, float], settings: Settings
) -> Tensor:
    """Return unit rows. A trial shows which links have ends that stay apart; those count less.

    The links are compared with `means`. Those that it lacks are taken of these links, and added.
    """

    def walked(adj: SparseMatrix, most_steps: int) -> Tensor:
        """Personalized PageRank, for about as many steps as a walk lasts."""
        rows = codes
        for _ in range(min(most_steps, math.ceil(1.2 / restart))):
            rows = batch.ops.spmm(adj, rows).lerp_(codes, restart)
        return normalize(rows, out=rows)

    trial = walked(batch.row_normalized, settings.trial_steps)
    weighted = _weighted(batch.graph.links, trial, settings.link_tolerance, means)
    del trial, batch.row_normalized  # to make room for the next
    adj = Graph(codes, weighted).normalized("row", batch.device)
    del weighted
    return walked(adj, settings.most_steps)


def _weighted(
    links: Adjacency, rows: Tensor, tolerance: float, means: dict[str, float]
) -> Adjacency:
    if not (entries := links.n_entries()):
        return links
    lengths, nodes = torch.zeros_like(links.weights), torch.arange(len(rows), device=rows.device)
    for band in slices(rows.shape[1], BAND if links.comm.size > 1 else rows.shape[1]):
        own = rows[:, band].contiguous()
        every = links.comm.all_gather(own)
        size = block_size(rows.device, _CPU_BLOCK) // own.shape[1]
        for run, at, block in links.blocks():
            parts = block.by_entry(nodes[run]), block.columns, lengths[at]
            for i, j, out in zip(*(part.split(size) for part in parts), strict=True):
                out += own.index_select(0, i).sub_(every.index_select(0, j)).square_().sum(dim=1)
    usual = means.setdefault("squared_length", links.total(lengths) / entries)
    lengths /= -(tolerance * usual + 1e-12)
    weights = lengths.exp_().mul_(links.weights)
    weights /= means.setdefault("kept_weight", links.total(weights) / entries)
    return links.reweighted(weights)
