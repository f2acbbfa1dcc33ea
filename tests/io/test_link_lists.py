"""What a file is taken for: nodes, links or distances, and which columns say what."""

import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from scipy.spatial.distance import cdist

from dcpfast.io.dataset import Request
from dcpfast.io.read import read_dataset
from dcpfast.preprocessing.links import undirected
from tests.support import planted

pytestmark = pytest.mark.usefixtures("here")
X, A, CLASSES = planted()
U, V = np.random.default_rng(0).permutation(np.transpose(sp.triu(A).nonzero())).T
NAMES, E = np.array([f"GEN{node}" for node in range(90)]), len(U)


def draw(*values, n=E, seed=0):
    return np.random.default_rng(seed).choice(values, n)


RATINGS, TIMES = draw(1, 2, 3, 4, 5), 1_700_000_000 + np.arange(E) * 977
USERS, ITEMS = np.add(np.nonzero(np.random.default_rng(0).random((60, 40)) < 0.25), 1)


def read(columns, name="t.csv", first_line="", sep=",", **request):
    """A list of columns is saved without a header."""
    has_header = isinstance(columns, dict)
    frame = pd.DataFrame(columns if has_header else dict(enumerate(columns)))
    Path(name).write_text(first_line + frame.to_csv(index=False, header=has_header, sep=sep))
    return read_dataset(Path(name), Request(**request))


def weights(data):
    """As a matrix in the order of the planted nodes."""
    order = np.argsort([int(node.removeprefix("GEN")) for node in data.nodes.astype(str)])
    return undirected(data.links, len(order)).toarray()[np.ix_(order, order)]


def matrix(values):
    upper = sp.coo_array((np.broadcast_to(values, E), (U, V)), (90, 90)).toarray()
    return upper + upper.T


@pytest.mark.parametrize(
    ("columns", "want"),
    [
        ({"user_id": np.tile(U, 3), "friend_id": np.tile(V, 3)}, 3),
        ({"source": np.r_[U, V], "target": np.r_[V, U]}, 1),
        ({"from": U, "to": V, "similarity": RATINGS / 5}, RATINGS / 5),
        ({"protein1": NAMES[U], "protein2": NAMES[V], "combined_score": RATINGS}, RATINGS),
        ({"from": U, "to": V, "p_value": RATINGS / 9, "distance": RATINGS, "year": 2020}, 1),
        ({"time": TIMES, "caller": NAMES[U], "callee": NAMES[V]}, 1),
        ({"a": NAMES[U], "interaction": draw("pp", "pd"), "b": NAMES[V]}, 1),
        ([U, V, RATINGS, TIMES], RATINGS),
        ([U, V, TIMES], 1),
        ([TIMES, U, V], 1),
        ([NAMES[U], draw("pp", "pd"), NAMES[V]], 1),
        ({"person1": U, "person2": V}, 1),
        ({"from_account": U, "to_account": V, "invoice_num": U * V, "amount": RATINGS}, RATINGS),
        ({"author_id": U, "post_author_id": V}, 1),
        ({"V1": U, "V2": V, "V3": RATINGS}, RATINGS),
        ({"src_ip": NAMES[U], "dst_ip": NAMES[V], "bytes": U, "port": V}, 1),
        ({"from": U, "to": V, "n": 500, "jaccard_index": RATINGS}, RATINGS),
        ([U, V, np.sort(draw(*range(90_000)))], 1),
    ],
)
@pytest.mark.parametrize("name", ["t.csv", "t.txt"])
def test_a_list_of_links_is_known_and_each_column_accounted_for(name, columns, want):
    data = read(columns, name, sep="," if name == "t.csv" else " ")
    np.testing.assert_allclose(weights(data), matrix(want))
    assert len(data.notes) == len(columns)


@pytest.mark.parametrize(
    "columns",
    [
        {"source": draw("web", "shop", "app"), "target": 100 + U, "sales": RATINGS / 3},
        {"source": draw("web", "shop"), "target": draw("men", "women", seed=1), "sales": U / 3},
        {"source": draw("web", "shop"), "target": U / 7},
        {"from": "2024-01-05", "to": draw("2024-02-01", "2024-03-01"), "price": U},
        {"start": U * 1000, "end": U * 1000 + V + 1},
        {"age": 20 + U, "visits": V},
        {"employee_id": np.arange(E), "manager_id": U, "salary": V * 99},
        {"order_id": np.arange(E), "user_id": U, "item_id": V},
        {"color": draw("red", "blue"), "trim": draw("red", "blue", seed=1)},
        [RATINGS, draw(1, 2, 3, 4, 5, seed=1), draw(1, 2, 3, 4, 5, seed=2)],
        [U / 3, V / 3],
        {"sample": range(E), **{f"Gene_{at}": draw(*range(40), seed=at) for at in (1, 2, 3)}},
        {"exam1": draw(*range(40, 99)), "exam2": draw(*range(40, 99), seed=1)},
        [draw(*range(40, 99)), draw(*range(40, 99), seed=1)],
        {"start": 1950 + U, "end": 1950 + V, "staff": RATINGS},
        {"i": np.arange(E) // 18, "j": np.arange(E) % 18, "red": U / 3, "green": V / 3},
        {"acid": draw(*range(10, 99)), "lipid": draw(*range(10, 99), seed=1)},
        {"source": [f"one {at}" for at in range(E)], "target": [f"eins {at}" for at in range(E)]},
    ],
)
def test_a_table_of_nodes_is_known(columns):
    data = read(columns)
    assert (len(data.nodes), data.links) == (E, None)


@pytest.mark.parametrize(
    "columns",
    [
        {"p": np.r_[U, V], "r": np.r_[V, U]},
        [draw(*range(50), seed=seed) for seed in range(3)],
        {"carrier": draw("x", "y"), "from": NAMES[U], "to": NAMES[V], "delay": U, "fare": V},
    ],
)
def test_a_table_that_could_be_either_stops_the_run(columns):
    with pytest.raises(ValueError, match="Pass --as links or --as nodes"):
        read(columns)
    assert read(columns, holds="nodes").links is None
    assert read(columns, holds="links").attributes.shape[1] == 0


def test_a_files_name_settles_only_what_its_columns_leave_open():
    assert read({"p": U, "r": V, "hours": RATINGS}, "my_links.csv").links.nnz == E
    pages = {"page": NAMES, "clicks": range(90), "rate": X[:, 0]}
    assert read(pages, "top_links.csv").attributes.shape == (90, 2)


@pytest.mark.parametrize("gap", [None, "NULL"])
def test_a_gap_among_numbered_ends_adds_no_node(gap):
    with pytest.warns(UserWarning, match="Dropped 1 "):
        data = read({"source": [*U, 5], "target": [*V, gap]})
    np.testing.assert_array_equal(weights(data), matrix(1))


@pytest.mark.parametrize(
    ("top", "line"),
    [
        ("", "GEN{} GEN{} {{'weight': np.float64({}.0)}}"),
        ("", "GEN{},GEN{},{{'weight': {}}}"),
        ("", "{}::{}::{}::978300760"),
        ("% sym positive\n", "{} {} {}\t1200000000"),
        ("#friends\n", "{},{},{}"),
        ("source,target,weight\n------,------,------\n", "{},{},{}"),
    ],
)
def test_lists_as_other_programs_write_them(top, line):
    Path("t.dat").write_text(
        top + "".join(f"{line}\n".format(*link) for link in zip(U, V, RATINGS, strict=True))
    )
    np.testing.assert_array_equal(weights(read_dataset(Path("t.dat"))), matrix(RATINGS))


def test_the_ends_and_the_weight_can_be_named():
    columns = {"x": V[::-1], "who": U, "whom": V, "count": 2, "minutes": RATINGS}
    for weight, want in [(None, 2), ("Minutes", RATINGS), ("none", 1)]:
        data = read(columns, ends=("who", "WHOM"), weight=weight)
        np.testing.assert_array_equal(weights(data), matrix(want))
    data = read({"source": np.tile(U, 2), "target": np.tile(V, 2)}, weight="none")
    np.testing.assert_array_equal(weights(data), matrix(1))
    with pytest.raises(ValueError, match=r"--ends: t\.csv has no column 'me'"):
        read(columns, ends=("who", "me"))
    assert read(columns, "my_edges.csv", holds="nodes").attributes.shape == (E, 5)


def test_sif_may_list_several_targets_or_none():
    Path("a.sif").write_text("a b\tpp\tc\td\ne\nc\tpd\td\n")
    data = read_dataset(Path("a.sif"))
    assert data.ids.tolist() == ["a b", "c", "d", "e"]
    assert undirected(data.links, 4).sum(axis=0).tolist() == [2, 2, 2, 0]


def test_gephis_table_of_two_kinds_of_node_lists_links():
    ends = {"Source": [f"u{u}" for u in USERS], "Target": [f"i{i}" for i in ITEMS]}
    fields = {
        "Type": "Undirected",
        "Id": range(len(USERS)),
        "Label": "",
        "timeset": "",
        "Weight": 1,
    }
    assert len(read(ends | fields).nodes) == 100


@pytest.mark.parametrize(
    ("columns", "options", "first"),
    [
        ({"user_id": USERS, "item_id": ITEMS}, {}, "user_id:1"),
        ({"userId": USERS, "movieId": ITEMS, "rating": 4.5, "timestamp": 10**9}, {}, "userId:1"),
        ({"doc": USERS, "term": ITEMS, "count": 2}, {}, "doc:1"),
        ({"plant_id": USERS, "bee_id": ITEMS}, {}, "plant_id:1"),
        ({"user_id": USERS, "item_id": ITEMS + 1000}, {}, "1"),
        ([USERS, ITEMS + 1000], {}, "1"),
        (
            [USERS, ITEMS],
            {"name": "out.a", "first_line": "% bip unweighted\n% 9 60 40\n"},
            "left:1",
        ),
        ([USERS, ITEMS], {"bipartite": True}, "left:1"),
    ],
)
def test_two_kinds_of_node_stay_apart(columns, options, first):
    data = read(columns, **options)
    assert (len(data.nodes), data.nodes[0], data.links.nnz) == (100, first, len(USERS))


def test_kinds_that_are_unclear_stop_the_run():
    with pytest.raises(ValueError, match="Pass --bipartite or --no-bipartite"):
        read([USERS, ITEMS])
    assert len(read([USERS, ITEMS], bipartite=False).nodes) == 60
    read({"user_id": USERS, "item_id": ITEMS}, "ratings.csv")
    with pytest.raises(ValueError, match="two kinds of node with the same ids"):
        read({"id": range(1, 61), "age": 5}, edges="ratings.csv")


def test_konects_folder_is_read_and_foes_are_not_linked():
    Path("tribes").mkdir()
    Path("tribes/README.tribes").write_text("A network.\n")
    Path("tribes/meta.tribes").write_text("name: Tribes\n")
    Path("tribes/out.tribes").write_text("% sym signed\n% 3 3 3\n1 2 1\n1 3 -1\n2 3 +1\n")
    with pytest.warns(UserWarning, match="left out 1 links of negative weight"):
        assert undirected(read_dataset(Path("tribes")).links, 3).nnz == 4


@pytest.mark.parametrize("header", ["source,target\n", "who,whom,weight\n", "id1 id2\n"])
def test_a_header_alone_lists_no_link(header):
    Path("e.csv").write_text(header)
    assert read({"id": range(90), "x": X[:, 0]}, edges="e.csv").links.nnz == 0


@pytest.mark.parametrize("names", [NAMES, np.arange(90)])
@pytest.mark.parametrize("other", ["net.txt", "net.csv"])
def test_a_list_is_read_without_its_copy_in_another_format(names, other):
    links = pd.DataFrame({"a": names[U], "kind": draw("pp", "pd"), "b": names[V]})
    links.to_csv("net.sif", sep="\t", header=False, index=False)
    links[1:].to_csv(other, sep="\t", header=False, index=False)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "To use the links")
        for name, n_links in [("net.sif", E), (other, E - 1)]:
            data = read_dataset(Path(name))
            assert (data.attributes.shape, data.links.nnz) == ((90, 0), n_links)
            assert data.files == (Path(name),)


POINTS = 6 * np.eye(3)[CLASSES] + np.random.default_rng(0).normal(size=(90, 3))
FAR = cdist(POINTS, POINTS)


def save_pairs(values, name):
    i, j = np.triu_indices(90, 1)
    pd.DataFrame({"source": i, "target": j, name: values[i, j]}).to_csv("m.csv", index=False)


SAVES = {
    "m.npy": lambda values: np.save("m.npy", values),
    "m.npz": lambda values: np.savez("m.npz", x=X, adj=values),
    "m.txt": lambda values: np.savetxt("m.txt", values),
    "m.tsv": lambda values: pd.DataFrame(values, NAMES, NAMES).to_csv("m.tsv", sep="\t"),
    "m.csv": lambda values: save_pairs(values, "value"),
}


@pytest.mark.parametrize("name", SAVES)
@pytest.mark.parametrize(
    ("values", "are_distances"),
    [
        (FAR, True),
        (FAR**2, True),
        (np.triu(FAR), True),
        (cdist(X + 0.01, X + 0.01, "cosine").round(6), True),
        (np.exp(-FAR), False),
        (np.exp(-FAR / 30) - np.eye(90), False),
        (FAR.max() - FAR - np.eye(90) * FAR.max(), False),
    ],
)
def test_near_nodes_get_the_strong_links(name, values, are_distances):
    SAVES[name](values)
    data = read_dataset(Path(name))
    links, is_inside = weights(data), CLASSES[:, None] == CLASSES
    assert ("distances" in data.readings[name]) == are_distances
    assert links[is_inside].mean() > 1.1 * links[~is_inside].mean()


@pytest.mark.parametrize("name", ["SUID", "root_index", "edge_id"])
def test_the_serial_numbers_of_nearly_all_pairs_are_no_weights(name):
    save_pairs(np.arange(8100).reshape(90, 90), name)
    assert {*read_dataset(Path("m.csv")).links.data} == {1}


@pytest.mark.parametrize("name", ["dist_score", "snp_count", "travel_time"])
def test_a_name_does_not_make_strengths_of_distances(name):
    save_pairs(FAR, name)
    assert "distances" in read_dataset(Path("m.csv")).readings["m.csv"]


@pytest.mark.parametrize(("row", "column"), [("{}", "V{}"), ("Node {}", "Node.{}")])
def test_a_matrix_as_r_writes_it(row, column):
    ids, names = ([form.format(at) for at in range(1, 91)] for form in (row, column))
    pd.DataFrame(matrix(1), ids, names).to_csv("m.csv")
    data = read_dataset(Path("m.csv"))
    assert data.ids.tolist() == ids
    np.testing.assert_array_equal(data.links.toarray(), matrix(1))


def test_a_matrix_that_could_be_either_stops_the_run():
    values = np.triu(np.random.default_rng(0).uniform(1, 2, (90, 90)), 1)
    np.save("m.npy", values + values.T)
    with pytest.raises(ValueError, match=r"pass --as distances; .* --as links"):
        read_dataset(Path("m.npy"))
    request = Request(holds="distances", knn=3)
    nearest = read_dataset(Path("m.npy"), request).links.toarray() > 0
    np.testing.assert_array_equal(
        nearest, (values + values.T + 9 * np.eye(90)).argsort().argsort() < 3
    )
    assert read_dataset(Path("m.npy"), replace(request, holds="links")).links.max() > 1
    assert read_dataset(Path("m.npy"), replace(request, holds="nodes")).links is None


@pytest.mark.parametrize("name", ["graph.npz", "x.npz", "x.npy"])
def test_a_named_file_is_not_joined_to_a_strangers(name):
    np.save(name, X) if name == "x.npy" else np.savez(name, x=X, edge_index=[U, V], y=CLASSES)
    pd.DataFrame({"id": range(90), "price": CLASSES / 3}).to_csv("nodes.csv", index=False)
    pd.DataFrame({"label": CLASSES[::-1] % 2}).to_csv("labels.csv", index=False)
    data = read_dataset(Path(name))
    np.testing.assert_array_equal(data.attributes, X)
    assert (data.files, [*data.readings]) == ((Path(name),) * len(data.files), [name])


@pytest.mark.parametrize("folder", ["t.parquet", "export"])
def test_a_folder_of_parquet_parts_is_one_table(folder):
    frame = pd.DataFrame({"id": NAMES, "x": X[:, 0], "year": 2020 + CLASSES})
    frame.to_parquet(folder, partition_cols=["year"])
    Path("links").mkdir()
    for at, rows in enumerate(np.array_split(np.arange(E), 2)):
        pd.DataFrame({"src": NAMES[U[rows]], "dst": NAMES[V[rows]]}).to_parquet(
            f"links/part-{at}.parquet"
        )
    Path("links/_SUCCESS").touch()
    data = read_dataset(Path(folder), Request("links"))
    np.testing.assert_array_equal(weights(data), matrix(1))
    assert [*data.attributes] == ["x", "year"]


def test_a_first_column_of_serial_numbers_holds_the_ids():
    data = read({"account_no": 5000 + 7 * np.arange(90)[::-1], "income": 999 * np.arange(90) ** 2})
    assert (data.id_column, [*data.attributes]) == ("account_no", ["income"])
