"""Averages along the links: the input once, and the trained codes many times."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dcpfast.graph import Graph
from dcpfast.links import by_entry, reweighted
from dcpfast.mapped import BAND, row_blocks, row_run, slices
from dcpfast.nn.stack import Spmm
from dcpfast.sparse import SparseMatrix
from dcpfast.team import Team

_TRIAL_STEPS, _MOST_STEPS = 20, 60
_TOLERANCE = 4  # a link this many times the mean squared length keeps 1 / e of its weight
_BLOCK = 2**14  # links at a time


class Smoothing(NamedTuple):
    borrowed: float  # the neighbors' share in the network's input
    restart: float  # the weight of a node's own code in each later step

    @staticmethod
    def suited_to(agreement: float, is_noisy: bool) -> "Smoothing":
        """Noisy rows borrow much. The more alike linked nodes are, the further codes travel."""
        return Smoothing(0.8 if is_noisy else 0.15, min(max(0.7 - agreement, 0.005), 0.3))


def mixed(graph: Graph, smoothing: Smoothing, spmm: Spmm) -> np.ndarray:
    h = torch.as_tensor(graph.attributes, device=graph.device)
    return spmm(graph.row_normalized, h).lerp_(h, 1 - smoothing.borrowed).cpu().numpy()


def smoothed(codes: Tensor, graph: Graph, restart: float, spmm: Spmm) -> np.ndarray:
    """Return unit rows. A trial shows which links have ends that stay apart; those count less."""

    def walked(adj: SparseMatrix, most_steps: int) -> Tensor:
        """Personalized PageRank, for about as many steps as a walk lasts."""
        rows = codes
        for _ in range(min(most_steps, math.ceil(1.2 / restart))):
            rows = spmm(adj, rows).lerp_(codes, restart)
        return normalize(rows, out=rows).cpu()

    weighted = _weighted(graph.links, walked(graph.row_normalized, _TRIAL_STEPS), graph.team)
    del graph.row_normalized  # to make room for the next
    adj = Graph(codes, weighted, graph.device, graph.team).row_normalized
    del weighted
    return walked(adj, _MOST_STEPS).numpy()


def _weighted(links: sp.csr_array, rows: Tensor, team: Team) -> sp.csr_array:
    if not (entries := team.sum(links.nnz)):
        return links
    lengths, nodes = np.zeros(links.nnz), np.arange(len(rows))
    for band in slices(rows.shape[1], BAND if team.size > 1 else rows.shape[1]):
        own = rows[:, band].contiguous()
        every = team.gathered(own)
        for run in row_blocks(links):
            block, done = row_run(links, run), links.indptr[run.start]
            ends = torch.from_numpy(np.stack([by_entry(block, nodes[run]), block.indices]))
            for i, j in ends.split(_BLOCK, dim=1):
                gaps = own.index_select(0, i).sub_(every.index_select(0, j))
                lengths[done : (done := done + len(i))] += gaps.square_().sum(dim=1).numpy()
    lengths /= -(_TOLERANCE * team.sum(float(lengths.sum())) / entries + 1e-12)
    weights = np.multiply(np.exp(lengths, out=lengths), links.data, out=lengths)
    weights /= team.sum(float(weights.sum())) / entries
    return reweighted(links, weights)
