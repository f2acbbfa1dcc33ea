"""The values that each estimator parameter may take. Checking them needs no torch."""

import math
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple

import numpy as np

READOUTS = ("qg", "qa", "kmeans-zg", "kmeans-za")
MAX_TAU = 500  # e^tau, summed over the nodes, must fit float64
_MOST = 10**9  # so that the bytes in a layer can be counted in 64 bits


class _Rule(NamedTuple):
    wording: str
    allows: Callable[[Any], bool]


def _is_number(value: Any, kind: type = Real) -> bool:
    return isinstance(value, kind) and not isinstance(value, bool)


def _whole(least: int, most: int = _MOST) -> _Rule:
    return _Rule(
        f"a whole number from {least} to {most:,}",
        lambda v: _is_number(v, Integral) and least <= v <= most,
    )


def _one_of(*choices: str) -> _Rule:
    return _Rule(
        "one of " + ", ".join(map(repr, choices)), lambda v: isinstance(v, str) and v in choices
    )


def layer_widths(value: Any) -> list[Any]:
    """A single width stands for one layer."""
    return list(value) if isinstance(value, list | tuple) else [value]


_COUNT, _SEVERAL = _whole(1), _whole(2)
_WEIGHT = _Rule("a finite number of 0 or more", lambda v: _is_number(v) and 0 <= v < math.inf)
_RATE = _Rule("a finite number above 0", lambda v: _is_number(v) and 0 < v < math.inf)
_SWITCH = _Rule("True or False", lambda v: isinstance(v, Integral | np.bool_))
_NAME = _Rule("a name, or None", lambda v: v is None or isinstance(v, str))
_WIDTHS = _Rule(
    "layer widths such as (512, 256)", lambda v: all(map(_COUNT.allows, layer_widths(v)))
)
RULES = {
    "n_clusters": _Rule(
        f"{_COUNT.wording}, or 'auto'", lambda v: _COUNT.allows(v) or _one_of("auto").allows(v)
    ),
    "max_clusters": _Rule(
        f"{_SEVERAL.wording}, or None", lambda v: v is None or _SEVERAL.allows(v)
    ),
    "scale": _Rule(
        "'auto', True or False", lambda v: _SWITCH.allows(v) or _one_of("auto").allows(v)
    ),
    "layer": _NAME,
    "use_rep": _NAME,
    "batch_key": _NAME,
    "spatial": _SWITCH,
    "use": _one_of("auto", "both", "attributes", "links"),
    "init": _one_of("pretrain", "warm"),
    "hidden": _WIDTHS,
    "graph_hidden": _WIDTHS,
    "embedding_dim": _COUNT,
    "alpha": _WEIGHT,
    "beta": _WEIGHT,
    "gamma": _WEIGHT,
    "reconstruction_weight": _WEIGHT,
    "weight_decay": _WEIGHT,
    "tol": _Rule("a share from 0 to 1", lambda v: _is_number(v) and 0 <= v <= 1),
    "n_components": _COUNT,
    "form": _one_of("code", "paper"),
    "readout": _one_of(*READOUTS),
    "tau": _Rule(f"a number from 0 to {MAX_TAU}", lambda v: _is_number(v) and 0 <= v <= MAX_TAU),
    "hops": _COUNT,
    "epochs": _whole(0),
    "learning_rate": _RATE,
    "pretrain_epochs": _whole(0),
    "pretrain_learning_rate": _RATE,
    "pretrain_batch_size": _COUNT,
    "batch_size": _Rule(f"{_COUNT.wording}, or None", lambda v: v is None or _COUNT.allows(v)),
    "sampling": _one_of("neighbors", "uniform"),
    "n_init": _COUNT,
    "knn": _COUNT,
    "knn_metric": _one_of("auto", "euclidean", "cosine"),
    "backend": _one_of("native", "reference"),
    "precision": _one_of("fp32", "tf32", "bf16"),
    "device": _Rule("a device", lambda _: True),  # resources.choose_device words its own errors
    "cuda_graph": _SWITCH,
    "random_state": _Rule(
        "None, a whole number of 0 or more, or a numpy generator",
        lambda v: (
            v is None
            or isinstance(v, np.random.RandomState | np.random.Generator)
            or (_is_number(v, Integral) and v >= 0)
        ),
    ),
    "verbose": _SWITCH,
}


def check_settings(settings: Iterable[tuple[str, Any]]) -> None:
    for name, value in settings:
        if not RULES[name].allows(value):
            raise ValueError(f"{name} must be {RULES[name].wording}, got {value!r}")


def check_whole(name: str, value: Any, least: int, most: int, meaning: str) -> None:
    """For an argument whose range depends on the fit."""
    if not (rule := _whole(least, most)).allows(value):
        raise ValueError(f"{name} must be {rule.wording} ({meaning}), got {value!r}")
