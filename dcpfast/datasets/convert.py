"""Reads each kind of source. The arguments are its files, in the order that `sources` lists."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import scipy.sparse as sp

from dcpfast.core.metrics import UNLABELLED
from dcpfast.datasets.pickles import unpickled, unpickled_member
from dcpfast.io.dataset import Dataset, Found, Request
from dcpfast.io.files import extra, parsing
from dcpfast.io.formats.array_loaders import PICKLED, load_arrays
from dcpfast.io.formats.arrays import ArrayFile
from dcpfast.io.locate import Files
from dcpfast.io.read import completed, read_dataset


def plain(main: Path, *beside: Path) -> Dataset:
    """Files that are read as a user's are. The reader finds those beside the first by name."""
    return read_dataset(main)


def acm(path: Path) -> Dataset:
    """Of the file's four graphs, paper-author-paper is the usual one."""
    return read_dataset(path, Request(edges="PAP"))


def citeseer(path: Path) -> Dataset:
    """The papers without words have no class, though this copy puts them in the first."""
    data = read_dataset(path)
    assert data.labels is not None
    return replace(data, labels=np.where(data.attributes.any(axis=1), data.labels, UNLABELLED))


def planetoid(allx: Path, ally: Path, tx: Path, ty: Path, graph: Path, index: Path) -> Dataset:
    """The test nodes come last, in the order of `index`. `graph` maps a node to its neighbors."""
    attributes = sp.vstack([unpickled(allx), unpickled(tx)], format="csr")
    labels = np.vstack([unpickled(ally), unpickled(ty)]).argmax(axis=1)
    n_nodes, tested = len(labels), np.loadtxt(index, np.int64)
    rows = np.arange(n_nodes)
    rows[tested] = np.arange(n_nodes - len(tested), n_nodes)
    ends = np.array([(node, to) for node, others in unpickled(graph).items() for to in others])
    links = sp.coo_array((np.ones(len(ends)), tuple(ends.T)), shape=(n_nodes, n_nodes))
    return Dataset(graph.stem, attributes[rows], links, labels[rows])


def graph_data(path: Path) -> Dataset:
    """An archive of the GraphData collection, which pickles its sparse matrices."""
    arrays = load_arrays(path)
    for key, usual in (("adj_matrix", "adj"), ("node_attr", "attr"), ("node_label", "labels")):
        if (array := arrays.pop(key, None)) is not None:
            arrays[usual] = unpickled_member(path, key) if array is PICKLED else array
    found = ArrayFile(path, arrays).read(Request())
    return completed(found, Files(path.stem, path), Request())


def usps(images: Path, links: Path) -> Dataset:
    """The graph numbers the training images first, then the test images."""
    h5py = extra("h5py", "h5ad", "converting usps")
    with parsing(images, "an HDF5 file of images"), h5py.File(images) as file:
        pixels, labels = (
            np.concatenate([file[part][key][()] for part in ("train", "test")])
            for key in ("data", "target")
        )
    return completed(Found(matrix=pixels, labels=labels), Files("usps", images, links), Request())
