"""Questions about a fitted model of any method: whose rows these are, and how typical."""

from typing import Any

import numpy as np
import torch

from dcpfast.auto.reduction import Reduced
from dcpfast.auto.settings import Settings
from dcpfast.auto.typicality import Typicality
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.devices import HOST
from dcpfast.estimators.auto import GraphClustering
from dcpfast.estimators.base import Estimator, NewNodes, computing_on
from dcpfast.estimators.inputs import attributes_of
from dcpfast.estimators.numbering import Assignment

UNFIT = 1 / (1 + Settings.unlike)  # the typicality under which a row fits no cluster
ROUNDING = 1e-3  # as a share of the values' spread. Another device or thread count stays far below
_DEEP_ROUNDING = 0.05  # the same after a network's layers


def are_fitted_rows(model: Estimator, matrix: Any, step: int = 1) -> bool:
    """Whether encoded attributes give, row by row, what the model keeps of its nodes.

    A model that left its attributes out keeps nothing of them, and so accepts any. The default
    method, whose rows do not depend on each other, checks only every `step`-th.
    """
    x = attributes_of(matrix, SINGLE_PROCESS)
    with torch.no_grad(), computing_on(model._device):
        if isinstance(model, GraphClustering):
            features, fitted = model._model.features, model._model.rows
            if x is None or features is None or fitted is None:
                return fitted is None
            fitted, limit = fitted[::step], ROUNDING
            found = features.reduction.apply(x if step == 1 else x[::step]).rows.numpy()
        elif x is None:
            return False
        else:
            fitted, limit = model.embedding_, _DEEP_ROUNDING
            found = model._numbered(NewNodes(x, model.adjacency_)).embedding
    gaps = found - fitted
    return bool(np.abs(gaps, out=gaps).max() <= limit * (fitted.std(axis=0).max() or 1))


def typicality(model: Estimator, new: Assignment | None = None) -> np.ndarray:
    """What `score_samples` gives, for the fitted nodes or for new ones.

    For another method it comes from the embedding, which is for when there is no `Coverage`.
    """
    if isinstance(model, GraphClustering):
        remoteness = model._model.remoteness if new is None else new.remoteness
        assert remoteness is not None
        return 1 / (1 + remoteness)
    settings = model._SETTINGS
    with torch.no_grad(), computing_on(HOST):
        fitted = _whole(model.embedding_)
        balls = Typicality.fit(fitted, settings.least_radius_on_links, SINGLE_PROCESS, settings)
        judged = fitted if new is None else _whole(new.embedding)
        return 1 / (1 + balls.remoteness(judged, None, None))


def _whole(embedding: np.ndarray) -> Reduced:
    return Reduced(torch.tensor(embedding), np.ones(len(embedding), np.float32))
