"""Tables of nodes and links, as people save them."""

import gzip
import re
from itertools import pairwise
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcpfast.core.devices import HOST
from dcpfast.io.dataset import Request
from dcpfast.io.read import read_dataset
from dcpfast.preprocessing.columns.nested import unnested
from dcpfast.preprocessing.links import undirected
from dcpfast.preprocessing.prepared import prepare
from tests.commands import QUICK, clusters, summary, table, train
from tests.people import people

pytestmark = pytest.mark.usefixtures("here")
NODES, LINKS = people()


def read(nodes, links=None, **request):
    Path("people.csv").write_text(nodes, encoding="utf-8", newline="")
    if links is not None:
        Path("ties.csv").write_text(links, encoding="utf-8", newline="")
    return read_dataset(Path("people.csv"), Request(links and "ties.csv", **request))


def pairs(data):
    """Each link as the ids of its ends, with its weight."""
    links, ids = undirected(data.links, len(data.nodes)).tocoo(), data.nodes.tolist()
    return {(ids[i], ids[j]): w for i, j, w in zip(*links.coords, links.data, strict=True) if i < j}


def csv(frame, **options):
    return frame.to_csv(**{"index": False} | options)


def prepared(data):
    return prepare(data.attributes, data.links, "auto", HOST)


def assert_clean(data):
    clean = read(csv(NODES), csv(LINKS), labels="group")
    x, want = prepared(data), prepared(clean)
    np.testing.assert_array_equal(x.matrix, want.matrix)
    np.testing.assert_array_equal(data.labels, np.arange(90) % 3)
    assert data.ids.tolist() == NODES["id"].tolist()
    assert pairs(data) == pairs(clean)


def with_dates(form):
    return lambda t: (
        csv(t.assign(joined=pd.to_datetime(t["joined"]).dt.strftime(form)))
        if "joined" in t
        else csv(t)
    )


SAVED_AS = {
    "semicolons and decimal commas": lambda t: csv(t, sep=";", decimal=","),
    "quoted decimal commas": lambda t: csv(t, decimal=","),
    "thousands": lambda t: csv(t, float_format="{:,.2f}".format),
    "German thousands": lambda t: csv(
        t, sep=";", float_format=lambda x: f"{x:,.2f}".translate(str.maketrans(",.", ".,"))
    ),
    "tabs": lambda t: csv(t, sep="\t"),
    "bars": lambda t: csv(t, sep="|"),
    "spaces": lambda t: csv(t, sep=" "),
    "all quoted": lambda t: csv(t, quoting=1),
    "windows": lambda t: "\ufeff" + csv(t, lineterminator="\r\n"),
    "blank rows": lambda t: "\n" + csv(t).replace("\n", "\n\n,,\n", 3) + "\n\n",
    "a title": lambda t: "Members, second export\n\n" + csv(t),
    "a padded title": lambda t: "Members 2024" + "," * (t.shape[1] - 1) + "\n" + csv(t),
    "comments": lambda t: "# made in 2021, by hand\n" + csv(t),
    "everything": lambda t: (
        "\ufeffsep=;\r\nMembers\r\n\r\n"
        + csv(t.rename(columns=str.title), sep=";", decimal=",", lineterminator="\r\n")
    ),
    "upper case": lambda t: csv(t.rename(columns=str.upper)),
    "row numbers": lambda t: csv(t, index=True),
    "a separator at the end": lambda t: csv(t, lineterminator=",\n"),
    "day first": with_dates("%d/%m/%Y"),
    "month first": with_dates("%m/%d/%Y"),
    "dates with points": with_dates("%d.%m.%Y"),
    "months in words": with_dates("%b %d, %Y"),
    "a footer": lambda t: csv(t) + "\nSource: our own survey\n",
    "a graph database": lambda t: csv(
        t.rename(columns={"id": "personId:ID", "age": "age:int", "weight": "weight:float"}).rename(
            columns={"source": ":START_ID(Person)", "target": ":END_ID(Person)"}
        )
    ),
}


@pytest.mark.filterwarnings("ignore:.*skipped")
@pytest.mark.parametrize("form", SAVED_AS)
def test_the_way_of_saving_changes_nothing(form):
    assert_clean(read(SAVED_AS[form](NODES), SAVED_AS[form](LINKS), labels="group"))


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet", ".tsv.gz"])
def test_the_format_changes_nothing(suffix):
    for name, frame in [("nodes", NODES.astype({"joined": "datetime64[ns]"})), ("edges", LINKS)]:
        if suffix == ".xlsx":
            frame.to_excel(name + suffix, index=False, startrow=2, startcol=1)
        elif suffix == ".parquet":
            frame.set_index(frame.columns[0]).to_parquet(name + suffix)
        else:
            Path(name + suffix).write_bytes(gzip.compress(csv(frame, sep="\t").encode()))
    assert_clean(read_dataset(Path(), Request(labels="group")))


def test_one_workbook_holds_both():
    with pd.ExcelWriter("book.xlsx") as book:
        LINKS.to_excel(book, sheet_name="Edges", index=False)
        NODES.to_excel(book, sheet_name="People", index=False)
    assert_clean(read_dataset(Path("book.xlsx"), Request(labels="group")))


def test_one_export_of_neo4j_holds_both():
    links = LINKS.rename(columns={"source": "_start", "target": "_end"})
    nodes = NODES.rename(columns={"id": "_id"})
    assert_clean(read(csv(pd.concat([nodes, links])), labels="group"))


@given(
    ids=st.lists(
        st.sampled_from(["007", "7", "1.0", "1e3", "NA", "nan", "True", "-1", str(2**63 + 1)])
        | st.from_regex(r'[a-zé]([a-z ,;"#%]{0,4}[a-z])?', fullmatch=True)
        | st.integers(0, 2**62).map(str),
        min_size=3,
        max_size=8,
        unique=True,
    ),
    separator=st.sampled_from(",;\t"),
)
def test_ids_are_kept_exactly(tmp_path_factory, ids, separator):
    folder = tmp_path_factory.mktemp("ids")
    tables = {"nodes": {"id": ids, "x": range(len(ids))}, "edges": {"from": ids[1:], "to": ids[0]}}
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", sep=separator, index=False)
    data = read_dataset(folder)
    assert data.ids.tolist() == ids
    assert pairs(data) == {(ids[0], other): 1 for other in ids[1:]}


@pytest.mark.parametrize(
    ("nodes", "links", "want"),
    [
        ("id,x\n30,1\n10,2\n20,3\n", "source,target\n10,30\n", {("30", "10"): 1}),
        ("id,x\n30,1\n10,2\n20,3\n", "10.0 30.0\n", {("30", "10"): 1}),
        ("id,x\na,1\nb,2\n", "to,weight,from\na,2,b\nb,5,a\n", {("a", "b"): 5}),
        ("id,x\na,1\nb,2\n", "a,a\na,b\na,b\n", {("a", "b"): 2}),
        ("id,x\na,1\nb,2\nc,4\nd,3\n", "a,b\nc,d\n", {("a", "b"): 1, ("c", "d"): 1}),
        ("id,x\na,1\nb,2\n", "who,whom,year\na,b,2020\n", {("a", "b"): 1}),
        ("id,x\na,1\nb,2\n", "~id,~from,~to\n7,a,b\n", {("a", "b"): 1}),
        ("id,x,code\n1,5,k\n2,5,m\n", "u,v\nk,m\n", {("k", "m"): 1}),
        ("id,new_id\n1,0\n2,2\n3,1\n", "u,v\n0,1\n1,2\n", {("0", "1"): 1, ("2", "1"): 1}),
        (",paper\n0,2\n1,0\n2,1\n", "u,v\n2,0\n", {("2", "0"): 1}),
        ("id,x\nnode1,1\nnode2,2\n", "node1 node2\nnode2 node2\n", {("node1", "node2"): 1}),
        ("id,x\na,1\n#b,2\nc,4\n", "a c\n# x\n#b c\n", {("a", "c"): 1, ("#b", "c"): 1}),
        ("id,x\n1,1\n2,2\n", "% asym\n1 2 3 1700000000\n", {("1", "2"): 3}),
        ("x,y\n.5,1\n.2,1\n.1,2\n", "u,v\n1,3\n", {(1, 3): 1}),
        ("a,.5\nb,.7\n", "a b 3\n", {("a", "b"): 3}),
        ("id,x\na,1\nb,2\n", "a b {'weight': 4}\n", {("a", "b"): 4}),
        ("source,target\nb,a\nb,c\n", None, {("b", "a"): 1, ("b", "c"): 1}),
    ],
)
def test_links_find_their_nodes(nodes, links, want):
    assert pairs(read(nodes, links)) == want


@pytest.mark.parametrize("header", ["", "user_id,friend_id\n", "Person 1,Person 2\n"])
def test_a_bare_list_of_links_keeps_its_first_line(header):
    ids = "1234" if "id" in header else "abcd"
    want = dict.fromkeys(pairwise(ids), 1)
    assert pairs(read(header + "".join(f"{a},{b}\n" for a, b in want))) == want


def test_a_table_with_an_origin_and_a_destination_lists_nodes():
    data = read("flight_id,origin,dest,delay\n1,A,B,5\n2,B,C,6\n3,C,D,7\n4,D,E,9\n")
    assert (data.links, data.attributes.shape) == (None, (4, 3))


@pytest.mark.parametrize("name", ["customerid", "CUSTOMERID", "CustomerID", "customer id"])
def test_an_id_is_known_by_its_name_in_any_case(name):
    assert read(f"{name},x,y,z\n50,1,1,.5\n20,2,2,.5\n").ids.tolist() == ["50", "20"]


def test_codes_keep_their_zeros_and_column_numbers_are_no_node():
    assert read("id,zip\na,02134\nb,94110\n").attributes["zip"].tolist() == ["02134", "94110"]
    assert len(read(csv(pd.DataFrame(np.arange(30).reshape(10, 3) ** 2))).nodes) == 10


def test_parquet_keeps_an_index_and_spreads_vectors():
    frame = pd.DataFrame({"v": list(np.eye(3)), "tags": [["a", "b"], [], None]}, [2, 0, 1])
    frame.to_parquet("a.parquet")
    data = read_dataset(Path("a.parquet"))
    assert data.ids.tolist() == ["2", "0", "1"]
    assert unnested(data.attributes).to_numpy()[0].tolist() == [1, 0, 0, "a; b"]


def test_links_may_be_a_matrix_with_names():
    names = [*"abcde"]
    matrix = pd.DataFrame(2 * np.eye(5, k=1), names, names).iloc[::-1]
    data = read(csv(pd.DataFrame({"id": names, "x": 1})), matrix.to_csv())
    assert pairs(data) == dict.fromkeys(zip("abcd", "bcde", strict=True), 2)


def test_links_to_unknown_nodes_are_counted_and_most_must_be_known():
    nodes = "id,x\na,1\nb,2\nc,4\n"
    with pytest.warns(UserWarning, match="Dropped 1 of the 3 links in ties.csv.*'z'") as warned:
        assert [*pairs(read(nodes, "from,to\na,b\nb,c\nc,z\n"))] == [("a", "b"), ("b", "c")]
    assert len(warned) == 1
    with pytest.raises(ValueError, match=r"2 of the 3 links .* more than half"):
        read(nodes, "from,to\na,b\nb,y\nc,z\n")


RING = "from,to\n" + "".join(f"{row},{(row + 1) % 12}\n" for row in range(12))


@pytest.mark.parametrize("rows", [12, 150_000])
def test_links_that_may_count_the_rows_beside_ids_are_refused_until_the_ids_are_named(rows):
    nodes = csv(pd.DataFrame({"id": range(1, rows + 1), "x": 0.5}))
    ring = csv(pd.DataFrame({"from": np.roll(range(rows), 1), "to": np.roll(range(rows), 3)}))
    with pytest.raises(ValueError, match=r"all could be row numbers from 0.* pass --id id"):
        read(nodes, ring)
    with pytest.warns(UserWarning, match="Dropped 2 of the"):
        assert ("1", "3") in pairs(read(nodes, ring, id="id"))


def test_so_are_links_that_another_column_fits_better_than_the_one_named_id():
    order = np.random.default_rng(0).permutation(12)
    nodes = csv(pd.DataFrame({"id": range(1, 13), "x": 0.5, "member": order}))
    with pytest.raises(ValueError, match=r"all are in 'member'\. Pass --id id or --id member"):
        read(nodes, RING)
    assert {frozenset(map(int, pair)) for pair in pairs(read(nodes, RING, id="member"))} == {
        frozenset((node, (node + 1) % 12)) for node in range(12)
    }


def test_a_row_of_totals_is_no_node_but_a_node_may_be_called_so():
    with pytest.warns(UserWarning, match="holds totals"):
        assert read("id,x\na,1\nb,2\nTotal,3\n").ids.tolist() == ["a", "b"]
    assert read("id,x\na,1\nb,2\nTotal,7\n").ids.tolist() == ["a", "b", "Total"]


@pytest.mark.parametrize(
    ("nodes", "links", "asked", "message"),
    [
        ("id;x\na;1,234\nb;2\n", None, {}, "'1,234', the comma could mark decimals or thousands"),
        ("id,x\na,1/2/2020\nb,3/4/2020\n", None, {}, "the day could come before or after"),
        ("id,x,y\na,1,5,2,5\nb,2,5,3,5\n", None, {}, "line 2 has 5 cells, .* a decimal comma"),
        ("id,x\na,1\nb,2,3\nc,4\n", None, {}, "line 3 has 3 cells"),
        pytest.param("id,x\n" + "a,1\n" * 2000 + "b,2,3\n", None, {}, "line 2002 has 3", id="far"),
        ("id,x,y\na,1,2\nb,2,3\nc,4", None, {}, "cut off in its last row, on line 4"),
        ("id,x\na,1\nb,2\n", "u,v\n" + "a,b\n" * 11 + "a,", {}, "cut off in its last row"),
        ("id,x\na,1\nb,inf\n", None, {}, "infinity at row 1, column 'x'"),
        ("id,x\n", None, {}, "no rows"),
        ("id,x\na,1\na,2\nb,3\n", "u,v\na,b\n", {}, "the id 'a' stands for more than one node"),
        ("id,x\na,1\n,2\nb,3\n", "u,v\na,b\n", {}, "row 2 of the nodes has no id"),
        ("id,x\na,1\nb,2\n", "u,v,weight\na,b,-1\n", {}, "no link has a weight above 0"),
        ("id,x\na,1\nb,2\n", "\n", {}, "ties.csv is empty"),
        ("id,x\na,1\nb,2\n", None, {"id": "key"}, "--id: .* no column 'key'; it has id, x"),
        ("id,x\na,1\nb,2\n", None, {"labels": "y"}, "--labels .* no column 'y'"),
        ("id,x\na,1\nb,2\n", None, {"ignore": ("x,y",)}, "--ignore: .* no column 'y'"),
    ],
)
def test_a_fault_is_named(nodes, links, asked, message):
    with pytest.raises(ValueError, match=message):
        prepared(read(nodes, links, **asked))


def test_labels_never_become_attributes():
    NODES[["group", "id"]].iloc[::-1].to_csv("truth.csv", index=False)
    for labels in ["GROUP", "people.csv:group", "truth.csv:group", "truth.csv"]:
        assert_clean(read(csv(NODES), csv(LINKS), labels=labels))
    named = csv(NODES.rename(columns={"group": "Label"}))
    assert_clean(read(named, csv(LINKS)))
    assert "Label" not in read(named, labels="city").attributes


def test_labels_join_by_their_ids_and_not_by_a_row_number():
    nodes = csv(NODES.assign(id=np.arange(90)[::-1]))
    NODES.assign(sample=np.arange(90)[::-1])[["sample", "group"]].sample(
        frac=1, random_state=0, ignore_index=True
    ).to_csv("truth.csv")
    np.testing.assert_array_equal(read(nodes, labels="truth.csv:group").labels, np.arange(90) % 3)
    NODES.assign(sample=NODES["id"].str.upper())[["sample", "group"]].to_csv(
        "truth.csv", index=False
    )
    with pytest.raises(ValueError, match=r"90 of the 90 labels .* unknown nodes, such as 'P0-"):
        read(csv(NODES), labels="truth.csv")


def test_every_column_of_classes_is_left_out_and_may_be_ignored():
    nodes = csv(NODES[["id", "age"]].assign(label=NODES["group"], CLASS=NODES["city"]))
    assert read(nodes, labels="label").attributes.columns.tolist() == ["age"]
    assert read(nodes, ignore=("label", "class")).labels is None
    assert read("id:ID,x,:LABEL\n1,5,Person\n2,6,Person\n").labels is None
    np.savetxt("a.txt", np.c_[np.eye(4) / 2, [0, 0, 1, 1]], header="a b c d label")
    data = read_dataset(Path("a.txt"))
    assert (data.attributes.shape, data.labels.tolist()) == ((4, 4), [0, 0, 1, 1])


def test_gephis_label_is_a_name():
    data = read("Id,Label\n1,Ann\n2,Bo\n3,Cy\n", "Source,Target\n1,2\n")
    assert (data.labels, data.attributes.shape, [*data.titles]) == (
        None,
        (3, 0),
        ["Ann", "Bo", "Cy"],
    )


def test_the_command_says_what_it_did_and_how_to_repeat_it():
    NODES.assign(note="same").to_csv("my people.csv", index=False)
    LINKS.to_csv("ties.csv", index=False)
    options = ["--edges", "ties.csv", "--ignore", "joined", "Age", "--labels", "group", *QUICK]
    printed = train("my people.csv", *options, "--out", "out").stdout
    for line in [
        "id: the nodes' ids",
        "group: the labels",
        "age, joined: left out: as asked",
        "income: number, standardized",
        "city: category",
        "bio: text: tf-idf of 9 words",
        "note: left out: constant",
        "weight (links): the links' weights",
    ]:
        assert line in printed.replace("joined, age", "age, joined")
    assert [*clusters()] == NODES["id"].tolist()
    assert summary()["metrics"]["acc"] == 1
    assert "city = Oslo" in Path("out/report.html").read_text("utf-8")

    words = re.findall(r"'([^']*)'|(\S+)", summary()["command"])[3:]
    train(*map("".join, words), "--out", "again", "--no-report")
    assert table("again") == table()
    assert not Path("again/report.html").exists()


def test_a_bare_table_gets_a_graph_and_no_scores():
    pd.DataFrame(np.random.default_rng(0).random((30, 7))).to_csv("bare.csv", index=False)
    train("bare.csv", "--out", "out", *QUICK)
    assert (summary()["n_nodes"], summary()["n_attributes"]) == (30, 7)
    assert summary()["links_from"] == "neighbors"
    assert not summary()["metrics"].keys() & {"acc", "nmi", "ari"}


def test_ids_stay_text_in_the_files():
    ids = ["<script>alert(1)</script>", "=1+1", "@SUM(A1)", "+x", "-3", "-", "a=b"]
    pd.DataFrame({"id": ids, "x": range(7, 0, -1)}).to_csv("odd.csv", index=False)
    train("odd.csv", "-k", "2", "--out", "out", *QUICK)
    assert [*clusters()] == [ids[0], "'=1+1", "'@SUM(A1)", "'+x", "-3", "-", "a=b"]
    page = Path("out/report.html").read_text("utf-8")
    assert "&lt;script&gt;" in page
    assert ids[0] not in page
