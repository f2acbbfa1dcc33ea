"""Converts nested lists and dicts to named arrays, and back.

One array holds the structure as JSON, and refers to the others by name. A value that JSON cannot
express is written as an object with one key that starts with "$", such as {"$tuple": [1, 2]}.
Reading knows only those few keys, so a file cannot make it build any other object.
"""

import json
from typing import Any
from urllib.parse import quote

import numpy as np

Arrays = dict[str, np.ndarray]

_JSON = "$json"  # an array rather than the header, which may not pass 100 MB
_ERRORS = "surrogatepass"  # file names and badly decoded text hold lone surrogates


def flattened(tree: dict[str, Any]) -> Arrays:
    arrays: Arrays = {}

    def encode(value: Any, path: str) -> Any:
        if isinstance(value, np.ndarray):
            return encode_array(value, path)
        if isinstance(value, list | tuple):
            items = [encode(item, f"{path}/{at}") for at, item in enumerate(value)]
            return {"$tuple": items} if isinstance(value, tuple) else items
        if not isinstance(value, dict):
            return value
        if not all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {"$pairs": encode([list(pair) for pair in value.items()], path)}
        return {
            key: encode(item, f"{path}/{quote(key, safe='', errors=_ERRORS)}")
            for key, item in value.items()
        }

    def encode_array(value: np.ndarray, path: str) -> Any:
        if value.dtype.kind in "OUT" and value.ndim == 1:
            return {"$objects": value.tolist()}
        if value.dtype.kind not in "biuf":
            raise TypeError(f"cannot store {path}, a {value.ndim}-D array of {value.dtype}")
        if np.isfortran(value):  # the layout stays, since it can change how a product rounds
            return {"$transposed": encode_array(value.T, path)}
        arrays[path[1:]] = np.asarray(value, value.dtype.newbyteorder("<"), order="C")
        return {"$array": path[1:]}

    text = json.dumps(encode(tree, ""), ensure_ascii=False, separators=(",", ":"), default=_scalar)
    return arrays | {_JSON: np.frombuffer(text.encode(errors=_ERRORS), np.uint8)}


def _scalar(value: Any) -> Any:
    if isinstance(value, np.floating):
        return float(value)
    if isinstance(value, np.integer | np.bool_):
        return value.item()
    raise TypeError(f"cannot store {value!r}, of type {type(value).__name__}")


def rebuilt(arrays: Arrays) -> dict[str, Any]:
    builders: dict[str, Any] = {
        "$array": arrays.__getitem__,
        "$transposed": np.transpose,
        "$objects": lambda items: np.fromiter(items, object, len(items)),
        "$tuple": tuple,
        "$pairs": dict,
    }

    def decode(found: dict[str, Any]) -> Any:
        key = next(iter(found), "")
        return builders[key](found[key]) if key.startswith("$") else found

    return json.loads(arrays[_JSON].tobytes().decode(errors=_ERRORS), object_hook=decode)
