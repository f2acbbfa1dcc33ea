"""The papers' text files, as people save them."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from dcpfast.io.dataset import Request
from dcpfast.io.read import read_dataset
from dcpfast.preprocessing.links import undirected
from tests.support import links_of, public_file

X = np.random.default_rng(0).integers(-9, 9, size=(12, 3)) / 4
EDGES = np.array([(i, (5 * i + 3) % 12) for i in (4, 0, 7, 11, 2, 9, 1, 5, 3, 10, 6)])
CLASSES = np.arange(12) % 3


def lines(rows, separator=" "):
    return "".join(separator.join(map(str, np.atleast_1d(row))) + "\n" for row in rows)


def numbered(rows, first=0):
    return [[first + i, *np.atleast_1d(row)] for i, row in enumerate(rows)]


CLEAN = {"": lines(X), "_graph": lines(EDGES), "_label": lines(CLASSES)}


@pytest.fixture
def read(tmp_path):
    """Read the clean data set, with the texts of some files replaced."""

    def read(texts):
        for part, text in (CLEAN | texts).items():
            (tmp_path / f"set{part}.txt").write_text(text, encoding="utf-8", newline="")
        return read_dataset(tmp_path / "set.txt")

    return read


def assert_clean(data):
    np.testing.assert_array_equal(data.attributes, X)
    np.testing.assert_array_equal(data.labels, CLASSES)
    assert (undirected(data.links, 12) != links_of(EDGES, 12)).nnz == 0


SAVED_AS = {
    "is": lambda text: text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "commas": lambda text: text.replace(" ", ","),
    "commas and spaces": lambda text: text.replace(" ", ", "),
    "bars": lambda text: text.replace(" ", "|"),
    "decimal commas": lambda text: text.replace(" ", ";").replace(".", ","),
    "aligned": lambda text: "  " + text.replace(" ", "    ").replace("\n", " \n  "),
    "quoted": lambda text: '"' + text.replace(" ", '","').replace("\n", '"\n"')[:-1],
    "empty first column": lambda text: "," + text.replace(" ", ",").replace("\n", "\n,"),
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "no last newline": lambda text: text.rstrip(),
    "empty rows": lambda text: "\n" + text.replace("\n", "\n\n,,\n", 2),
    "comments": lambda text: "# made in 2021\n% 12 nodes\n" + text,
    "remarks": lambda text: text.replace("\n", " # odd; see 2.1, below\n", 2),
    "a title": lambda text: "My own data, second try\n\nfirst second\n" + text,
}


@pytest.mark.parametrize("form", SAVED_AS)
def test_the_way_of_saving_changes_nothing(read, form):
    assert_clean(read({part: SAVED_AS[form](text) for part, text in CLEAN.items()}))


@pytest.mark.parametrize(
    "texts",
    [
        {"_graph": lines(EDGES.astype(float))},
        {"_graph": lines([*EDGES, *EDGES[:, ::-1], (3, 3)])},
        {"_graph": lines(numbered([[*edge, 1] for edge in EDGES]))},
        {"": "1 2 3\n" + lines(X)},
        {"": "0 1 2\n" + lines(X)},
        {"_label": "0\n" + lines(CLASSES)},
        {"_graph": "Weight,Source,Target\n" + lines([[1, *edge] for edge in EDGES], ",")},
        {"": ",a,b,c\n" + lines(numbered(X), ",")},
        {"_graph": ",source,target\n" + lines(numbered(EDGES), ",")},
        {"_label": "class node\n" + lines([row[::-1] for row in numbered(CLASSES)])},
        {"_label": lines(CLASSES + 1)},
        {"_label": lines([CLASSES])},
        {"_label": lines(numbered(CLASSES)[::-1])},
        {"_label": "topic\n" + lines(np.array(["art", "deep sea", "zoology"])[CLASSES])},
    ],
)
def test_other_lists_say_the_same(read, texts):
    assert_clean(read(texts))


def test_row_numbers_are_left_out(read):
    with pytest.warns(UserWarning, match="took the first column as row numbers"):
        assert_clean(read({"": lines(numbered(X, 1)), "_graph": lines(EDGES + 1)}))


def test_nodes_may_count_from_one(read):
    data = read({"_graph": lines(EDGES + 1), "_label": lines(numbered(CLASSES, 1))})
    assert_clean(data)
    assert data.ids.tolist() == list(range(1, 13))


@pytest.mark.filterwarnings("ignore:.*as row numbers")
@pytest.mark.parametrize("ids", [np.arange(1, 13), np.arange(12) * 5 % 12])
def test_links_and_labels_follow_the_numbers_of_the_rows(read, ids):
    tables = {"": X, "_label": CLASSES}
    texts = {part: lines(np.column_stack([ids, table])) for part, table in tables.items()}
    data = read(texts | {"_graph": lines(ids[EDGES])})
    assert_clean(data)
    assert data.ids.tolist() == ids.tolist()


def test_an_unclear_first_node_is_pointed_out(read):
    with pytest.warns(UserWarning, match="Neither node 0 nor node 12"):
        assert read({"_graph": "1 2\n"}).links.tocoo().row.tolist() == [1]


@pytest.mark.parametrize("weights", [np.ones(11), np.arange(11) + 0.5])
def test_a_path_keeps_its_weights(read, weights):
    links = read({"_graph": lines([[i, i + 1, w] for i, w in enumerate(weights)])}).links
    np.testing.assert_array_equal(links.toarray(), np.diag(weights, 1))


def test_nodes_may_lack_labels(read):
    assert read({"_label": "0 7\n2 -1\n3 4\n"}).labels.tolist() == [1, -1, -1, 0, *[-1] * 8]
    assert read({"_label": "b\nNA\na\n" * 4}).labels.tolist() == [1, -1, 0] * 4


@pytest.mark.parametrize(
    ("part", "text", "message"),
    [
        ("", "", "is empty"),
        ("", "1 2\n3 x\n5 6\n", "line 2: column 2 holds 'x'"),
        ("", "1 x\n3 4\n5 6\n", "line 1 .*Pass --header or --no-header"),
        ("", "1,2,3\n4,,6\n", "line 2: column 2 is empty"),
        ("", "1 2\n\n3\n5 6\n", "line 3: column 2 is empty"),
        ("", "1,2\n#DIV/0!,4\n", "line 2: column 1 holds '#DIV/0!'"),
        ("", "1 #N/A\n3 4\n", "line 1: column 2 holds '#N/A'"),
        pytest.param("", "1 2\n" * 70_000 + "1 ?\n" + "1 2\n" * 9, "line 70001:", id="far down"),
        ("", "1 2\n3 nan\n", "line 2: column 2 holds 'nan'"),
        ("", "1,200 3\n4 5\n", "decimals or thousands"),
        ("", "1\t\t2\n\t3\t4\n5\t6\t\n", "line 1: column 2 is empty"),
        ("", ",1,2\n3,4,\n", "line 1: column 1 is empty"),
        ("_graph", "0 12\n", "unknown nodes, such as '12'"),
        ("_graph", "0 -1\n", "unknown nodes, such as '-1'"),
        ("_graph", "0 1.5\n", "unknown nodes, such as '1.5'"),
        ("_graph", "0 1 -2\n", "no link has a weight above 0"),
        ("_graph", "0\n1\n", "a link on each line"),
        ("_graph", lines(numbered(EDGES)), "could number the lines"),
        ("_label", lines(CLASSES[1:]), "11 labels, but there are 12 nodes"),
        ("_label", lines(CLASSES + 0.5), "0.5 is not a whole number"),
        ("_label", "0 1\n0 2\n", "node 0 more than once"),
        ("_label", lines(np.eye(3)[CLASSES]), "hold 3 values"),
    ],
)
@pytest.mark.filterwarnings("ignore:.*fewer than")
def test_a_fault_is_named_with_its_file(read, part, text, message):
    with pytest.raises(ValueError, match=rf"set{part}\.txt.*{message}"):
        read({part: text})


@given(
    values=arrays(float, array_shapes(min_dims=2, max_dims=2), elements=st.floats(-1e300, 1e300)),
    separator=st.sampled_from([" ", "\t", ",", ";"]),
)
def test_numbers_come_back_exactly(tmp_path_factory, values, separator):
    path = tmp_path_factory.getbasetemp() / "numbers.txt"
    np.savetxt(path, values, delimiter=separator)
    read = read_dataset(path, Request(holds="nodes")).attributes
    np.testing.assert_array_equal(read, values)


def test_the_authors_lfr_files_match_their_archive():
    text = read_dataset(public_file("samples/sdcn_txt"))
    archive = read_dataset(public_file("data/lfr_mu60.npz"))
    np.testing.assert_array_equal(text.attributes, archive.attributes.toarray())
    np.testing.assert_array_equal(text.labels, archive.labels)
    assert (undirected(text.links, 1000) != undirected(archive.links, 1000)).nnz == 0
