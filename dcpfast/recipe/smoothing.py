"""Averages the trained codes along the links, but little across the edges of clusters."""

import math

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


def restart_weight(agreement: float) -> float:
    """The more alike linked nodes are, the further they can be smoothed."""
    return min(max(0.7 - agreement, 0.005), 0.3)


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
