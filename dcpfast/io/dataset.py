from dataclasses import dataclass
from typing import Any

import numpy as np

from dcpfast.metrics import UNLABELLED

_NO_LABEL = ["", "-1", "NA", "N/A", "n/a", "#N/A", "NaN", "nan"]


@dataclass(frozen=True)
class Dataset:
    """What a reader found. Estimators check the values."""

    name: str
    attributes: Any  # (N, F), dense or sparse; F is 0 for links alone
    links: Any = None  # (N, N) as listed, with direction and repeats
    labels: np.ndarray | None = None  # (N,) classes from 0, or UNLABELLED
    ids: np.ndarray | None = None  # (N,) the user's own; None for row numbers from 0


def class_numbers(labels: np.ndarray, source: str) -> np.ndarray:
    """Number the classes from 0. A label of -1, NaN, "NA" or "" means that the node has none."""
    if labels.dtype.kind in "US":
        missing = np.isin(labels, np.array(_NO_LABEL, dtype=labels.dtype.kind))
    elif labels.dtype.kind in "biuf":
        missing = np.isnan(labels) | (labels.astype(np.float64) == UNLABELLED)
        for row in np.flatnonzero(~missing & (labels != np.trunc(labels.astype(np.float64))))[:1]:
            raise ValueError(f"{source}: the label {labels[row]} is not a whole number")
    else:
        raise ValueError(f"{source}: labels must be whole numbers or text, got {labels.dtype}")
    numbers = np.full(len(labels), UNLABELLED)
    numbers[~missing] = np.unique(labels[~missing], return_inverse=True)[1]
    return numbers
