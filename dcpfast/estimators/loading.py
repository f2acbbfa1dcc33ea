"""Makes a fitted estimator of any method from its model file."""

from contextlib import suppress
from pathlib import Path
from typing import Any

import scipy.sparse as sp
import torch

from dcpfast.core.devices import host_by_default
from dcpfast.core.storage import Location
from dcpfast.estimators.base import Estimator
from dcpfast.estimators.catalog import METHODS
from dcpfast.estimators.custom import estimator_class
from dcpfast.estimators.parameters import restored_parameters
from dcpfast.estimators.resources import choose_device
from dcpfast.estimators.stored import FITTED, MODEL, MODEL_FILE
from dcpfast.methods import Method
from dcpfast.preprocessing.batches import Correction
from dcpfast.preprocessing.columns import restore_encoding


def load(
    path: Location, *, device: str | torch.device = "auto", method: type[Method] | None = None
) -> Estimator:
    """Read a fitted estimator. No code in the file runs, and nothing is unpickled.

    Args:
        path: A file that `save` wrote, or the folder of a run.
        device: Where it assigns new nodes. "auto" is the device that it was fitted on, if this
            machine has that.
        method: The class, if the model is of your own method. No file can make Python import it.

    Returns:
        An estimator of the saved class, with its parameters and fitted attributes.

    Raises:
        ValueError: The file is damaged, is no model, needs a newer release, or is of another
            method.

    Example:
        >>> import dcpfast
        >>> from sklearn.datasets import make_blobs
        >>> X, _ = make_blobs([30, 20, 10], n_features=8, random_state=0)
        >>> dcpfast.GraphClustering(3, random_state=0).fit(X).save("model.safetensors")
        >>> model = dcpfast.load("model.safetensors")
        >>> type(model).__name__, model.n_clusters_, model.predict(X[:5]).shape
        ('GraphClustering', 3, (5,))
    """
    return load_model(path, device, method)[0]


def load_model(
    path: Location, device: str | torch.device = "auto", method: type[Method] | None = None
) -> tuple[Estimator, dict[str, Any]]:
    """Return what `load` does, and the `extra` of `save_model`."""
    if Path(path).is_dir():
        folder, path = path, Path(path) / MODEL_FILE
        if not path.exists():
            raise FileNotFoundError(f"{folder} holds no {MODEL_FILE}, so it is no finished run")
    contents, given = MODEL.read(path), None if method is None else estimator_class(method)
    try:
        model = _unfitted(contents, path, given)
        _place(model, contents, device)
        with host_by_default():
            _fill(model, contents)
        return model, contents["extra"]
    except (LookupError, TypeError) as error:
        raise ValueError(f"{path} is not a complete {MODEL.kind} ({error!r})") from error


def _unfitted(contents: dict[str, Any], path: Location, given: type[Estimator] | None) -> Estimator:
    method, parameters = str(contents["method"]), contents["parameters"]
    module, _, name = method.rpartition(":")  # a user's class may since have moved
    if given and (not module or given.__name__ != name):
        raise ValueError(f"{path} is a model of {method}, not of {given.__name__}")
    if module and not given:
        raise ValueError(
            f"{path} is a model of {method}, which is not part of dcpfast, and loading never "
            f"imports what a file names. Supply the class: load(path, method={name}) in Python, "
            f"or --method MODULE:{name} on the command line"
        )
    if not (kind := given or METHODS.get(method)):
        lacking = f"method {method!r}"
    elif unknown := sorted(parameters.keys() - kind().get_params().keys()):
        lacking = f"parameter {unknown[0]!r}"
    else:
        return kind(**restored_parameters(parameters))
    if given:
        raise ValueError(f"{path} is a model of another {name}: this one has no {lacking}")
    raise ValueError(f"{path} needs a newer dcpfast: this release has no {lacking}")


def _place(model: Estimator, contents: dict[str, Any], device: str | torch.device) -> None:
    backend = contents["state"]["backend"]
    if device == "auto":
        with suppress(ImportError, ValueError):  # this machine lacks it, or cannot use it
            model._device = choose_device(contents["device"], backend)
            return
    model._device, model.device = choose_device(device, backend), device


def _fill(model: Any, contents: dict[str, Any]) -> None:
    for key in contents["fitted"].keys() & FITTED:
        setattr(model, f"{key}_", contents["fitted"][key])
    n, model._n_features_out = contents["fitted"]["embedding"].shape
    numbering, links = contents["numbering"], contents["adjacency"]
    model._kept, model._n_trained = numbering["kept"], numbering["n_trained"]
    model._links_from, model._doubts = contents.get("links_from"), contents.get("doubts")
    model.adjacency_ = sp.csr_array((links["data"], links["indices"], links["indptr"]), (n, n))
    model.adjacency_.check_format()  # compiled code follows these indices unchecked
    model._encoding = contents["encoding"] and restore_encoding(contents["encoding"])
    model._correction = contents["correction"] and Correction.restore(contents["correction"])
    model._restore(contents["state"], model._device)
