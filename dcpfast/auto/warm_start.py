"""Makes a warm start for the papers' methods from a fitted recipe."""

import numpy as np
import torch

from dcpfast.auto.pipeline import AutoModel
from dcpfast.auto.rows import PCA
from dcpfast.core.communicator import Communicator
from dcpfast.methods.base import WarmStart

# The centers' distance from their mean. Joint training keeps its codes about this close together,
# and from a wider start it loses the clusters while it shrinks them.
_SPREAD = 0.5


def warm_start_from(
    recipe: AutoModel, width: int, device: torch.device, comm: Communicator
) -> WarmStart:
    means = recipe.mixture.means
    centers = PCA.of(means, width).apply(means).numpy()
    centers *= _SPREAD / (np.sqrt(np.square(centers).sum(axis=1).mean()) or 1)
    centers = np.pad(centers, ((0, 0), (0, width - centers.shape[1])))
    clusters = comm.all_gather(recipe.clusters(torch.from_numpy(recipe.embedding)))
    targets = (clusters[:, None] == np.arange(len(means))).astype(np.float32)
    return WarmStart(torch.tensor(targets, device=device), torch.tensor(centers, device=device))
