"""Fitted estimators as model files. The keys are the file's, so they never change."""

from __future__ import annotations

from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import scipy.sparse as sp
import torch
from sklearn.utils.validation import check_is_fitted

from dcpfast.columns import restore_encoding
from dcpfast.estimators.parameters import restored_parameters, stored_parameters
from dcpfast.estimators.resources import choose_device
from dcpfast.storage import Format, Location

if TYPE_CHECKING:
    from dcpfast.estimators.base import Estimator

MODEL = Format("dcpfast model", 1)
MODEL_FILE = "model.safetensors"  # in a run's folder

# The public attributes, less their last underscore. An estimator may lack some.
_FITTED = (
    "labels",
    "confidence",
    "embedding",
    "cluster_centers",
    "n_clusters",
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

    def save(self, path: Location) -> None:
        """Write the fitted model to one safetensors file, which `dcpfast.load` reads."""
        save_model(self, path)

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """What assigns new nodes, with the fit's backend under "backend"."""

    @abstractmethod
    def _restore(self, state: dict[str, Any], device: torch.device) -> None: ...


def load(path: Location, *, device: str | torch.device = "auto") -> Estimator:
    """Read a fitted estimator. No code in the file runs, and nothing is unpickled.

    Args:
        path: A file that `save` wrote, or the folder of a run.
        device: Where it assigns new nodes. "auto" is the device that it was fitted on, if this
            machine has that.

    Raises:
        ValueError: The file is damaged, is no model, or needs a newer release.
    """
    return load_model(path, device)[0]


def save_model(model: Any, path: Location, extra: dict[str, Any] | None = None) -> None:
    """`extra` is the caller's own tree of JSON values and arrays, of numbers or of strings."""
    check_is_fitted(model)
    names = {kind: name for name, kind in _methods().items()}
    if type(model) not in names:
        raise TypeError(f"a model file cannot hold {type(model).__name__}, which is not dcpfast's")
    links, encoding = model.adjacency_, model._encoding
    contents = {
        "method": names[type(model)],
        "parameters": stored_parameters(model.get_params()),
        "device": str(model._device),
        "fitted": {key: getattr(model, f"{key}_") for key in _FITTED if hasattr(model, f"{key}_")},
        "adjacency": {"data": links.data, "indices": links.indices, "indptr": links.indptr},
        "encoding": None if encoding is None else encoding.state(),
        "state": model._state(),
        "extra": extra or {},
    }
    MODEL.write(path, contents)


def load_model(
    path: Location, device: str | torch.device = "auto"
) -> tuple[Estimator, dict[str, Any]]:
    """Return what `load` does, and the `extra` of `save_model`."""
    if Path(path).is_dir():
        folder, path = path, Path(path) / MODEL_FILE
        if not path.exists():
            raise FileNotFoundError(f"{folder} holds no {MODEL_FILE}, so it is no finished run")
    contents = MODEL.read(path)
    try:
        model = _unfitted(contents, path)
        _place(model, contents, device)
        _fill(model, contents)
        return model, contents["extra"]
    except (LookupError, TypeError) as error:
        raise ValueError(f"{path} is not a complete {MODEL.kind} ({error!r})") from error


def _methods() -> dict[str, type[Estimator]]:
    from dcpfast.estimators import METHODS  # they inherit from this module

    return METHODS


def _unfitted(contents: dict[str, Any], path: Location) -> Estimator:
    method, parameters = contents["method"], contents["parameters"]
    if method not in _methods():
        lacking = f"method {method!r}"
    elif unknown := sorted(parameters.keys() - _methods()[method]().get_params().keys()):
        lacking = f"parameter {unknown[0]!r}"
    else:
        return _methods()[method](**restored_parameters(parameters))
    raise ValueError(f"{path} needs a newer dcpfast: this release has no {lacking}")


def _place(model: Estimator, contents: dict[str, Any], device: str | torch.device) -> None:
    backend = contents["state"]["backend"]
    if device == "auto":
        with suppress(ValueError):  # this machine lacks it
            model._device = choose_device(contents["device"], backend)
            return
    model._device, model.device = choose_device(device, backend), device


def _fill(model: Any, contents: dict[str, Any]) -> None:
    for key in contents["fitted"].keys() & _FITTED:
        setattr(model, f"{key}_", contents["fitted"][key])
    n, model._n_features_out = contents["fitted"]["embedding"].shape
    links = contents["adjacency"]
    model.adjacency_ = sp.csr_array((links["data"], links["indices"], links["indptr"]), (n, n))
    model.adjacency_.check_format()  # compiled code follows these indices unchecked
    model._encoding = contents["encoding"] and restore_encoding(contents["encoding"])
    model._restore(contents["state"], model._device)
