"""Makes a warm start for the papers' methods from a fit of the default."""

import numpy as np
import torch

from dcpfast.auto.model import AutoModel
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import argmax
from dcpfast.methods.base import WarmStart
from dcpfast.preprocessing.pca import PCA


def warm_start_from(model: AutoModel, width: int, device: torch.device, spread: float) -> WarmStart:
    means = torch.from_numpy(model.clustering.root.means)
    centers = PCA.of(means, width, SINGLE_PROCESS).apply(means).numpy()
    centers *= spread / (np.sqrt(np.square(centers).sum(axis=1).mean()) or 1)
    centers = np.pad(centers, ((0, 0), (0, width - centers.shape[1])))
    clusters = argmax(model.soft_assignments(torch.from_numpy(model.embedding)), dim=1)
    targets = (clusters[:, None] == np.arange(len(means))).astype(np.float32)
    return WarmStart(torch.tensor(targets, device=device), torch.tensor(centers, device=device))
