import numpy as np
import pytest
import scipy.sparse as sp

from dcpfast.io.dataset import Request
from dcpfast.io.read import read_dataset
from tests.support import csr_parts, planted

X, A, CLASSES = planted(n=12)
ARRAYS = csr_parts("attr", X) | csr_parts("adj", A) | {"labels": CLASSES}
NO_ATTRIBUTES, NO_LINKS = dict.fromkeys(csr_parts("attr", X)), dict.fromkeys(csr_parts("adj", A))


@pytest.fixture
def save(tmp_path):
    """Write the archive with some arrays replaced. None leaves one out."""

    def save(**changes):
        arrays = {key: array for key, array in (ARRAYS | changes).items() if array is not None}
        np.savez_compressed(tmp_path / "set.npz", **arrays)
        return tmp_path / "set.npz"

    return save


@pytest.mark.parametrize(
    "changes",
    [
        {},
        NO_ATTRIBUTES | {"attr_matrix": X},
        NO_ATTRIBUTES | {"Features": X.T},
        NO_ATTRIBUTES
        | {key.replace("_", "_matrix."): a for key, a in csr_parts("attr", X).items()},
        NO_LINKS | {"edge_index": np.array(A.nonzero())},
        NO_LINKS | {"edges": np.transpose(A.nonzero()) + 1, "edge_weight": A.data},
        {"labels": None, "y": np.eye(3)[CLASSES]},
        {"attr_data": ARRAYS["attr_data"].astype(np.float16)},
        {"labels": CLASSES[:, None] * 10.0},
        {"labels": np.array(["a", "b", "c"])[CLASSES]},
        {"notes": np.array([{}], dtype=object)},
    ],
)
def test_layouts(save, changes):
    data = read_dataset(save(**changes))
    np.testing.assert_array_equal(sp.coo_array(data.attributes).toarray(), X)
    np.testing.assert_array_equal(data.links.toarray(), A.toarray())
    np.testing.assert_array_equal(data.labels, CLASSES)


def test_links_and_labels_are_optional(save):
    data = read_dataset(save(labels=None, **NO_LINKS))
    assert (data.links, data.labels) == (None, None)


def test_links_under_another_name_are_pointed_out(save):
    with pytest.warns(UserWarning, match="If cites holds them, name it with --edges"):
        read_dataset(save(cites=A.toarray(), **NO_LINKS))


def test_ids_that_are_off_by_one_from_the_links_must_be_confirmed(save, tmp_path):
    path, links = save(node_names=np.arange(1, 13)), tmp_path / "links.txt"
    links.write_text("0 1\n1 2\n2 3\n")
    with pytest.raises(ValueError, match="could be row numbers from 0"):
        read_dataset(path, Request(str(links)))
    with pytest.warns(UserWarning, match="Dropped 1 "):
        assert read_dataset(path, Request(str(links), id="id")).links.row.tolist() == [0, 1]


def test_the_id_column_of_a_file_of_labels_may_count_the_rows(save, tmp_path):
    path, labels = save(node_names=[*"abcdefghijkl"]), tmp_path / "kinds.csv"
    labels.write_text("row,kind\n" + "".join(f"{11 - i},{'xy'[i < 2]}\n" for i in range(12)))
    with pytest.warns(UserWarning, match="taken as row numbers"):
        data = read_dataset(path, Request(labels=f"{labels}:kind", id="row"))
    assert data.labels.tolist() == [0] * 10 + [1] * 2


def test_a_list_of_links_uses_ids_that_are_numbers(save, tmp_path):
    path, links = save(node_names=[30, 10, 20, *range(40, 49)]), tmp_path / "links.txt"
    links.write_text("10 30\n")
    assert np.argwhere(read_dataset(path, Request(str(links))).links.toarray()).tolist() == [[1, 0]]
    links.write_text("10 0\n")
    with pytest.warns(UserWarning, match="taken as row numbers"):
        assert np.argwhere(read_dataset(path, Request(str(links))).links.toarray()).tolist() == [
            [10, 0]
        ]


def test_an_archives_own_pairs_name_its_ids(save):
    path = save(ids=np.arange(12)[::-1], edges=[[11, 9], [11, 9], [10, 8]], **NO_LINKS)
    assert np.argwhere(read_dataset(path).links.toarray()).tolist() == [[0, 2], [1, 3]]


def test_ids_may_be_bytes(save):
    assert read_dataset(save(node_names=[f"é{i}".encode() for i in range(12)])).ids[3] == "é3"


def test_edges_names_a_matrix_or_a_file(save, tmp_path):
    path = save(**csr_parts("coauthors", np.eye(12, k=1)))
    assert read_dataset(path, Request("coauthors")).links.nnz == 11
    (tmp_path / "links.txt").write_text("0 5\n")
    assert read_dataset(path, Request(str(tmp_path / "links.txt"))).links.nnz == 1
    with pytest.raises(ValueError, match="citations is neither a file nor a matrix"):
        read_dataset(path, Request("citations"))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (NO_ATTRIBUTES | {"tags": X, "words": X}, "no attributes.*it holds.* words"),
        ({"adj_indptr": None}, "adj_indptr is missing"),
        ({"adj_indices": ARRAYS["adj_indices"] + 12}, "index out of range"),
        ({"adj_indices": ARRAYS["adj_indices"] - 12}, "index out of range"),
        ({"adj_indices": ARRAYS["adj_indices"] + 0.5}, "whole numbers"),
        ({"adj_indptr": np.r_[0, 10**6, ARRAYS["adj_indptr"][2:]]}, "indptr must rise"),
        ({"attr_data": ARRAYS["attr_data"] * np.nan}, "NaN at row 0"),
        ({"labels": CLASSES[1:]}, "there are 12 nodes"),
        ({"labels": CLASSES.astype(object)}, "cannot read labels"),
    ],
)
def test_a_fault_is_named_with_its_file(save, changes, message):
    with pytest.raises(ValueError, match=rf"set\.npz: .*{message}"):
        read_dataset(save(**changes))


@pytest.mark.parametrize("kept", [0, 100, -30])
def test_a_cut_file_is_named(save, kept):
    path = save()
    path.write_bytes(path.read_bytes()[:kept])
    with pytest.raises(ValueError, match="is damaged"):
        read_dataset(path)
