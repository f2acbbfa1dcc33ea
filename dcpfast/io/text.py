"""The papers' text files of attributes: bare rows of numbers."""

import warnings
from pathlib import Path

import numpy as np

from dcpfast.arrays import check_finite
from dcpfast.columns.spelling import is_number
from dcpfast.io.dataset import Found
from dcpfast.io.delimited import tidy
from dcpfast.io.files import unpacked
from dcpfast.io.layout import NO_SEPARATOR, find_layout
from dcpfast.io.links import counts_rows, lists_links
from dcpfast.io.numbers import read_numbers
from dcpfast.io.tables import from_text

_HEAD = 2**20  # bytes, and the rest of that line


def is_array(path: Path, may_list_links: bool) -> bool:
    """Tell bare rows of numbers, which are used as they are, from a table or a list of links."""
    with unpacked(path) as plain, plain.open("rb") as file:
        head = file.read(_HEAD) + file.readline()
    try:
        layout = find_layout(tidy(head))
        if layout.separator == NO_SEPARATOR:
            return True
        if layout.has_words or (layout.names and not any(map(is_number, layout.names))):
            return False
        if not may_list_links or layout.width not in (2, 3):
            return True
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the reader that is chosen gives its own
            return not lists_links(from_text(head, str(path)))
    except ValueError:
        return b"{" not in head  # `read_attributes` has the more exact words for a fault


def read_attributes(path: Path) -> Found:
    with unpacked(path) as plain:
        values, heading = read_numbers(plain)
    if values.size == 0:
        raise ValueError(f"{path} is empty")
    first = values[0]
    if not heading and len(first) > 2 and first[0] in (0, 1) and (np.diff(first) == 1).all():
        raise ValueError(
            f"{path}: the first row, which counts up, looks like column numbers. Delete it or, if "
            "it is data, put a line of column names above it."
        )
    check_finite(values, str(path))
    if values.shape[1] > 1 and counts_rows(np.sort(values[:, 0])):
        warnings.warn(f"{path}: took the first column as row numbers, not as data.", stacklevel=1)
        return Found(matrix=values[:, 1:], ids=values[:, 0].astype(np.int64))
    return Found(matrix=values)
