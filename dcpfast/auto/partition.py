"""The fitted rule that gives any point of the embedding its cluster."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from dcpfast.auto.mixture import linear_logits
from dcpfast.auto.rows import nearest, unit
from dcpfast.core.devices import argmax, blocks, to_device


class Partition(NamedTuple):
    """Gaussians of one covariance. A round cluster is one, and a curved cluster is a run of many.

    Model files hold these fields.
    """

    weights: np.ndarray  # (C, d): the precision times each Gaussian's mean
    offsets: np.ndarray  # (C,)
    runs: np.ndarray  # (K + 1,): where each cluster's Gaussians begin
    means: np.ndarray  # (K, d)
    priors: np.ndarray  # (K,)
    centers: np.ndarray  # (P, d) of the pieces
    support: np.ndarray  # (P, K): how far the resamples agree that a piece is in a cluster
    margin: float  # the support that a node loses if it points as much to another cluster's mean

    def logits(self, z: Tensor) -> Tensor:
        """Return (K, N) log joint densities, less a term that all clusters share."""
        weights, offsets = (to_device(part, z.device) for part in (self.weights, self.offsets))
        logits = linear_logits(weights, offsets, z)
        if len(logits) == len(self.means):
            return logits
        return torch.stack([logits[a:b].amax(dim=0) for a, b in pairwise(self.runs.tolist())])

    def odds(self, z: Tensor, is_lost: Tensor) -> Tensor:
        """Return each cluster's (N, K) odds against the best one.

        They fall with the square of the log odds. Smoothing makes the posterior itself so sure that
        most nodes would tie at 1. A node that `is_lost` has only the clusters' sizes to go by.
        """
        logits = self.logits(z)
        odds = logits.sub_(logits.amax(dim=0)).mul_(-0.5).add_(1).pow_(-2).T.contiguous()
        priors = 0.99 * self.priors / self.priors.max()
        priors[priors.argmax()] = 1  # a tie could fall otherwise after a split
        return torch.where(is_lost[:, None], to_device(priors, z.device), odds, out=odds)

    def support_of(self, z: Tensor, odds: Tensor) -> Tensor:
        """For each node's best cluster."""
        best, centers = argmax(odds, dim=1), to_device(self.centers, z.device)
        support = to_device(self.support[nearest(z, centers), best], z.device)
        cosines = unit(to_device(self.means, z.device)) @ unit(z).T
        own = to_device(best, z.device)[None]
        lead = cosines.gather(0, own)[0] - cosines.scatter_(0, own, -1).amax(dim=0)
        return support.mul_(1 - self.margin * (1 - lead).clamp(min=0))

    def all_odds(self, z: Tensor, on_links_alone: bool) -> Tensor:
        """They rank the clusters as the soft assignments do, and take a fraction of the time."""
        odds = z.new_empty(len(z), len(self.means))
        for run in blocks(z, len(self.weights)):
            odds[run] = self.odds(z[run], _is_lost(z[run], on_links_alone))
        return odds


class Clustering(NamedTuple):
    """A partition, and more of them that each split one cluster. Model files hold these fields.

    The first part of a split keeps the cluster's number, and the others get the next free ones.
    """

    root: Partition
    splits: tuple[tuple[int, Partition], ...] = ()

    def means(self) -> np.ndarray:
        means = self.root.means.copy()
        for cluster, split in self.splits:
            means[cluster] = split.means[0]
            means = np.concatenate([means, split.means[1:]])
        return means

    def soft_assignments(self, z: Tensor, on_links_alone: bool) -> Tensor:
        """Return (N, K) shares. Without support they are nearly even, but keep their order."""
        q, is_lost = z.new_empty(len(z), len(self.means())), _is_lost(z, on_links_alone)
        for run in blocks(z, max(len(self.root.weights), q.shape[1])):
            odds = self.root.odds(z[run], is_lost[run])
            support = self.root.support_of(z[run], odds)
            for cluster, split in self.splits:
                own = split.support_of(z[run], parts := split.odds(z[run], is_lost[run]))
                support = torch.where(odds[:, cluster] == 1, support * own, support)
                parts = parts * odds[:, cluster, None]
                odds = torch.cat([odds[:, :cluster], parts[:, :1], odds[:, cluster + 1 :]], dim=1)
                odds = torch.cat([odds, parts[:, 1:]], dim=1)
            q[run] = evened(odds / odds.sum(dim=1, keepdim=True), support)
        return q


def _is_lost(z: Tensor, on_links_alone: bool) -> Tensor:
    """On links alone, a zero row is a node that no link places."""
    return ~z.any(dim=1) if on_links_alone else z.new_zeros(len(z), dtype=torch.bool)


def evened(q: Tensor, trust: Tensor) -> Tensor:
    """Move each row towards even shares, as far as it is not trusted."""
    return torch.full_like(q, 1 / q.shape[1]).lerp_(q, trust.clamp(min=0.01)[:, None])
