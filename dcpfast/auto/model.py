"""What a fit leaves, and its form in a model file. A change to the keys needs a new version."""

from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from dcpfast.auto.embedding import Embedder
from dcpfast.auto.features import Features
from dcpfast.auto.mixture import Mixture
from dcpfast.auto.network import AutoNetwork
from dcpfast.auto.reduction import NystroemPCA, Reduction
from dcpfast.auto.smoothing import Smoothing
from dcpfast.auto.sources import Sources
from dcpfast.core.devices import argmax
from dcpfast.preprocessing.pca import PCA

State = dict[str, Any]


class AutoModel(NamedTuple):
    """It serves the fitted nodes and new ones. Only the network may be on a GPU."""

    features: Features | None
    sources: Sources
    embedder: Embedder
    mixture: Mixture
    rows: np.ndarray | None  # the reduced attributes
    coordinates: np.ndarray | None  # the spectral ones, on links alone
    embedding: np.ndarray

    def soft_assignments(self, z: Tensor) -> Tensor:
        """On links alone, a zero row is a node that no link places. It gets the clusters' sizes."""
        mixture = self.mixture.to(z.device)
        q = mixture.soft_assignments(z)
        if self.coordinates is not None:
            q[~z.any(dim=1)] = mixture.priors
        return q

    def clusters(self, z: Tensor) -> np.ndarray:
        return argmax(self.soft_assignments(z), dim=1)

    def state(self) -> State:
        """The keys are the names of the fields, at every depth."""
        state = _plain(self)
        state |= state.pop("embedder")
        state["weights"] = state.pop("network").weights()
        return state

    @staticmethod
    def restore(state: State, device: torch.device) -> "AutoModel":
        embedder = Embedder(
            state["backend"],
            Smoothing(**state["smoothing"]),
            state["origin"],
            state["scale"],
            PCA(**state["components"]),
            state["link_means"],
            AutoNetwork.with_weights(state["weights"]).to(device),
        )
        return AutoModel(
            state["features"] and _features(**state["features"]),
            Sources(**state["sources"]),
            embedder,
            Mixture(**{name: torch.tensor(part) for name, part in state["mixture"].items()}),
            state["rows"],
            state["coordinates"],
            state["embedding"],
        )


def _plain(value: Any) -> Any:
    if isinstance(value, Tensor):
        return value.numpy()
    if hasattr(value, "_asdict"):
        return {name: _plain(part) for name, part in value._asdict().items()}
    return value


def _features(reduction: State, lift: Any, leading: State, knn: int, metric: str) -> Features:
    lift = lift and NystroemPCA(lift["landmarks"], lift["bandwidth"], PCA(**lift["components"]))
    return Features(Reduction(**reduction), lift, PCA(**leading), knn, metric)
