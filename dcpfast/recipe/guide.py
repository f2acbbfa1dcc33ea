"""Makes a warm start for the papers' methods from a fitted recipe."""

import numpy as np
import torch

from dcpfast.methods.base import Guide
from dcpfast.recipe.pipeline import Recipe
from dcpfast.recipe.rows import Principal
from dcpfast.team import Team

# The centers' distance from their mean. Joint training keeps its codes about this close together,
# and from a wider start it loses the clusters while it shrinks them.
_SPREAD = 0.5


def guide_from(recipe: Recipe, width: int, device: torch.device, team: Team) -> Guide:
    means = recipe.mixture.means
    centers = Principal.of(means, width).apply(means).numpy()
    centers *= _SPREAD / (np.sqrt(np.square(centers).sum(axis=1).mean()) or 1)
    centers = np.pad(centers, ((0, 0), (0, width - centers.shape[1])))
    clusters = team.gathered(recipe.clusters(torch.from_numpy(recipe.embedding)))
    targets = (clusters[:, None] == np.arange(len(means))).astype(np.float32)
    return Guide(torch.tensor(targets, device=device), torch.tensor(centers, device=device))
