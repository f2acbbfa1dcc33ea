"""Numbers the true classes in a column or an array."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from dcpfast.core.metrics import UNLABELLED
from dcpfast.preprocessing.columns.parsing import distinct, numbers

_NO_LABEL = ["", "-1", "NA", "N/A", "n/a", "#N/A", "NaN", "nan"]


class Classes(NamedTuple):
    numbers: np.ndarray  # from 0, or UNLABELLED
    names: list[str]


def classes_of(labels: np.ndarray, source: str) -> Classes:
    """A label of -1, NaN, "NA" or "" means that the node has none."""
    if labels.dtype.kind in "USO":
        labels = labels.astype(str)
        missing = np.isin(labels, _NO_LABEL)
    elif labels.dtype.kind in "biuf":
        missing = np.isnan(labels) | (labels.astype(np.float64) == UNLABELLED)
        for row in np.flatnonzero(~missing & (labels != np.trunc(labels.astype(np.float64))))[:1]:
            raise ValueError(f"{source}: the label {labels[row]} is not a whole number")
    else:
        raise ValueError(f"{source}: labels must be whole numbers or text, got {labels.dtype}")
    classes = np.full(len(labels), UNLABELLED)
    names, classes[~missing] = np.unique(labels[~missing], return_inverse=True)
    return Classes(classes, distinct(pd.Series(names))[1])


def column_classes(column: pd.Series, source: str) -> Classes:
    if column.dtype.kind in "iuf":
        values = numbers(column)
    else:
        codes, texts = distinct(column)
        values = np.array([" ".join(text.split()) for text in texts], str)[codes]
    return classes_of(values, f"{source}, column {column.name!r}")
