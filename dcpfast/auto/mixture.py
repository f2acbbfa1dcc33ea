"""Gaussian mixtures whose clusters share one covariance. Unlike k-means, they allow for unequal
sizes, and discount the directions along which all clusters spread."""

from typing import NamedTuple

import torch
from torch import Tensor

_FLOOR = 1e-5  # a share of the total variance that is added, to stay above float32's rounding
_TINY = 1e-12


class Mixture(NamedTuple):
    """Any leading dimensions count separate mixtures."""

    means: Tensor  # (..., K, d)
    weights: Tensor  # (..., K, d): the precision times each mean
    priors: Tensor  # (..., K)
    offsets: Tensor  # (..., K)
    shared: Tensor  # (...): the mean over the fitted points of what `logits` leaves out

    def to(self, device: torch.device) -> "Mixture":
        return Mixture(*(part.to(device) for part in self))

    def logits(self, z: Tensor) -> Tensor:
        """Return (..., K, N) log joint densities, less a term that all clusters share."""
        return linear_logits(self.weights, self.offsets, z)

    def shares(self, z: Tensor) -> Tensor:
        return _shares(self.logits(z))

    def merit(self, z: Tensor, sizes: Tensor) -> Tensor:
        """The log likelihood per fitted node, less the entropy of its assignment (the ICL)."""
        logits = self.logits(z)
        return (logits.softmax(dim=-2) * logits).sum(dim=-2) @ (sizes / sizes.sum()) + self.shared


def fit_mixture(
    z: Tensor, sizes: Tensor, shares: Tensor, steps: int, ridge: float, scatter: Tensor | float = 0
) -> Mixture:
    """Run EM on the (N, d) points, from the (..., K, N) shares of each cluster in them.

    The points stand for (..., N) `sizes` of nodes, whose covariance around them is `scatter`. It
    overwrites the shares.
    """
    masses = (sizes / sizes.sum(dim=-1, keepdim=True))[..., None, :]
    moments = (z.T * masses @ z).double() + scatter
    floor = _FLOOR * moments.diagonal(dim1=-2, dim2=-1).sum(dim=-1, keepdim=True) + _TINY
    for step in range(steps + 1):
        shares = shares.mul_(masses)
        priors = shares.sum(dim=-1).double() + _TINY
        means = (shares @ z).double() / priors[..., None]
        covariance = moments - means.mT @ (priors[..., None] * means)
        variances = covariance.diagonal(dim1=-2, dim2=-1)
        variances += ridge * variances.mean(dim=-1, keepdim=True) + floor
        precision = torch.linalg.inv_ex(covariance).inverse  # `inv` would wait for a GPU
        weights = means @ precision
        offsets = priors.log() - (weights * means).sum(dim=-1) / 2
        if step < steps:
            del shares  # to make room for the next
            shares = _shares(linear_logits(weights.to(z.dtype), offsets.to(z.dtype), z))
    shared = (precision.logdet() - (precision * moments).sum(dim=(-2, -1))) / 2
    return Mixture(*(part.to(z.dtype) for part in (means, weights, priors, offsets, shared)))


def linear_logits(weights: Tensor, offsets: Tensor, z: Tensor) -> Tensor:
    return (weights @ z.T).add_(offsets[..., None])


def _shares(logits: Tensor) -> Tensor:
    """A softmax that stops short of denormal numbers, which are slow to multiply."""
    odds = logits.sub_(logits.amax(dim=-2, keepdim=True)).clamp_(min=-40).exp_()
    return odds.div_(odds.sum(dim=-2, keepdim=True))
