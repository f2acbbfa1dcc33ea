"""Averages along the links: the input once, and the trained codes many times."""

import math
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import normalize

from dcpfast.auto.settings import Settings
from dcpfast.auto.weights import squared_lengths
from dcpfast.core.adjacency import Adjacency
from dcpfast.core.sparse import symmetric
from dcpfast.core.workspace import reusing_memory
from dcpfast.nn.backends import ops_for

_HEAVIEST = 1e25  # of a new node's links, so that their sum fits float32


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


class _Average:
    """A V = (W V + V) / (degrees + 1), so that no matrix with self-loops is built."""

    def __init__(self, links: Adjacency, backend: str) -> None:
        weights = links.weights.float().clamp(max=_HEAVIEST)
        self._matrix = symmetric(links.reweighted(weights))
        self._spmm = ops_for(backend, links.comm.for_rows(links.n_rows)).spmm
        self._shares = 1 / (1 + links.row_sums(weights)[:, None])

    def added_to(self, start: Tensor, rows: Tensor, factor: float) -> Tensor:
        """Return start + factor A rows."""
        sums = self._spmm(self._matrix, rows).add_(rows)
        return torch.addcmul(start, sums, factor * self._shares, out=sums)


def mixed(h: Tensor, links: Adjacency, smoothing: Smoothing, backend: str) -> Tensor:
    own = 1 - smoothing.borrowed
    return _Average(links, backend).added_to(h, h, smoothing.borrowed / own).mul_(own)


def smoothed(
    codes: Tensor,
    links: Adjacency,
    restart: float,
    means: dict[str, float],
    backend: str,
    settings: Settings,
) -> Tensor:
    """Return unit rows. A trial shows which links have ends that stay apart; those count less.

    The links are compared with `means`. Those that it lacks are taken of these links, and added.
    """

    def walked(average: _Average, most_steps: int) -> Tensor:
        """Personalized PageRank over the restart, for about as many steps as a walk lasts."""
        rows = average.added_to(codes, codes, (1 - restart) / restart)
        for _ in range(min(most_steps, math.ceil(1.2 / restart)) - 1):
            rows = average.added_to(codes, rows, 1 - restart)
        return normalize(rows, out=rows)

    with reusing_memory(codes.device):
        trial = walked(_Average(links, backend), settings.trial_steps)
        average = _Average(_weighted(links, trial, settings.link_tolerance, means), backend)
        del trial  # to make room for the next
        return walked(average, settings.most_steps)


def _weighted(
    links: Adjacency, rows: Tensor, tolerance: float, means: dict[str, float]
) -> Adjacency:
    if not (entries := links.n_entries()):
        return links
    lengths = squared_lengths(links, rows, rows.dtype)
    usual = means.setdefault(
        "squared_length", links.total(links.row_sums(lengths).double()) / entries
    )
    lengths /= -(tolerance * usual + 1e-12)
    weights = lengths.exp_()
    for _, at, block in links.blocks():
        weights[at] *= block.weights.clamp(max=_HEAVIEST)
    weights /= means.setdefault(
        "kept_weight", links.total(links.row_sums(weights).double()) / entries
    )
    return links.reweighted(weights)
