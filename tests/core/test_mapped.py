"""Arrays that stay on disk give what they give in memory."""

import errno
import os
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from dcpfast import DCPDEC, GraphClustering
from dcpfast.cli import train as job
from dcpfast.core import mapped
from dcpfast.core.storage import npy
from dcpfast.io.dataset import Request
from dcpfast.io.read import read_dataset
from dcpfast.preprocessing.attributes import as_attributes
from dcpfast.preprocessing.links import undirected, undirected_rows
from tests.commands import QUICK, summary, train
from tests.support import block_model, csr_parts, planted

WORDS, A, _ = planted(30)
X = np.random.default_rng(0).standard_normal((30, 5))
PAIRS = np.array(sp.triu(A).nonzero())
WEIGHTS = np.arange(PAIRS.shape[1]) % 3


@pytest.fixture(autouse=True)
def _small_blocks(monkeypatch, here):
    monkeypatch.setattr(npy, "_LEAST_BYTES", 1)
    monkeypatch.setattr(mapped, "_BLOCK", 40)


def as_fitted(path, is_mapped):
    data = read_dataset(Path(path), Request(mapped=is_mapped))
    x = data.attributes
    assert mapped.is_mapped(getattr(x, "indices", x)) == is_mapped
    links = undirected(data.links, 30)
    assert (undirected_rows(data.links, slice(7, 22)) != links[7:22]).nnz == 0
    return sp.csr_array(as_attributes(x)).toarray(), links.toarray()


@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
@pytest.mark.parametrize(
    "arrays",
    [
        {"x": X.astype(np.float32), "edge_index": PAIRS},
        {"x": np.asfortranarray(X), "edges": PAIRS.T.astype(np.int32), "edge_weight": WEIGHTS},
        {"x": X.astype(">f8"), "edge_index": PAIRS.astype(">i8")},
        {"x": X.T.astype(np.float16), "adj": A.toarray()},
        {"x": WORDS.astype(bool), "edges": PAIRS.T + 1},
        {"x": X, "edge_index": PAIRS.astype(np.uint8), "edge_weight": WEIGHTS / 2},
        {"x": X, "edge_index": np.hstack([PAIRS, PAIRS[::-1], [[4], [4]]])},
        csr_parts("attr", WORDS) | csr_parts("adj", sp.tril(A)),
        csr_parts("attr", WORDS.astype(np.int8)) | csr_parts("adj", A.astype(bool)),
    ],
)
def test_an_archive_reads_the_same(save, arrays):
    save("set.npz", **arrays)
    np.testing.assert_equal(as_fitted("set.npz", True), as_fitted("set.npz", False))


def test_repeated_entries_of_small_integers_add_up():
    parts = {"data": np.int8([100, 100]), "indices": [1, 1], "indptr": [0] + [2] * 30}
    np.savez("a", edges=PAIRS.T, x_shape=[30, 5], **{f"x_{key}": parts[key] for key in parts})
    assert as_fitted("a.npz", True)[0][0, 1] == 200


def test_a_file_that_is_large_for_the_memory_is_mapped_unasked(monkeypatch):
    np.save("x.npy", X)
    assert not mapped.is_mapped(read_dataset(Path("x.npy")).attributes)
    monkeypatch.setattr(npy.memory, "available", lambda: 3 * X.nbytes)
    assert mapped.is_mapped(read_dataset(Path("x.npy")).attributes)


@pytest.mark.parametrize("name", ["x.npy", "x.npz"])
def test_a_cut_file_is_refused_by_name(name, here):
    np.save("x.npy", X)
    np.savez("x.npz", x=X)
    (here / name).write_bytes((here / name).read_bytes()[:-300])
    with pytest.raises(ValueError, match=name):
        read_dataset(Path(name), Request(mapped=True))


def test_a_changed_byte_in_an_archive_is_noticed(here):
    np.savez("x.npz", x=np.ones((3000, 5)))
    contents = bytearray((here / "x.npz").read_bytes())
    contents[100_000] ^= 1
    (here / "x.npz").write_bytes(contents)
    with pytest.raises(ValueError, match=r"x\.npz"):
        read_dataset(Path("x.npz"), Request(mapped=True))


@pytest.mark.parametrize("kind", [GraphClustering, DCPDEC])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_fit_takes_a_memmap(kind, dtype, monkeypatch):
    monkeypatch.setattr(mapped, "_BLOCK", 1000)
    x, links, _ = block_model(200, signal=1)
    np.save("x.npy", x.astype(dtype))
    on_disk = np.load("x.npy", mmap_mode="r")
    assert mapped.is_mapped(as_attributes(on_disk))
    model = kind(4, batch_size=80, hidden=8, epochs=2, n_init=1, random_state=0)
    model.set_params(**{"pretrain_epochs": 1} if kind is DCPDEC else {})
    wanted = model.fit_transform(x, adjacency=links)
    np.testing.assert_array_equal(model.fit_transform(on_disk, adjacency=links), wanted)


def test_no_room_to_map_or_to_convert_is_not_called_damage(monkeypatch):
    def failing(number):
        return Mock(side_effect=OSError(number, os.strerror(number)))

    np.save("x.npy", X)
    on_disk = np.load("x.npy", mmap_mode="r")
    monkeypatch.setattr(np, "memmap", failing(errno.ENOMEM))
    with pytest.raises(MemoryError, match=r"x\.npy is too large for the address space"):
        read_dataset(Path("x.npy"), Request(mapped=True))
    monkeypatch.setattr(mapped, "TemporaryFile", failing(errno.ENOSPC))
    with pytest.raises(OSError, match="TMPDIR"):
        as_attributes(on_disk)


def test_attributes_that_do_not_fit_for_the_markers_cost_no_result(monkeypatch):
    def fit_and_fill_memory(*arguments):
        entries = fit(*arguments)
        monkeypatch.setattr(npy.memory, "available", lambda: 100_000)
        return entries

    fit = job._fit
    monkeypatch.setattr(job, "_fit", fit_and_fill_memory)
    np.savez("set.npz", **csr_parts("attr", np.tile(WORDS, 100)), edge_index=PAIRS)
    train("set.npz", "-k3", "--batch-size=20", "--out=out", *QUICK)
    assert "The attributes do not fit in memory, so there are no markers." in summary()["warnings"]
    assert Path("out/report.html").exists()


def test_changes_to_a_copy_on_write_mapping_survive_a_pass():
    np.save("x.npy", X.astype(np.float32))
    x = np.load("x.npy", mmap_mode="c")
    x[0, 0] = 77
    assert as_attributes(x)[0, 0] == x[0, 0] == 77


@given(st.lists(st.tuples(*[st.integers(0, 5)] * 3), max_size=60), st.integers(0, 6))
def test_each_ranks_rows_of_the_links_are_those_of_the_whole(entries, cut):
    rows, columns, weights = np.array(entries, int).reshape(-1, 3).T
    listed = sp.coo_array((weights, (rows, columns)), (6, 6))
    parts = [undirected_rows(listed, own).toarray() for own in (slice(0, cut), slice(cut, 6))]
    np.testing.assert_array_equal(np.vstack(parts), undirected(listed, 6).toarray())
