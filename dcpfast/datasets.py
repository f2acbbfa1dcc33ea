"""Finds the data that a command's argument stands for: a file, a folder or a built-in set."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from dcpfast.io.dataset import Dataset, Found, Request
from dcpfast.io.locate import Files
from dcpfast.io.read import completed, read_dataset


def _digits() -> tuple[np.ndarray, np.ndarray]:
    """1,797 images of 8 x 8 pixels (Alpaydin and Kaynak), scaled to [0, 1]."""
    pixels, labels = load_digits(return_X_y=True)
    return pixels / 16, labels


BUILT_IN: dict[str, Callable[[], tuple[np.ndarray, np.ndarray]]] = {"digits": _digits}


def read_named(data: str, request: Request) -> Dataset:
    name = data.lower()
    if name not in BUILT_IN:
        return read_dataset(Path(data), request)
    attributes, labels = BUILT_IN[name]()
    return completed(Found(matrix=attributes, labels=labels), Files(name, None), request)
