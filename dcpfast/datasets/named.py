"""Finds the data that a name, or a command's argument, stands for."""

import os
from pathlib import Path

from dcpfast.core.names import DATASET_NAMES, dataset_hint
from dcpfast.datasets.cache import cached
from dcpfast.datasets.graph import LabeledGraph, graph_of
from dcpfast.datasets.sources import SOURCES
from dcpfast.io.dataset import Dataset, Found, Request
from dcpfast.io.formats.benchmarks import from_rows
from dcpfast.io.locate import Files, holds_data
from dcpfast.io.read import completed, read_dataset
from dcpfast.io.tables import read_table

_TEXT_STEMS = {"hhar": "hhar", "reuters": "reut"}  # file names of the sets with no download


def load(name: str) -> LabeledGraph:
    """Load a benchmark: from the folder that DCPFAST_DATA names, the cache, or else its source.

    Args:
        name: In any letter case, one of digits, cora, citeseer, pubmed, acm, dblp, wiki,
            amazon_photo, blogcatalog, coauthor_physics, usps, lfr_mu60, lfr_mu80, hhar and reuters.

    Returns:
        `(attributes, adjacency, labels)`: a float32 array, in CSR form if it is mostly zeros; a
        symmetric CSR array of zeros and ones, or None for a set without links; and the classes
        from 0, with -1 for a node that has none.

    Raises:
        ValueError: No data set has this name.
        OSError: The download failed, or the files of hhar or reuters are missing.

    Example:
        >>> from dcpfast.datasets import load
        >>> attributes, adjacency, labels = load("digits")
        >>> attributes.shape, labels[:5].tolist()
        ((1797, 64), [0, 1, 2, 3, 4])
        >>> adjacency is None  # the digits have no links
        True
    """
    if not isinstance(name, str) or name.lower() not in DATASET_NAMES:
        raise ValueError(f"no data set is named {name!r}. {dataset_hint(str(name))}")
    return graph_of(_read(name.lower(), Request()))


def read_named(data: str, request: Request) -> Dataset:
    """Read a path or a benchmark. If `data` is both, the path wins, except for "digits"."""
    name, path = data.lower(), Path(data)
    if name == "digits" or (name in DATASET_NAMES and not holds_data(path)):
        return _read(name, request)
    try:
        return read_dataset(path, request)
    except FileNotFoundError as error:
        if path.name != data or error.filename or holds_data(path):
            raise
        raise FileNotFoundError(f"{error}. {dataset_hint(data)}") from None


def _read(name: str, request: Request) -> Dataset:
    if name == "digits":
        from sklearn.datasets import load_digits

        pixels, labels = load_digits(return_X_y=True)
        return completed(Found(matrix=pixels / 16, labels=labels), Files(name, None), request)
    own = _own_files()
    if f"{name}.npz" in own or name in SOURCES:
        return read_dataset(own.get(f"{name}.npz") or cached(name), request)
    values, classes = wanted = [_TEXT_STEMS[name] + end for end in (".txt", "_label.txt")]
    if missing := [file for file in wanted if file not in own]:
        raise FileNotFoundError(
            f"{name} cannot be downloaded, and DCPFAST_DATA holds no {' or '.join(missing)}. Get "
            f"{values} and {classes} by the links in the README of https://github.com/bdy9527/SDCN,"
            " and set DCPFAST_DATA to their folder."
        )
    files = Files(name, own[values], labels=own[classes])
    return completed(from_rows(read_table(own[values], request.dialect)), files, request)


def _own_files() -> dict[str, Path]:
    """The files in DCPFAST_DATA, by their names in lower case."""
    if not (given := os.environ.get("DCPFAST_DATA")):
        return {}
    if not (folder := Path(given).expanduser()).is_dir():
        raise NotADirectoryError(f"DCPFAST_DATA must name a folder, and {folder} is none")
    return {file.name.lower(): file for file in sorted(folder.iterdir()) if file.is_file()}
