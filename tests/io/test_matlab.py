"""MATLAB's versions 5 and 7.3 give the same; and sparse shapes that no machine holds."""

import struct
from pathlib import Path

import h5py
import numpy as np
import pytest
import scipy.io
import scipy.sparse as sp

from dcpfast.core import memory
from dcpfast.io.formats.array_loaders import load_arrays
from dcpfast.io.read import read_dataset
from tests.commands import train
from tests.support import planted

pytestmark = pytest.mark.usefixtures("here")
X, A, CLASSES = planted(12)
NAMES = np.array([f"né {node}" for node in range(12)])
KINDS = np.array(["ant", "bumblebee", "cow"])[CLASSES]
LETTERS = np.array([*"abc"])[CLASSES]
EMPTY = np.empty((0, 0))


def cell(values):
    cells = np.empty((len(values), 1), object)
    for at, value in enumerate(values):
        cells[at, 0] = value
    return cells


def structs(**fields):
    return np.rec.fromarrays([*map(cell, fields.values())], names=[*fields]).view(np.ndarray)


def put(group, name, value):
    """Lay a value out as MATLAB does."""
    if sp.issparse(value):
        item, value = group.create_group(name), sp.csc_array(value)
        item["jc"], item.attrs["MATLAB_sparse"] = value.indptr.astype("u8"), value.shape[0]
        if value.nnz:
            item["data"], item["ir"] = value.data.astype(float), value.indices.astype("u8")
        return item
    if isinstance(value, dict) or np.asarray(value).dtype.names:
        item = group.create_group(name)
        for field in value if isinstance(value, dict) else value.dtype.names:
            put(item, field, value[field])
        return item
    value = np.asarray(value)
    kind = {"U": "char", "O": "cell", "b": "logical"}.get(value.dtype.kind, "double")
    if kind == "char":
        width = max(map(len, value.flat))
        value = np.array([[*map(ord, text.ljust(width))] for text in value.flat], "u2")
    elif kind == "cell":
        store = group.file.require_group("#refs#")
        cells = [put(store, str(len(store)), inner).ref for inner in value.flat]
        value = np.array(cells, h5py.ref_dtype).reshape(value.shape)
    elif value.dtype.kind == "c":
        value = np.rec.fromarrays([value.real, value.imag], names=["real", "imag"])
    else:
        value = np.atleast_2d(value).astype("u1" if kind == "logical" else float)
    item = group.create_dataset(name, data=value.T if value.size else np.uint64(value.shape))
    item.attrs["MATLAB_class"] = np.bytes_(kind)
    if not value.size:
        item.attrs["MATLAB_empty"] = 1
    return item


def save_5(**variables):
    padded = {  # as MATLAB pads a char matrix
        name: np.char.ljust(value, max(map(len, value)))
        for name, value in variables.items()
        if isinstance(value, np.ndarray) and value.dtype.kind == "U"
    }
    scipy.io.savemat("a.mat", variables | padded)
    return Path("a.mat")


def save_73(**variables):
    with h5py.File("a.mat", "w", userblock_size=512) as file:
        for name, value in variables.items():
            put(file, name, value)
    with Path("a.mat").open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM")
    return Path("a.mat")


@pytest.fixture(params=[save_5, save_73])
def save(request):
    return request.param


@pytest.mark.parametrize(
    "variables",
    [
        {"X": X, "A": A, "labels": cell(KINDS), "names": cell(NAMES)},
        {"X": X, "A": A.toarray() > 0, "labels": KINDS, "names": NAMES},
        {"X": sp.csc_array(X), "A": A > 0, "labels": LETTERS, "names": cell(NAMES).T},
        {"data": {"X": X, "graph": {"A": A, "names": cell(NAMES)}, "y": cell(CLASSES), "n": 12}},
        {"X": cell([X]), "A": cell([A]), "y": CLASSES, "ids": cell(NAMES), "title": "a graph"},
        {"nodes": structs(x=X, label=KINDS, id=NAMES), "A": A, "labels": EMPTY, "notes": ""},
    ],
    ids=["cells", "char matrices", "letters", "structs", "lone cells", "array of structs"],
)
@pytest.mark.filterwarnings("error::UserWarning")
def test_each_form_gives_the_graph(save, variables):
    data = read_dataset(save(**variables))
    np.testing.assert_array_equal(sp.coo_array(data.attributes).toarray(), X)
    np.testing.assert_array_equal(sp.coo_array(data.links).toarray(), A.toarray())
    np.testing.assert_array_equal(data.labels, CLASSES)
    np.testing.assert_array_equal(data.ids, NAMES)


@pytest.mark.parametrize(("labels", "gap"), [(KINDS, ""), (KINDS, EMPTY), (CLASSES, EMPTY)])
def test_an_empty_cell_is_a_node_without_a_class(save, labels, gap):
    data = read_dataset(save(X=X, labels=cell([gap, *labels[1:]])))
    np.testing.assert_array_equal(data.labels, [-1, *CLASSES[1:]])


def test_fields_of_one_name_and_cells_of_matrices_are_all_kept(save):
    views = cell([A, sp.csc_array((12, 12))])
    arrays = load_arrays(save(X=X, train={"X": X[:8]}, test={"X": X[8:]}, views=views))
    shapes = {name: array.shape[0] for name, array in arrays.items()}
    assert shapes == {"X": 12, "train.X": 8, "test.X": 4, "views{1}": 12, "views{2}": 12}
    assert (arrays["views{1}"].nnz, arrays["views{2}"].nnz) == (A.nnz, 0)


def test_a_complex_matrix_is_refused(save):
    with pytest.raises(ValueError, match="X must be a 2-D array of numbers, got complex"):
        read_dataset(save(X=X * 1j))


def element(kind, body):
    return struct.pack("<II", kind, len(body)) + body + bytes(-len(body) % 8)


def test_an_object_is_named_with_the_way_to_save_it(save):
    """MATLAB keeps a few numbers in place of a string or a categorical."""
    path = save(X=X)
    if save is save_73:
        with h5py.File(path, "a") as file:
            put(file, "labels", np.arange(6)).attrs["MATLAB_object_decode"] = 3
    else:
        flags, texts = element(6, struct.pack("<II", 17, 0)), (b"labels", b"MCOS", b"string")
        body = flags + b"".join(element(1, text) for text in texts) + element(14, b"")
        path.write_bytes(path.read_bytes() + element(14, body))
    with pytest.warns(UserWarning, match=r"a\.mat: skipped the objects labels\. .*cellstr"):
        assert [*load_arrays(path)] == ["X"]


def write_empty(name, side):
    if name == "a.mtx":
        Path(name).write_text(f"%%MatrixMarket matrix coordinate real general\n{side} {side} 0\n")
    elif name == "coo.npz":
        sp.save_npz(name, sp.coo_array((side, side)))
    elif name == "csc.npz":
        sp.save_npz(name, sp.csc_array((side, 3)))
    elif name == "parts.npz":
        np.savez(name, adj_data=[1], adj_indices=[0], adj_indptr=[0, 1], adj_shape=[side, side])
    else:
        save_73(A=sp.csc_array((side, 3)))


@pytest.mark.parametrize("name", ["a.mtx", "coo.npz", "csc.npz", "parts.npz", "a.mat"])
def test_a_shape_beyond_the_limit_is_refused_with_the_file_and_the_limit(name):
    write_empty(name, 3 * 10**9)
    message = train(name, status=2).stderr
    assert message.startswith(f"Error: {name}: ")
    assert "sides up to 2,147,483,647" in message


@pytest.mark.parametrize("name", ["a.mtx", "coo.npz", "csc.npz", "a.mat"])
def test_a_shape_beyond_memory_is_refused_with_the_file_and_the_room(name, monkeypatch):
    write_empty(name, 10**9)
    monkeypatch.setattr(memory, "available", lambda: 8 * 10**9)
    message = train(name, status=2).stderr
    assert message.startswith(f"Error: {name}: ")
    assert "1,000,000,000 by" in message
    assert "8.0 GB are available" in message


def test_columns_beyond_memory_are_refused_too(monkeypatch):
    sp.save_npz("a.npz", sp.csr_array((3, 2 * 10**9)))
    monkeypatch.setattr(memory, "available", lambda: 8 * 10**9)
    assert "a.npz: the matrix, of 3 by 2,000,000,000, needs" in train("a.npz", status=2).stderr
