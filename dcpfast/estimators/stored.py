"""Fitted estimators as model files. A change to the keys needs a new version, and an upgrade."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import torch
from sklearn.utils.validation import check_is_fitted

from dcpfast.auto.model import upgrade_to_version_2
from dcpfast.core.storage import Format, Location
from dcpfast.estimators.parameters import stored_parameters
from dcpfast.preprocessing.columns import upgraded_encoding


def _to_version_2(contents: dict[str, Any]) -> None:
    """The model keeps its clusters' numbers, even an empty one's, and assigns as it did."""
    count, state = contents["fitted"]["n_clusters"], contents["state"]
    contents["numbering"] = {"kept": np.arange(count), "n_trained": count}
    contents["encoding"] = contents["encoding"] and upgraded_encoding(contents["encoding"])
    contents["correction"] = None
    if contents["extra"]:  # the command wrote it
        contents["extra"]["reading"] = {}
        contents["parameters"]["spatial"] = contents["extra"].pop("spatial", False)
    if contents["method"] == "auto":
        upgrade_to_version_2(state, contents["fitted"]["signals"])
        contents["fitted"]["levels"] = {count: contents["fitted"]["labels"]}
    if contents["method"] == "dfcn":
        state["weights"]["attended"] = []


MODEL = Format("dcpfast model", 2, (_to_version_2,))
MODEL_FILE = "model.safetensors"  # in a run's folder

# The public attributes, less their last underscore. An estimator may lack some.
FITTED = (
    "labels",
    "levels",
    "confidence",
    "embedding",
    "cluster_centers",
    "n_clusters",
    "batch_size",
    "candidates",
    "signals",
    "quality",
    "history",
    "seconds",
    "columns",
    "n_features_in",
    "feature_names_in",
)


class Stored(ABC):
    """Gives an estimator its model file."""

    # For explaining a fit. A file of version 1 has neither.
    _links_from: str | None
    _doubts: list[str] | None  # its warnings

    def save(self, path: Location) -> None:
        """Write the fitted model to one safetensors file, which `dcpfast.load` reads.

        The file reveals the links and much of the attributes, so share it only as you would share
        the data.

        Args:
            path: The file to write. One that exists is replaced atomically.

        Raises:
            TypeError: The estimator is of your own subclass. To save a method of your own, use
                `dcpfast.estimator`.
        """
        save_model(self, path)

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """What assigns new nodes, with the fit's backend under "backend"."""

    @abstractmethod
    def _restore(self, state: dict[str, Any], device: torch.device) -> None: ...


def save_model(
    model: Any, path: Location, extra: dict[str, Any] | None = None, is_staged: bool = False
) -> None:
    """`extra` is the caller's own tree of JSON values and arrays, of numbers or of strings."""
    check_is_fitted(model)
    if "_NAME" not in vars(type(model)):
        raise TypeError(f"a model file cannot hold {type(model).__name__}, which is not dcpfast's")
    links, encoding = model.adjacency_, model._encoding
    contents = {
        "method": model._NAME,
        "parameters": stored_parameters(model.get_params()),
        "device": str(model._device),
        "fitted": {key: getattr(model, f"{key}_") for key in FITTED if hasattr(model, f"{key}_")},
        "numbering": {"kept": model._kept, "n_trained": model._n_trained},
        "links_from": model._links_from,
        "doubts": model._doubts,
        "adjacency": {"data": links.data, "indices": links.indices, "indptr": links.indptr},
        "encoding": None if encoding is None else encoding.state(),
        "correction": model._correction and model._correction.state(),
        "state": model._state(),
        "extra": extra or {},
    }
    MODEL.write(path, contents, is_staged)
