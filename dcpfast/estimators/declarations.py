"""Reads a user's method: whether it has its hooks, and which settings it declares."""

import inspect
from collections.abc import Collection
from numbers import Integral, Real
from typing import Any

import numpy as np

from dcpfast.methods import Method

_HOOKS = ("__init__", "build", "terms", "read_out", "prepare", "parts", "start", "finish")
_FLAGS = ("reads_links", "is_quadratic", "rescales")
_KINDS: dict[str, tuple[str, Any]] = {
    "bool": ("True or False", bool | np.bool_),
    "int": ("a whole number", Integral),
    "float": ("a number", Real),
    "str": ("a string", str),
}


def check_method(method: Any) -> None:
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise TypeError(f"a method must be a subclass of dcpfast.methods.Method, got {method!r}")
    if missing := sorted(method.__abstractmethods__):
        raise TypeError(f"{method.__name__} must define {' and '.join(missing)}")
    for hook in _HOOKS:
        names = [*inspect.signature(getattr(Method, hook)).parameters]
        try:
            inspect.signature(getattr(method, hook)).bind(*names)
        except TypeError:
            advice = "; make the networks in build" * (hook == "__init__")
            raise TypeError(
                f"{method.__name__}.{hook} must take ({', '.join(names)}){advice}"
            ) from None


def declared_settings(method: type[Method], shared: Collection[str]) -> dict[str, str]:
    """Return each one's annotation, as text. A new default for a `shared` one needs none."""
    annotations = dict.fromkeys(filter(method._declares, shared), "Any")
    for base in reversed(method.__mro__):
        if base not in Method.__mro__:
            for name, kind in inspect.get_annotations(base).items():
                annotations[name] = (
                    kind if isinstance(kind, str) else inspect.formatannotation(kind)
                )
    return {
        name: kind
        for name, kind in annotations.items()
        if hasattr(method, name) and not (name[0] == "_" or name in _FLAGS or "ClassVar" in kind)
    }


def check_own_setting(name: str, annotation: str, value: Any) -> None:
    """It must suit a simple annotation, and be a value that a model file can hold."""
    wording, kind = _KINDS.get(annotation, ("", object))
    if not isinstance(value, kind):
        raise ValueError(f"{name} must be {wording}, got {value!r}")
    if not _is_plain(value):
        raise ValueError(
            f"{name} must be a number, a string, None or a tuple of those, got {value!r}. "
            "Annotate what is no setting as ClassVar"
        )


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(map(_is_plain, value))
    return value is None or isinstance(value, Real | str | np.bool_)
