"""--export: what each format holds, and which files it may replace."""

import datetime as dt
import shutil
from decimal import Decimal
from pathlib import Path

import networkx as nx
import numpy as np
import openpyxl
import pandas as pd
import pytest

from dcpfast import load
from dcpfast.cli.export import formats, workbook
from dcpfast.core import memory
from dcpfast.core.names import EXPORT_SUFFIXES
from dcpfast.estimators.base import Estimator
from dcpfast.report.drawing import color
from tests.commands import QUICK, clusters, cut, predict, summary, table, train
from tests.people import cells, people
from tests.stopping import Steps
from tests.support import planted

NODES, LINKS = people(2100)
TEXTS = ["=1+1", "@SUM(A1)", "007", "+49 171", "http://a.example/b", "<r>x</r>", 'a,"b"\nc', "é😀"]
NODES = NODES.drop(columns="bio").assign(
    note=np.resize(TEXTS, 2100),
    late=[*map(str, range(2099)), "007"],  # beyond the lines that show a column's kind
    card=[str(4000_0000_0000_0001 + i) for i in range(2100)],
    code=np.resize(["250.00", "250.0", "1.5"], 2100),
    well=np.resize(["2E10", "3E11"], 2100),
    exact="0.12345678901234567890123",
    change=np.resize(["-5%", "-1,200", "+.5"], 2100),
    cluster="mine",
    gap=np.where(np.arange(2100) % 2, 1.25, np.nan),
)
ASIDE = [
    "--ignore=note,late,card,code,well,exact,change,gap,joined,group",
    "-k3",
    "--out=out",
    "--quiet",
    *QUICK,
]
ADDED = ["dcpfast_cluster", "cluster_name", "confidence", "typicality"]
FEW = ["few.csv", "-k3", "--out=out", "--quiet", *QUICK]


@pytest.fixture(autouse=True)
def _in_a_folder(here):
    people()[0].to_csv("few.csv", index=False)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        NODES.to_csv("people.csv", index=False)
        LINKS.to_csv("ties.csv", index=False)
        exports = [f"--export=new/rows{suffix}" for suffix in EXPORT_SUFFIXES]
        train("people.csv", "--edges=ties.csv", "--compare=group", *ASIDE, *exports)
    return folder


def sheet(path, name="rows"):
    header, *rows = openpyxl.load_workbook(path)[name].values
    return pd.DataFrame(rows, columns=header)


def test_the_early_check_knows_every_format():
    assert (*formats.FORMATS,) == EXPORT_SUFFIXES


@pytest.mark.parametrize("suffix", [".xlsx", ".parquet"])
def test_the_rows_come_back_with_their_types_and_results(run, suffix):
    rows = {".xlsx": sheet, ".parquet": pd.read_parquet}[suffix](run / f"new/rows{suffix}")
    pd.testing.assert_frame_equal(rows[NODES.columns], NODES, check_dtype=False, check_exact=True)
    assert rows.columns[len(NODES.columns) :][:4].tolist() == ADDED
    model, named = load(run / "out"), pd.read_csv(run / "out/clusters.csv")["name"]
    assert rows["cluster_name"].tolist() == named[model.labels_].tolist()
    for k, labels in {"dcpfast_cluster": model.labels_, **model.levels_}.items():
        assert rows[k if k in rows else f"k{k}"].tolist() == labels.tolist()
    np.testing.assert_allclose(rows["confidence"], model.confidence_, atol=1e-6)
    scores = model.score_samples(NODES, adjacency=LINKS)
    np.testing.assert_allclose(rows["typicality"], scores, atol=1e-3)


def test_a_workbook_has_the_tables_and_no_formula_or_link(run):
    book = openpyxl.load_workbook(run / "new/rows.xlsx")
    assert book.sheetnames == ["rows", "clusters", "markers", "levels", "comparison"]
    used = [cell for own in book for row in own for cell in row]
    assert {(cell.data_type, cell.hyperlink) for cell in used} == {("s", None), ("n", None)}
    for name in ("markers", "comparison"):
        written = pd.read_csv(run / f"out/{name}.csv")
        pd.testing.assert_frame_equal(
            sheet(run / "new/rows.xlsx", name), written, check_dtype=False
        )


def test_a_csv_file_has_the_cells_as_written_with_formulas_disarmed(run):
    given, written = table(run, "people.csv"), table(run, "new/rows.csv")
    guarded = {text: f"'{text}" for text in TEXTS if text[0] in "=@+"}
    assert [row[: len(given[0])] for row in written] == [
        [guarded.get(cell, cell) for cell in row] for row in given
    ]


@pytest.mark.parametrize("suffix", [".gexf", ".graphml"])
def test_the_graph_has_its_links_fields_positions_and_colors(run, suffix):
    graph = getattr(nx, f"read_{suffix[1:]}")(run / f"new/rows{suffix}")
    model, nodes = load(run / "out"), pd.DataFrame([fields for _, fields in graph.nodes.items()])
    assert [*graph] == nodes["label"].tolist() == nodes["data_id"].tolist() == NODES["id"].tolist()
    assert abs(nx.to_scipy_sparse_array(graph) - model.adjacency_).max() < 1e-9
    kept = NODES.columns.drop("id")
    pd.testing.assert_frame_equal(nodes[kept], NODES[kept])
    assert nodes["dcpfast_cluster"].tolist() == model.labels_.tolist()
    if suffix == ".gexf":
        nodes = pd.DataFrame([viz["position"] | viz["color"] for viz in nodes["viz"]])
    inks = ["#" + bytes(rgb).hex() for rgb in nodes[[*"rgb"]].to_numpy().tolist()]
    assert inks == [*map(color, model.labels_)]
    places = nodes[["x", "y"]].to_numpy()
    gaps = np.linalg.norm(places[:200, None] - places[200:], axis=2)
    assert (model.labels_[200:][gaps.argmin(axis=1)] == model.labels_[:200]).mean() > 0.95


def test_a_file_as_a_spreadsheet_saves_it_gives_the_same_export():
    nodes = people()[0]
    nodes["income"] = [f"{v:,}".translate({44: ".", 46: ","}) for v in nodes["income"]]
    text = nodes.to_csv(sep=";", decimal=",", index=False).replace("\n", "\r\n;;;;;;\r\n", 3)
    Path("saved.csv").write_bytes(f"Members\r\n\r\n{text}".encode("utf-8-sig"))
    for name in ("few", "saved"):
        exports = [f"--export={name}.out{suffix}" for suffix in (".csv", ".xlsx")]
        train(f"{name}.csv", *FEW[1:], "--overwrite", *exports)
    assert Path("saved.out.csv").read_bytes() == Path("few.out.csv").read_bytes()
    pd.testing.assert_frame_equal(sheet("saved.out.xlsx"), sheet("few.out.xlsx"))


def test_the_cells_of_a_workbook_keep_their_types_and_their_rows():
    book, rng = openpyxl.Workbook(), np.random.default_rng(0)
    rows = [
        (
            f"{i:03}",
            round(i % 3 + rng.uniform(0.1, 0.9), 3),
            str(i % 7),
            dt.datetime(2024, 1, 1 + i % 28),
            i % 2 == 0,
            [None, "two\nlines", 5][i % 3],
        )
        for i in range(60)
    ]
    for row in [
        ["Our\nmembers"],
        [],
        ["id", "x", "zip", "day", "ok", "any"],
        *rows[:9],
        [],
        *rows[9:],
    ]:
        book.active.append(row)
    book.save("book.xlsx")
    train("book.xlsx", *FEW[1:], *(f"--export=rows{suffix}" for suffix in EXPORT_SUFFIXES))
    _, *written = openpyxl.load_workbook("rows.xlsx")["rows"].values
    assert [[(type(c), c) for c in row[:6]] for row in written] == [
        [(type(c), c) for c in row] for row in rows
    ]
    assert pd.read_parquet("rows.parquet")["zip"].tolist() == [row[2] for row in rows]


def test_what_a_format_cannot_hold_becomes_text():
    nodes = people()[0].assign(
        big=2**60 + np.arange(90),
        seen=pd.Timestamp("2024-05-01 12:00", tz="Europe/Oslo"),
        vector=[*np.ones((90, 1100), int)],
        price=Decimal("1.10"),
        wait=pd.Timedelta(hours=30),
        viz="bell\a",
        x=np.float32(0.1),
    )
    nodes.to_parquet("typed.parquet")
    exports = (f"--export=rows{suffix}" for suffix in EXPORT_SUFFIXES)
    train("typed.parquet", "--ignore=big,seen,vector,price,wait,viz,x", *FEW[1:], *exports)
    first, vector = sheet("rows.xlsx").iloc[0], str([1] * 1100)
    texts = [str(2**60), "2024-05-01 12:00:00+02:00", vector]
    assert first[["big", "seen", "vector", "x"]].tolist() == [*texts, 0.1]
    assert first[["price", "wait"]].tolist() == [1.1, dt.timedelta(hours=30)]
    assert pd.read_csv("rows.csv")["vector"][0] == vector
    pd.testing.assert_frame_equal(
        pd.read_parquet("rows.parquet")[nodes.columns], nodes, check_dtype=False
    )
    assert nx.read_gexf("rows.gexf").nodes[nodes["id"][0]]["data_viz"] == "bell\ufffd"
    assert nx.read_graphml("rows.graphml").nodes[nodes["id"][0]]["data_x"] == 0.1


def test_cells_and_a_matrix_get_their_ids():
    cells().write_h5ad("cells.h5ad")
    np.save("x.npy", planted()[0])
    train("cells.h5ad", *FEW[1:], "--export=cells.csv")
    assert table(".", "cells.csv")[1][:3] == ["c0-1", "B", clusters()["c0-1"]]
    train("x.npy", "-k3", "--out=x", "--export=x.xlsx", "--method=kmeans")
    assert sheet("x.xlsx").columns.tolist() == ["node", "cluster", *ADDED[1:]]


def test_cut_and_predict_export_too():
    train(*FEW)
    cut("out", "-k2", "--out=two", "--no-report", "--export=two.csv", "--compare=city")
    rows = pd.read_csv("two.csv", dtype=str)
    assert dict(zip(rows["id"], rows["cluster"], strict=True)) == clusters("two")
    assert "city" in table("two", "clusters.csv")[0]

    people(seed=1)[0][:5].to_csv("new.csv", index=False)
    predict("two", "new.csv", "--out=new", "--export=new.xlsx", "--export=new.gexf")
    names = pd.read_csv("two/clusters.csv")["name"]
    assert sheet("new.xlsx")["cluster_name"].tolist() == [
        names[int(c)] for c in clusters("new").values()
    ]
    assert [*nx.read_gexf("new.gexf")] == [*clusters("new")]

    Path("few.csv").unlink()
    assert "need it as it was" in cut("out", "-k2", "--export=a.csv", status=2).stderr


@pytest.mark.parametrize(
    ("export", "limit", "message"),
    [
        ("a.xlsx", ("MAX_ROWS", 89), "room for 89 rows, and few has 90. Export to .csv"),
        ("a.xlsx", ("MAX_COLUMNS", 16), "room for 6 columns, and few has 7"),
        ("a.xlsx", ("MAX_CHARACTERS", 20), "one in the column 'bio' has"),
        ("a.gexf", None, "Writing a.gexf needs about"),
        ("a.xls", None, "--export takes a file that ends in .xlsx"),
        ("few.csv", None, "few.csv is an input"),
        ("out/../out/clusters.csv", None, "one of the run's own files"),
        ("few.csv/a.csv", None, "cannot write to"),
    ],
)
def test_what_cannot_be_exported_is_refused_before_training(export, limit, message, monkeypatch):
    monkeypatch.setattr(Estimator, "fit_prepared", pytest.fail)
    monkeypatch.setattr(memory, "available", lambda: 10**6)
    if limit:
        monkeypatch.setattr(workbook, *limit)
    assert message in train(*FEW, f"--export={export}", "--overwrite", status=2).stderr
    assert [*map(str, Path().iterdir())] == ["few.csv"]


def test_a_file_is_replaced_only_when_asked_and_an_edited_one_is_kept():
    train(*FEW, "--export=out/rows.csv")
    assert "--export" not in summary()["command"]
    assert "pass --overwrite" in train(*FEW, "--out=b", "--export=out/rows.csv", status=2).stderr
    train(*FEW, "--export=out/rows.csv", "--overwrite", "-k2")
    assert [*Path("out").glob("rows*")] == [Path("out/rows.csv")]
    for number in (1, 2):
        Path("out/rows.csv").write_text(f"notes {number}")
        said = train(*FEW, "--export=out/rows.csv", "--overwrite").stderr
        assert f"kept as rows.old{number}.csv" in said
    assert [Path(f"out/rows.old{n}.csv").read_text() for n in (1, 2)] == ["notes 1", "notes 2"]


def test_a_failed_export_loses_neither_the_run_nor_the_earlier_file(monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(workbook, "_add_sheet", full)
    shutil.copy("few.csv", "a.xlsx")
    said = train(*FEW, "--export=a.xlsx", "--export=a.csv", "--overwrite", status=2).stderr
    assert "a.xlsx: No space left on device\nThe export failed, but the run is complete" in said
    assert (len(clusters()), len(table(".", "a.csv"))) == (90, 91)
    assert Path("a.xlsx").read_bytes() == Path("few.csv").read_bytes()
    assert {*map(str, Path().iterdir())} == {"few.csv", "a.xlsx", "a.csv", "out"}


def test_a_stopped_run_exports_when_it_is_resumed(monkeypatch):
    with monkeypatch.context() as patch:
        Steps(patch).signal_at(2)
        said = train(*FEW, "--export=my rows.csv", status=130).stderr
    assert "--export 'my rows.csv' --out out --resume" in said
    train(*FEW, "--export=my rows.csv", "--resume")
    assert len(table(".", "my rows.csv")) == 91
    assert "b.csv is not its export" in train(*FEW, "--export=b.csv", "--resume", status=2).stderr
    train(*FEW, "--export=my rows.csv", "--resume")
    train(*FEW, "--overwrite")
    assert "not its export" in train(*FEW, "--export=my rows.csv", "--resume", status=2).stderr


@pytest.mark.parametrize("name", ["rows.csv", "rows.xlsx", "rows.graphml"])
def test_an_export_that_is_clustered_again_gives_only_the_users_columns(name):
    train(*FEW, f"--export={name}")
    train(name, *FEW[1:], "--out=again")
    assert summary("again")["n_attributes"] == summary()["n_attributes"]


def test_an_export_beside_its_data_is_not_taken_for_another_data_set():
    for _ in range(2):
        train(".", *FEW[1:], "--export=rows.csv", "--export=rows.graphml", "--overwrite")
    assert cut("out", "-k2", "--out=two", "--export=two.xlsx").stderr == ""
    assert "few.csv: 90 nodes" in train(".", *FEW[1:], "--overwrite").stdout
