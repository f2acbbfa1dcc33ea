"""Averages along the links: the input once, and the trained codes many times."""

import math
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.nn.functional import normalize

from dcpfast.graph import Graph
from dcpfast.nn.stack import Spmm
from dcpfast.sparse import SparseMatrix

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
    h = graph.dense_x
    return spmm(graph.row_normalized, h).lerp_(h, 1 - smoothing.borrowed).cpu().numpy()


def smoothed(
    codes: Tensor, graph: Graph, links: sp.csr_array, restart: float, spmm: Spmm
) -> np.ndarray:
    """Return unit rows. A trial shows which links have ends that stay apart; those count less."""

    def walked(adj: SparseMatrix, most_steps: int) -> Tensor:
        """Personalized PageRank, for about as many steps as a walk lasts."""
        rows = codes
        for _ in range(min(most_steps, math.ceil(1.2 / restart))):
            rows = spmm(adj, rows).lerp_(codes, restart)
        return normalize(rows).cpu()

    weighted = _weighted(links, walked(graph.row_normalized, _TRIAL_STEPS))
    return walked(Graph(codes, weighted, graph.device).row_normalized, _MOST_STEPS).numpy()


def _weighted(links: sp.csr_array, rows: Tensor) -> sp.csr_array:
    if not links.nnz:
        return links
    ends = torch.from_numpy(np.stack(links.tocoo().coords))
    gaps = (rows.index_select(0, i) - rows.index_select(0, j) for i, j in ends.split(_BLOCK, dim=1))
    lengths = torch.cat([gap.square_().sum(dim=1) for gap in gaps]).double().numpy()
    weights = links.data * np.exp(-lengths / (_TOLERANCE * lengths.mean() + 1e-12))
    return sp.csr_array((weights / weights.mean(), links.indices, links.indptr), links.shape)
