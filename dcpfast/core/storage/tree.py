"""Nested values as named arrays. One of them holds JSON, which refers to the others.

What JSON lacks is an object with one key, which starts with "$". Reading knows those few keys,
and builds nothing else.
"""

import json
from typing import Any
from urllib.parse import quote

import numpy as np

Arrays = dict[str, np.ndarray]

_JSON = "$json"  # an array rather than the header, which may not pass 100 MB
_EXACT = "surrogatepass"  # file names and badly decoded text hold lone surrogates


def flattened(tree: dict[str, Any]) -> Arrays:
    arrays: Arrays = {}

    def plain(value: Any, place: str) -> Any:
        if isinstance(value, np.ndarray):
            return array(value, place)
        if isinstance(value, list | tuple):
            items = [plain(item, f"{place}/{at}") for at, item in enumerate(value)]
            return {"$tuple": items} if isinstance(value, tuple) else items
        if not isinstance(value, dict):
            return value
        if not all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {"$pairs": plain([list(pair) for pair in value.items()], place)}
        return {
            key: plain(item, f"{place}/{quote(key, safe='', errors=_EXACT)}")
            for key, item in value.items()
        }

    def array(value: np.ndarray, place: str) -> Any:
        if value.dtype.kind in "OUT" and value.ndim == 1:
            return {"$objects": value.tolist()}
        if value.dtype.kind not in "biuf":
            raise TypeError(f"cannot store {place}, a {value.ndim}-D array of {value.dtype}")
        if np.isfortran(value):  # how a product rounds can depend on the order
            return {"$transposed": array(value.T, place)}
        arrays[place[1:]] = np.asarray(value, value.dtype.newbyteorder("<"), order="C")
        return {"$array": place[1:]}

    text = json.dumps(plain(tree, ""), ensure_ascii=False, separators=(",", ":"), default=_scalar)
    return arrays | {_JSON: np.frombuffer(text.encode(errors=_EXACT), np.uint8)}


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

    def built(found: dict[str, Any]) -> Any:
        key = next(iter(found), "")
        return builders[key](found[key]) if key.startswith("$") else found

    return json.loads(arrays[_JSON].tobytes().decode(errors=_EXACT), object_hook=built)
