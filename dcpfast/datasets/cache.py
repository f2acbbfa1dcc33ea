"""Downloads a benchmark once, and keeps it as NAME.npz, the form that DCPFAST_DATA holds.

The source's own files go to a temporary folder, so the cache only ever sees a finished archive.
"""

import os
import sys
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import scipy.sparse as sp

from dcpfast.core.storage.atomic import write_atomically
from dcpfast.datasets.graph import LabeledGraph, graph_of
from dcpfast.datasets.sources import SOURCES, Sizes
from dcpfast.io.formats.array_loaders import load_arrays

_HOST = "https://raw.githubusercontent.com"
_TIMEOUT = 30  # seconds without a byte


def cached(name: str) -> Path:
    """Return the path of the data set's archive, and download it first if it is missing."""
    import pooch

    folder = Path(os.environ.get("DCPFAST_CACHE") or pooch.os_cache("dcpfast")).expanduser()
    path = folder / f"{name}.npz"
    with suppress(OSError, ValueError):  # a damaged copy is replaced
        load_arrays(path)
        return path
    remedy = f"To do without the download, set DCPFAST_DATA to a folder that holds {name}.npz."
    print(f"Downloading {name} into {folder}", file=sys.stderr)
    try:
        graph = _download(name)
    except (OSError, ValueError) as error:
        raise OSError(f"cannot get {name}: {error}. {remedy}") from error
    try:
        folder.mkdir(parents=True, exist_ok=True)
        write_atomically(path, lambda partial: _save(partial, graph))
    except OSError as error:
        raise OSError(
            f"cannot write to the cache, {folder}: {error.strerror}. DCPFAST_CACHE names another "
            f"folder. {remedy}"
        ) from error
    return path


def _download(name: str) -> LabeledGraph:
    source, host = SOURCES[name], os.environ.get("DCPFAST_MIRROR") or _HOST
    with TemporaryDirectory() as folder:
        files = [
            _fetch(f"{host.rstrip('/')}/{place}", checksum, Path(folder))
            for place, checksum in source.files.items()
        ]
        graph = graph_of(source.read(*files))
    n_links = 0 if graph.adjacency is None else graph.adjacency.nnz // 2
    sizes = Sizes(len(graph.labels), n_links, graph.attributes.shape[1], graph.labels.max() + 1)
    if sizes != source.sizes:
        raise ValueError(f"its files convert to {sizes}, and it should have {source.sizes}")
    return graph


def _fetch(url: str, checksum: str, folder: Path) -> Path:
    """Download a file into a temporary folder, which the caller deletes."""
    import pooch
    import requests

    path = folder / url.rpartition("/")[2]
    try:
        pooch.HTTPDownloader(timeout=_TIMEOUT, chunk_size=2**16)(url, path, None)
    except requests.HTTPError as error:
        status = getattr(error.response, "status_code", "unknown")
        raise OSError(f"{url} answered with status {status}") from error
    except requests.exceptions.ChunkedEncodingError as error:
        raise OSError(f"the transfer of {url} was cut short; try again") from error
    except requests.RequestException as error:
        raise OSError(f"no connection to {url} ({_first_cause(error)})") from error
    if pooch.file_hash(path, "sha256") != checksum:
        raise OSError(f"{url} sent a file with the wrong checksum, which was deleted")
    return path


def _first_cause(error: BaseException) -> str:
    """The system's own message, such as "Connection refused", without requests' wrappers."""
    while inner := error.__cause__ or (None if error.__suppress_context__ else error.__context__):
        error = inner
        if isinstance(error, OSError):
            break
    return getattr(error, "strerror", None) or str(error)


def _save(path: Path, graph: LabeledGraph) -> None:
    arrays: dict[str, Any] = {"labels": graph.labels}
    for name, matrix in (("attr", graph.attributes), ("adj", graph.adjacency)):
        if sp.issparse(matrix):
            parts = ("data", "indices", "indptr", "shape")
            arrays |= {f"{name}_{part}": getattr(matrix, part) for part in parts}
        else:
            arrays[f"{name}_matrix"] = matrix
    with path.open("wb") as file:  # given a name, NumPy would add ".npz" to it
        np.savez_compressed(file, **arrays)
