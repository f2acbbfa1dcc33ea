"""What a command does before it has torch: refuse what is plainly wrong, and import quickly."""

import ctypes
import gc
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from difflib import get_close_matches
from importlib import import_module
from pathlib import Path
from types import ModuleType
from typing import Any

from dcpfast.core.names import DATASET_NAMES, METHOD_NAMES, dataset_hint

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3  # of malloc.h
_PLAIN_TABLES = (".csv", ".tsv", ".txt")  # which have no parts that --edges could name


@contextmanager
def first_imports() -> Iterator[None]:
    """Keep the garbage collector off the libraries' objects, now and at the exit.

    A process that already has torch is not the command's own, and stays as it is.
    """
    if "torch" in sys.modules:
        yield
        return
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")  # large tensors fault in as huge pages
    os.environ.setdefault("OPENBLAS_THREAD_TIMEOUT", "12")  # idle, it would spin on torch's cores
    _keep_freed_blocks()
    gc.disable()
    try:
        with _deferred("scipy.stats"):  # most of scikit-learn's import, for functions we never call
            yield
    finally:
        gc.freeze()
        gc.enable()


def _keep_freed_blocks() -> None:
    """Or glibc hands a pass's blocks back to the system, and each is faulted in anew."""
    if mallopt := getattr(ctypes.CDLL(None), "mallopt", None):
        mallopt(_M_MMAP_THRESHOLD, 2**25)
        mallopt(_M_TRIM_THRESHOLD, 2**26)


@contextmanager
def _deferred(name: str) -> Iterator[None]:
    """In this block, importing a module gives a stand-in, which imports it when it is used."""
    stand_in = ModuleType(name)

    def withdraw() -> None:
        if sys.modules.get(name) is stand_in:
            del sys.modules[name]

    def attribute(wanted: str) -> Any:
        withdraw()
        return getattr(import_module(name), wanted)

    vars(stand_in).update(__getattr__=attribute, __file__=None)  # `inspect` asks for the file
    sys.modules.setdefault(name, stand_in)
    try:
        yield
    finally:
        withdraw()


def check_files(data: str, edges: str | None) -> None:
    """Only `io.locate` can tell whether files that begin like `data` are its data set."""
    if os.environ.get("WORLD_SIZE", "1") != "1":  # the other ranks would wait for this one to join
        return
    path = Path(data)
    if not (data.lower() in DATASET_NAMES or path.exists() or _may_be_a_prefix(path)):
        hint = f". {dataset_hint(data)}" if path.name == data else ""
        raise FileNotFoundError(f"{path} is not a file, a folder or a built-in data set{hint}")
    if edges and path.suffix.lower() in _PLAIN_TABLES:
        Path(edges).stat()


def _may_be_a_prefix(path: Path) -> bool:
    prefixed = re.compile(re.escape(path.name.lower()) + r"([-_. ]|matrix|\Z)")
    beside = path.parent.iterdir() if path.parent.is_dir() else ()
    return any(prefixed.match(file.name.lower()) for file in beside)


def check_device(name: object) -> None:
    if not re.fullmatch(r"auto|(cpu|cuda)(:\d+)?", str(name)):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {name!r}")


def check_method(method: str, settings: dict[str, Any]) -> None:
    """The estimator checks the rest: which settings it has, and which of them may be None."""
    check_device(settings.get("device", "auto"))
    if ":" in method:  # a user's own, with settings of its own
        return
    if method not in METHOD_NAMES:
        raise ValueError(
            f"--method must be one of {', '.join(METHOD_NAMES)}, or MODULE:CLASS or FILE.py:CLASS, "
            f"got {method!r}"
        )
    from dcpfast.core.settings import RULES, check_settings  # --help does not wait for numpy

    if unknown := sorted(settings.keys() - RULES.keys()):
        near = " or ".join(get_close_matches(unknown[0], RULES))
        hint = f"Did you mean {near}?" if near else f"--method {method} --help lists them."
        raise ValueError(f"{method} has no setting {unknown[0]!r}, nor has another method. {hint}")
    check_settings((name, value) for name, value in settings.items() if value is not None)
