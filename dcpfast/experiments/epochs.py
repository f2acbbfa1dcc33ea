"""What each read-out would have given at each epoch. The labels see it only after the fit."""

import math
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from torch import Tensor

from dcpfast.core.metrics import accuracy, label_scores
from dcpfast.estimators.base import Estimator
from dcpfast.training.batches import Loader
from dcpfast.training.callbacks import Callback, Stage
from dcpfast.training.kmeans import kmeans

KMEANS_EPOCHS = 20  # read-outs by k-means cost more than epochs do, so they are tried this often

_ByName = dict[str, dict[str, float]]


class EpochWatcher(Callback):
    def __init__(self) -> None:
        self._kept: defaultdict[str, dict[int, Tensor]] = defaultdict(dict)

    @contextmanager
    def around(self, stage: Stage) -> Iterator[None]:
        stage.method.views = None if stage.is_pretraining else {}
        if type(stage.step.loader) is not Loader:
            self._keep(stage, 0, afresh=True)
        yield
        self._keep(stage, stage.done, afresh=True)
        stage.method.views = None

    def after_step(self, stage: Stage, epoch: int) -> None:
        # A step on the whole graph has shown the state before it. Batches show only some nodes.
        is_whole = type(stage.step.loader) is Loader
        self._keep(stage, epoch - is_whole, afresh=not is_whole)

    @torch.no_grad()
    def _keep(self, stage: Stage, epoch: int, afresh: bool) -> None:
        if (views := stage.method.views) is None:
            return
        if afresh:
            stage.method.terms(stage.step.loader.whole)
        for name, view in views.items():
            if not name.startswith("kmeans"):
                self._kept[name][epoch] = view.argmax(dim=1).int()
            elif epoch == stage.epochs or epoch % math.ceil(stage.epochs / KMEANS_EPOCHS) == 0:
                self._kept[name][epoch] = view.clone()

    def scores(self, labels: np.ndarray, model: Estimator, seed: int) -> tuple[_ByName, _ByName]:
        """Return the other read-outs' scores at the last epoch, and all of theirs at their best."""

        def read(kept: Tensor) -> np.ndarray:
            if kept.ndim == 2:
                centers = kmeans(kept, int(model.n_clusters), model.n_init, seed)
                kept = torch.cdist(kept.double(), centers.double()).argmin(dim=1)
            return kept.numpy(force=True)

        last: _ByName = {}
        best: _ByName = {}
        for name, kept in self._kept.items():
            clusters = {epoch: read(tensor) for epoch, tensor in kept.items()}
            if best:
                last[name] = label_scores(labels, clusters[max(clusters)])
            else:
                clusters[max(clusters)] = model.labels_
            _, epoch = max((accuracy(labels, found), at) for at, found in clusters.items())
            best[name] = label_scores(labels, clusters[epoch]) | {"epoch": epoch}
        return last, best
