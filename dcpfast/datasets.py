"""Data sets that need no file."""

from collections.abc import Callable

import numpy as np
from sklearn.datasets import load_digits


def _digits() -> tuple[np.ndarray, np.ndarray]:
    """1,797 images of 8 x 8 pixels (Alpaydin and Kaynak), scaled to [0, 1]."""
    pixels, labels = load_digits(return_X_y=True)
    return pixels / 16, labels


BUILT_IN: dict[str, Callable[[], tuple[np.ndarray, np.ndarray]]] = {"digits": _digits}
