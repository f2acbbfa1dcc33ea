"""Imports the class that `--method` names. Only the user's own command line may lead here."""

import importlib
import importlib.util
import sys
from pathlib import Path
from types import ModuleType

from dcpfast.estimators.custom import estimator_class
from dcpfast.methods import Method


def imported_method(name: str) -> type[Method]:
    """`name` is `module:Class` or `path/to/file.py:Class`."""
    source, _, title = name.rpartition(":")
    is_file = source.endswith(".py")
    if not (title.isidentifier() and (is_file or all(map(str.isidentifier, source.split("."))))):
        raise ValueError(f"--method takes MODULE:CLASS or FILE.py:CLASS, got {name!r}")
    module = _from_file(Path(source)) if is_file else _from_module(source)
    if not hasattr(module, title):
        where = getattr(module, "__file__", None) or source
        raise ValueError(f"--method: {where} has no class {title}")
    try:
        estimator_class(method := getattr(module, title))
    except TypeError as error:
        raise ValueError(f"--method: {error}") from None
    return method


def _from_module(name: str) -> ModuleType:
    _search_last(Path.cwd())
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if not f"{name}.".startswith(f"{error.name}."):  # it is one that the module imports
            raise
        raise ValueError(
            f"--method: there is no module {name}, in this directory or installed"
        ) from None


def _from_file(path: Path) -> ModuleType:
    """It takes its file's name, unless that is another module's."""
    if not path.is_file():
        raise ValueError(f"--method: there is no file {path}")
    path = path.resolve()
    _search_last(path.parent)
    name = path.stem.replace(".", "_")
    while name in sys.modules or importlib.util.find_spec(name):
        spec = importlib.util.find_spec(name) if name != "__main__" else None
        if spec and spec.origin and Path(spec.origin).resolve() == path:
            return importlib.import_module(name)
        name += "_"
    spec = importlib.util.spec_from_file_location(name, path)
    assert spec is not None
    assert spec.loader is not None
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


def _search_last(folder: Path) -> None:
    """Last, so that none of its files hides a library that is imported later."""
    if str(folder) not in sys.path:
        sys.path.append(str(folder))
    importlib.invalidate_caches()
