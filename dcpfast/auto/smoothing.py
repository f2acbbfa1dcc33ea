"""Averages along the links: the input once, and the trained codes many times."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dcpfast.core.adjacency import Adjacency
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import block_size
from dcpfast.core.graph import Graph
from dcpfast.core.mapped import BAND, slices
from dcpfast.core.sparse import SparseMatrix
from dcpfast.nn.stack import Spmm

_TRIAL_STEPS, _MOST_STEPS = 20, 60
_TOLERANCE = 4  # a link this many times the mean squared length keeps 1 / e of its weight
_CPU_BLOCK = 2**19  # values of the links' ends


class Smoothing(NamedTuple):
    borrowed: float  # the neighbors' share in the network's input
    restart: float  # the weight of a node's own code in each later step

    @staticmethod
    def suited_to(agreement: float, is_noisy: bool) -> "Smoothing":
        """Noisy rows borrow much. The more alike linked nodes are, the further codes travel."""
        return Smoothing(0.8 if is_noisy else 0.15, min(max(0.7 - agreement, 0.005), 0.3))


def mixed(graph: Graph, smoothing: Smoothing, spmm: Spmm) -> Tensor:
    h = graph.dense_x
    return spmm(graph.row_normalized, h).lerp_(h, 1 - smoothing.borrowed)


def smoothed(
    codes: Tensor, graph: Graph, restart: float, spmm: Spmm, means: dict[str, float]
) -> Tensor:
    """Return unit rows. A trial shows which links have ends that stay apart; those count less.

    The links are compared with `means`. Those that it lacks are taken of these links, and added.
    """

    def walked(adj: SparseMatrix, most_steps: int) -> Tensor:
        """Personalized PageRank, for about as many steps as a walk lasts."""
        rows = codes
        for _ in range(min(most_steps, math.ceil(1.2 / restart))):
            rows = spmm(adj, rows).lerp_(codes, restart)
        return normalize(rows, out=rows)

    trial = walked(graph.row_normalized, _TRIAL_STEPS)
    weighted = _weighted(graph.adjacency, trial, graph.comm, means)
    del trial, graph.row_normalized  # to make room for the next
    adj = Graph(codes, weighted, graph.device, graph.comm).row_normalized
    del weighted
    return walked(adj, _MOST_STEPS)


def _weighted(
    links: Adjacency, rows: Tensor, comm: Communicator, means: dict[str, float]
) -> Adjacency:
    if not (entries := comm.all_reduce(links.nnz)):
        return links
    lengths, nodes = torch.zeros_like(links.weights), torch.arange(len(rows), device=rows.device)
    for band in slices(rows.shape[1], BAND if comm.size > 1 else rows.shape[1]):
        own = rows[:, band].contiguous()
        every, size = comm.all_gather(own), block_size(rows.device, _CPU_BLOCK) // own.shape[1]
        for run, at, block in links.blocks():
            parts = block.by_entry(nodes[run]), block.columns, lengths[at]
            for i, j, out in zip(*(part.split(size) for part in parts), strict=True):
                out += own.index_select(0, i).sub_(every.index_select(0, j)).square_().sum(dim=1)
    usual = means.setdefault("squared_length", comm.all_reduce(float(lengths.sum())) / entries)
    lengths /= -(_TOLERANCE * usual + 1e-12)
    weights = lengths.exp_().mul_(links.weights)
    weights /= means.setdefault("kept_weight", comm.all_reduce(float(weights.sum())) / entries)
    return links.reweighted(weights)
