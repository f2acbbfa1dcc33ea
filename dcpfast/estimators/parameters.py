"""An estimator's parameters as a model file holds them."""

from fractions import Fraction
from typing import Any

import numpy as np
import torch
from numpy import random

_BIT_GENERATORS: dict[str, type[random.BitGenerator]] = {
    "MT19937": random.MT19937,
    "PCG64": random.PCG64,
    "PCG64DXSM": random.PCG64DXSM,
    "Philox": random.Philox,
    "SFC64": random.SFC64,
}


def stored_parameters(parameters: dict[str, Any]) -> dict[str, Any]:
    return {name: _stored(value) for name, value in parameters.items()}


def restored_parameters(stored: dict[str, Any]) -> dict[str, Any]:
    return {name: _restored(value) for name, value in stored.items()}


def _stored(value: Any) -> Any:
    if isinstance(value, torch.device):
        return {"device": str(value)}
    if isinstance(value, np.random.Generator):
        kind, state = "generator", value.bit_generator.state
    elif isinstance(value, np.random.RandomState):
        kind, state = "random_state", value.get_state(legacy=False)
    else:
        return float(value) if isinstance(value, Fraction) else value
    # Another library's generator cannot be rebuilt without importing what the file names.
    return {kind: state} if state["bit_generator"] in _BIT_GENERATORS else None


def _restored(value: Any) -> Any:
    match value:
        case {"device": name}:
            return torch.device(name)
        case {"generator": state}:
            bits = _BIT_GENERATORS[state["bit_generator"]]()
            bits.state = state
            return np.random.Generator(bits)
        case {"random_state": state}:
            legacy = np.random.RandomState(_BIT_GENERATORS[state["bit_generator"]]())
            legacy.set_state(state)
            return legacy
    return value
