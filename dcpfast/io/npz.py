"""NumPy archives with CSR matrices in parts: `adj_data`, `adj_indices`, and so on."""

import re
import warnings
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.arrays import checked_coo
from dcpfast.io.dataset import Dataset, class_numbers

_CSR_PARTS = ("data", "indices", "indptr", "shape")
_KNOWN = re.compile(r"attr(_.*)?|labels|(node|class)_names")
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError)


def read_npz(path: Path, links_name: str | None = None) -> Dataset:
    """`links_name` picks the matrix of links, where it is not `adj`."""
    with path.open("rb") as file:
        try:
            with np.lib.npyio.NpzFile(file, allow_pickle=False) as archive:
                return _read(archive, path.stem, links_name)
        except _DAMAGE as error:
            raise ValueError(f"{path} is damaged, or is not an .npz archive: {error}") from None
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None


def _read(archive: Any, name: str, links_name: str | None) -> Dataset:
    contents = f"it holds {', '.join(archive.files) or 'nothing'}"
    attributes = _matrix(archive, "attr")
    links = _matrix(archive, links_name or "adj")
    if links is None and links_name:
        raise ValueError(f"--edges {links_name} is neither a file nor a matrix here; {contents}")
    linked = re.compile(rf"{re.escape(links_name or 'adj')}(_.*)?")
    unread = [key for key in archive if not (_KNOWN.fullmatch(key) or linked.fullmatch(key))]
    if attributes is None:
        # An array under another name may be the attributes, so it is not passed over.
        if links is None or any(_may_be_attributes(archive, key) for key in unread):
            raise ValueError(f"no attributes (attr_matrix, or attr_data and its parts); {contents}")
        attributes = np.zeros((links.shape[0], 0), np.float32)
    if links is None and unread:
        warnings.warn(
            f"{name} has no links under the name adj. If an N x N matrix among "
            f"{', '.join(unread)} holds them, name it with --edges.",
            stacklevel=1,
        )

    n_nodes = attributes.shape[0]
    labels, ids = (_per_node(archive, key, n_nodes) for key in ("labels", "node_names"))
    if ids is not None and ids.dtype.kind == "S":
        ids = np.char.decode(ids, "utf-8")
    return Dataset(
        name,
        attributes,
        links,
        None if labels is None else class_numbers(labels, "labels"),
        None if ids is None else ids.astype(str),
    )


def _may_be_attributes(archive: Any, key: str) -> bool:
    return key.endswith("_indptr") or _array(archive, key).ndim == 2


def _array(archive: Any, key: str) -> np.ndarray:
    if key not in archive:
        raise ValueError(f"the array {key} is missing")
    try:
        return np.asarray(archive[key])
    except ValueError as error:  # also for pickled objects, which are never loaded
        raise ValueError(f"cannot read {key} as an array of numbers or text ({error})") from None


def _matrix(archive: Any, name: str) -> Any:
    keys = [f"{name}_{part}" for part in _CSR_PARTS]
    if any(key in archive for key in keys):
        data, indices, indptr, shape = (_array(archive, key) for key in keys)
        if shape.shape != (2,) or any(a.dtype.kind not in "iu" for a in (indices, indptr, shape)):
            raise ValueError(
                f"{', '.join(keys[1:])} must be whole numbers, two of them in the last"
            )
        try:
            data = data.astype(np.float32) if data.dtype == np.float16 else data
            matrix = sp.csr_array((data, indices, indptr), shape=tuple(shape.tolist()))
        except ValueError as error:
            raise ValueError(f"{name}_* is not a CSR matrix: {error}") from None
        return checked_coo(matrix, name)
    for key in (f"{name}_matrix", name):
        if key in archive:
            matrix = _array(archive, key)
            if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
                raise ValueError(
                    f"{key} must be a 2-D array of numbers, got {matrix.dtype} {matrix.shape}"
                )
            return matrix
    return None


def _per_node(archive: Any, key: str, n_nodes: int) -> np.ndarray | None:
    if key not in archive:
        return None
    values = _array(archive, key)
    if values.shape not in ((n_nodes,), (n_nodes, 1)):
        raise ValueError(f"{key} has shape {values.shape}, but there are {n_nodes} nodes")
    return values.ravel()
