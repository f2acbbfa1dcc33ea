"""Tells which of a file's arrays are the attributes, the links, the labels and the ids."""

import re
import warnings
import zipfile
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import scipy.sparse as sp

from dcpfast.core.mapped import is_mapped, row_blocks
from dcpfast.core.metrics import UNLABELLED
from dcpfast.io.dataset import Found, Request
from dcpfast.io.formats.array_loaders import PICKLED, load_arrays
from dcpfast.io.links import list_entries
from dcpfast.io.nodes import row_numbers
from dcpfast.io.tables import Table
from dcpfast.preprocessing.columns.base import listed
from dcpfast.preprocessing.columns.roles import bare
from dcpfast.preprocessing.distances import could_link
from dcpfast.preprocessing.ids import as_text

_NAMES = {
    "attributes": "attrmatrix attr attributes nodefeatures nodefeat features feature feat fea x",
    "links": "adjmatrix adj adjacency edgeindex edges edgelist links network net graph a w",
    "weights": "edgeweight edgeweights weights",
    "labels": "labels label nodelabels nodelabel y gnd target classes class group",
    "ids": "nodenames nodeids ids id names",
    "attribute names": "attrnames featurenames",
    "class names": "classnames",
}


def is_complete(path: Path) -> bool:
    """Whether an .npz archive names both attributes and links."""
    with suppress(zipfile.BadZipFile), zipfile.ZipFile(path) as archive:
        names = {bare(re.sub(r"([._]indptr)?\.npy$", "", name)) for name in archive.namelist()}
        return all(names.intersection(_NAMES[role].split()) for role in ("attributes", "links"))
    return False


def read_arrays(path: Path, request: Request) -> Found:
    return ArrayFile(path, mapped=request.mapped).read(request)


class ArrayFile:
    """A file's named arrays. Each is taken out once it has been given a role."""

    def __init__(
        self, path: Path, arrays: dict[str, Any] | None = None, mapped: bool = False
    ) -> None:
        self._path, self._arrays = path, load_arrays(path, mapped) if arrays is None else arrays
        self._contents = f"it holds {listed([*self._arrays], 20) or 'nothing'}"

    def read(self, request: Request) -> Found:
        """`request.edges` and `request.labels` name arrays here, if they are given."""
        if len(self._arrays) == 1 and not any(map(self._key, ("attributes", "links"))):
            (matrix,) = (self._matrix(key) for key in [*self._arrays])
            if not (could_link(matrix) if request.holds_links is None else request.holds_links):
                return Found(matrix=matrix)
            if not _is_square(matrix):
                return Found(links=self._pairs(matrix, None, None))
            return Found(matrix=np.zeros((matrix.shape[0], 0), np.float32), links=matrix)

        labels_key = self._key("labels", request.labels, "--labels")
        labels = None if labels_key is None else self._take(labels_key)
        ids = np.array(self._texts("ids"), object) if self._key("ids") else None
        names, class_names = self._texts("attribute names"), self._texts("class names")
        links_key = self._key("links", request.edges, "--edges")
        if links_key and not request.edges and len(links_key) == 1:  # A and W may be anything
            links_key = links_key if _is_square(self._arrays[links_key]) else None
        links = None if links_key is None else self._matrix(links_key)
        n_nodes = links.shape[0] if links is not None and _is_square(links) else None
        matrix = self._attributes(n_nodes, links is not None)
        if matrix is not None:
            n_nodes = matrix.shape[0]
        elif n_nodes is None:
            listing = next((a for a in (ids, labels) if a is not None), None)
            n_nodes = None if listing is None else max(listing.shape)
        if links is None and not request.has_other_links:
            self._suggest_links(n_nodes)
        elif links is not None and links.shape != (n_nodes, n_nodes):
            by_ids = ids is not None and bare(links_key or "") != "edgeindex"
            links = self._pairs(links, links_key, None if by_ids else n_nodes)
        if n_nodes is None:
            return Found(links=links)
        if ids is not None and len(ids) != n_nodes:
            raise self._error(f"it has {len(ids)} ids, but there are {n_nodes} nodes")
        matrix = np.zeros((n_nodes, 0), np.float32) if matrix is None else matrix
        return Found(
            matrix=matrix,
            ids=ids,
            links=links,
            labels=None if labels is None else self._label_vector(labels, labels_key, n_nodes),
            attribute_names=names if len(names) == matrix.shape[1] else [],
            class_names=class_names,
        )

    def links(self, n_nodes: int | None, are_rows: bool) -> Any:
        """For a file that is given as the links. `are_rows` says that the nodes have no ids."""
        key = self._required_key("links")
        links = self._matrix(key)
        is_matrix = _is_square(links) and (n_nodes in (None, links.shape[0]) or links.shape[0] > 3)
        return links if is_matrix else self._pairs(links, key, None, n_nodes if are_rows else None)

    def labels(self, name: str | None, n_nodes: int) -> np.ndarray | None:
        """For a file that is given as the labels."""
        is_named = name and len(self._arrays) > 1
        key = self._key("labels", name, "--labels") if is_named else self._required_key("labels")
        assert key is not None
        return self._label_vector(self._take(key), key, n_nodes)

    def _error(self, message: str) -> ValueError:
        return ValueError(f"{self._path}: {message}")

    def _key(self, role: str, name: str | None = None, flag: str = "") -> str | None:
        """The array that the option `flag` calls `name`, or else one with a name for the role."""
        if name in self._arrays:
            return name
        by_name = {bare(key): key for key in self._arrays}
        wanted = [bare(name), bare(name) + "matrix"] if name else _NAMES[role].split()
        key = next((by_name[usual] for usual in wanted if usual in by_name), None)
        if name and key is None:
            raise self._error(
                f"{flag} {name} is neither a file nor a matrix here; {self._contents}"
            )
        return key

    def _required_key(self, role: str) -> str:
        key = next(iter(self._arrays)) if len(self._arrays) == 1 else self._key(role)
        if key is None:
            raise self._error(f"no array is named like {role}; {self._contents}")
        return key

    def _take(self, key: str) -> Any:
        if (array := self._arrays.pop(key)) is PICKLED:
            raise self._error(
                f"cannot read {key}: it holds pickled objects, which are never loaded. Save it as "
                "numbers or text"
            )
        return array

    def _matrix(self, key: str) -> Any:
        matrix = self._take(key)
        matrix = matrix[:, None] if matrix.ndim == 1 else matrix
        if matrix.ndim != 2 or matrix.dtype.kind not in "biuf":
            raise self._error(
                f"{key or 'the array'} must be a 2-D array of numbers, got {matrix.dtype} "
                f"{matrix.shape}"
            )
        return matrix

    def _texts(self, role: str) -> list[str]:
        key = self._key(role)
        if key is None or (role != "ids" and self._arrays[key] is PICKLED):
            return []
        values = np.ravel(self._take(key))
        values = np.char.decode(values, "utf-8") if values.dtype.kind == "S" else values
        return as_text(pd.Series(values)).tolist()

    def _attributes(self, n_nodes: int | None, has_links: bool) -> Any:
        """The array with a usual name, or else the only one whose shape fits."""
        key = self._key("attributes")
        if key is None:
            others = [
                key
                for key, array in self._arrays.items()
                if array is not PICKLED and array.ndim == 2 and min(array.shape) > 1
                if array.dtype.kind in "iuf" and "mask" not in key
                if n_nodes is None or (n_nodes in array.shape and not _is_square(array))
            ]
            if len(others) > 1 or not (others or has_links):
                raise self._error(f"no attributes (name them x, or features); {self._contents}")
            if not others:
                return None
            key = others[0]
            warnings.warn(f"{self._path}: took {key} as the attributes.", stacklevel=1)
        matrix = self._matrix(key)
        return matrix.T if matrix.shape[0] != n_nodes == matrix.shape[1] else matrix

    def _suggest_links(self, n_nodes: int | None) -> None:
        """Point to square arrays that may be links under an unusual name."""
        shape = (n_nodes, n_nodes)
        names = [key for key, array in self._arrays.items() if getattr(array, "shape", 0) == shape]
        if len(names) > 1:
            raise self._error(f"name the links with --edges, as one of {', '.join(names)}")
        if names:
            warnings.warn(
                f"{self._path} has no links under a usual name. If {names[0]} holds them, name it "
                "with --edges.",
                stacklevel=1,
            )

    def _pairs(
        self, pairs: Any, key: str | None, n_nodes: int | None, n_rows: int | None = None
    ) -> Any:
        """Return a matrix if the pairs count `n_nodes` rows, or else a table to match to the ids.

        `n_rows` stands in for `n_nodes` only where the pairs can stay on disk.
        """
        if sp.issparse(pairs) or not (pairs.shape[0] == 2 or pairs.shape[1] in (2, 3)):
            raise self._error(
                f"{key or 'the array'} has shape {pairs.shape}. Links are a square matrix with a "
                "row for each node, or pairs of row numbers"
            )
        pairs = pairs.T if pairs.shape[0] == 2 else pairs
        if (plain := self._mapped_edge_index(pairs, n_nodes or n_rows)) is not None:
            return plain
        frame = pd.DataFrame(pairs, columns=["source", "target", "weight"][: pairs.shape[1]])
        if (weights_key := self._key("weights")) is not None:
            if (weights := np.ravel(self._take(weights_key))).size != len(frame):
                raise self._error(f"it has {weights.size:,} weights for {len(frame):,} links")
            frame["weight"] = weights
        table, ends = Table(str(self._path), frame), ("source", "target")
        if n_nodes is None:
            return table
        nodes = row_numbers(n_nodes, [*map(table.id_column, ends)])
        return list_entries(table, ends, table.find("weight"), nodes)

    def _mapped_edge_index(self, pairs: np.ndarray, n_nodes: int | None) -> sp.coo_array | None:
        """Use a mapped edge index as it is, if it has nothing to repair or to warn of."""
        key = self._key("weights")
        weights = np.broadcast_to(np.float32(1), len(pairs)) if key is None else self._arrays[key]
        if not (n_nodes and is_mapped(pairs) and pairs.shape[1] == 2) or weights is PICKLED:
            return None
        if pairs.dtype not in (np.int32, np.int64) or weights.dtype.kind not in "iuf":
            return None
        if weights.shape != (len(pairs),):
            return None
        (first, last), (least, most) = _range(pairs), _range(weights)
        if not (first == 0 and last < n_nodes and 0 <= least <= most < np.inf):
            return None
        weights = weights if weights.dtype in (np.float32, np.float64) else weights.astype(float)
        self._arrays.pop(key or "", None)
        # Its constructor would check them again, with all their pages at once.
        links = sp.coo_array((n_nodes, n_nodes))
        links.data, links.coords, links.has_canonical_format = weights, tuple(pairs.T), False
        return links

    def _label_vector(self, labels: Any, key: str | None, n_nodes: int) -> np.ndarray | None:
        if labels.ndim == 2 and labels.shape[0] == n_nodes and labels.shape[1] > 1:  # one-hot
            marks = sp.csr_array(labels) != 0
            if (counts := marks.sum(axis=1)).max() > 1:
                message = f"{self._path}: nodes have several {key or 'labels'}, so none is scored."
                warnings.warn(message, stacklevel=1)
                return None
            return np.where(counts > 0, marks.argmax(axis=1), UNLABELLED)
        labels = labels.toarray() if sp.issparse(labels) else labels
        if labels.shape not in ((n_nodes,), (n_nodes, 1), (1, n_nodes)):
            raise self._error(
                f"{key or 'it'} has shape {labels.shape}, but there are {n_nodes} nodes"
            )
        return np.ravel(np.char.decode(labels, "utf-8") if labels.dtype.kind == "S" else labels)


def _range(array: np.ndarray) -> tuple[float, float]:
    ends = np.array([(array[rows].min(), array[rows].max()) for rows in row_blocks(array)])
    return ends.min(), ends.max()


def _is_square(matrix: Any) -> bool:
    return getattr(matrix, "ndim", 0) == 2 and bool(matrix.shape[0] == matrix.shape[1])
