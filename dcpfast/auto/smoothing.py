"""Averages along the links: the input once, and the trained codes many times."""

import math
from typing import NamedTuple

from torch import Tensor
from torch.nn.functional import normalize

from dcpfast.auto.settings import Settings
from dcpfast.auto.weights import squared_lengths
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.graph import Graph
from dcpfast.core.sparse import SparseMatrix
from dcpfast.core.workspace import reusing_memory
from dcpfast.nn import Batch


class Smoothing(NamedTuple):
    borrowed: float  # the neighbors' share in the network's input
    restart: float  # the weight of a node's own code in each later step

    @staticmethod
    def suited_to(
        agreement: float, strength: float, is_noisy: bool, settings: Settings
    ) -> "Smoothing":
        """Noisy rows borrow much. Codes travel far if linked nodes are alike, or links strong."""
        least, most = settings.restart_range
        most = min(most, settings.sure_restart / (strength**2 or 1e-9))
        borrowed = settings.borrowed_if_noisy if is_noisy else settings.borrowed
        return Smoothing(borrowed, max(min(settings.restart - agreement, most), least))

    def for_domains(self, mixing: float, settings: Settings) -> "Smoothing":
        """The more the cell types mix, the less a cell's own values say of its domain."""
        mixed = settings.borrowed_if_noisy, min(self.restart, settings.mixed_restart)
        return Smoothing(*(a + mixing * (b - a) for a, b in zip(self, mixed, strict=True)))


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
        with reusing_memory(codes.device):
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
    lengths = squared_lengths(links, rows)
    usual = means.setdefault("squared_length", links.total(lengths) / entries)
    lengths /= -(tolerance * usual + 1e-12)
    weights = lengths.exp_().mul_(links.weights)
    weights /= means.setdefault("kept_weight", links.total(weights) / entries)
    return links.reweighted(weights)
