"""What the commands pass to the readers, and what they print of the answer."""

import io
import shlex
import sys
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dcpfast.cli import job
from dcpfast.cli import predict as assign
from dcpfast.cli.run_folder.files import write_assignments
from dcpfast.cli.terminal import say
from dcpfast.estimators.loading import load_model
from dcpfast.io.dataset import Dataset, Request
from dcpfast.io.text.dialect import Dialect
from dcpfast.preprocessing.study import BATCHES_NOTE
from tests.commands import QUICK, cut, predict, summary, table, train
from tests.people import cells
from tests.stored.cases import FOLDER, A, X

SMALL = ["--method=kmeans", "--set=n_init=1", "--no-report", "--quiet", "--out=out"]
MODEL = FOLDER / "run-1"
HOSTILE = "a\x1b[2J\x9b\x07\r\nError: \u202e\u2066b"
SPELLED = r"a\x1b[2J\x9b\x07\r\nError: \u202e\u2066b"


@pytest.fixture(autouse=True)
def files(here):
    """The stand-in for the readers opens neither."""
    Path("set").touch()
    Path("-set").touch()


class Reader:
    """Stands for the readers: it keeps each request, and answers with `data`."""

    def __init__(self):
        self.data, self.requests = Dataset("set", X, A), []

    def __call__(self, _, request):
        self.requests.append(request)
        return self.data


@pytest.fixture
def reader(monkeypatch):
    reader = Reader()
    for module in (job, assign):
        monkeypatch.setattr(module, "read_named", reader)
    return reader


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("", Request()),
        (
            "--as LINKS --ends From -to --weight Cost --bipartite",
            Request(holds="links", ends=("From", "-to"), weight="Cost", bipartite=True),
        ),
        ("--weight None --no-bipartite", Request(weight="none", bipartite=False)),
        (
            "--sep Semicolon --decimal , --encoding Windows-1252 --no-header",
            Request(dialect=Dialect(";", ",", "cp1252", False)),
        ),
        (r"--sep '\t' --header", Request(dialect=Dialect("\t", header=True))),
        ("--sep TAB --edges 'a b.csv'", Request(edges="a b.csv", dialect=Dialect("\t"))),
        ("--sep space --id=--x", Request(id="--x", dialect=Dialect(r"\s+"))),
        ("--sep comma", Request(dialect=Dialect(","))),
        ("--sep none", Request(dialect=Dialect("\x1f"))),
        ("--sep X", Request(dialect=Dialect("X"))),
    ],
)
@pytest.mark.parametrize(
    ("command", "arguments"), [(train, ["set", "-k3", *SMALL]), (predict, [MODEL, "set"])]
)
def test_options_reach_the_readers_and_are_repeated(reader, command, arguments, options, expected):
    command(*arguments, *shlex.split(options), "--out=out")
    program, repeated = (words := shlex.split(summary()["command"]))[:3], words[3:]
    command(*repeated, "--out=again")
    assert program == ["python", "-m", f"dcpfast.{command.__name__}"]
    assert [replace(request, fitted=None) for request in reader.requests] == [expected] * 2
    assert summary("again")["command"] == summary()["command"]


def test_a_list_of_columns_ends_at_the_next_option(reader):
    train("-k3", *SMALL, "--ignore", "a", "b", "--ends", "c", "d", "--", "-set")
    train(*shlex.split(summary()["command"])[3:], "--out=again")
    assert reader.requests == [Request(ignore=("a", "b"), ends=("c", "d"))] * 2


def test_a_model_keeps_how_its_files_were_read(reader):
    reader.data = replace(reader.data, reading={"holds": "distances", "ends": ["a", "b"]})
    assert train("set", "-k3", "--knn=4", *SMALL).stderr == ""
    assert load_model("out")[1]["reading"] == reader.data.reading
    predict("out", "set")
    predict(MODEL, "set")
    assert [request.knn for request in reader.requests] == [4, 4, 10]
    assert [request.fitted.reading for request in reader.requests[1:]] == [reader.data.reading, {}]


def test_readings_are_printed_first_and_kept(reader):
    readings = {"nodes.csv": "36 nodes; separated by commas", "edges.csv": "84 links"}
    reader.data = replace(reader.data, readings=readings, notes={"id": "the ids"})
    files = "Files\n  nodes.csv: 36 nodes; separated by commas\n  edges.csv: 84 links\n"
    for result in (train("set", "-k3", *SMALL), predict(MODEL, "set", "--out=new")):
        assert result.stdout.startswith(f"{files}Columns\n  id: the ids\nset: 36 nodes")
    assert summary()["reading"] == summary("new")["reading"] == readings
    reader.data = replace(reader.data, attributes=X[:, :2], links=-A)
    assert train("set", *SMALL, "--overwrite", status=2).stdout == files
    assert predict(MODEL, "set", status=2).stdout.startswith(files)


@pytest.mark.parametrize(("sets_k", "k", "source"), [(True, 2, "labels"), (False, 3, "auto")])
def test_labels_that_the_user_did_not_name_only_score(reader, sets_k, k, source):
    reader.data = replace(reader.data, labels=np.arange(len(X)) % 2, labels_set_k=sets_k)
    assert "ACC" in train("set", *QUICK, "--set=max_clusters=5", "--no-report", "--out=out").stdout
    assert (summary()["n_clusters"], summary()["n_clusters_from"]) == (k, source)


def test_names_reach_the_terminal_spelled_out(reader):
    reader.data = replace(reader.data, name=HOSTILE, readings={HOSTILE: "x"}, notes={HOSTILE: "y"})
    for result in (
        train("set", "-k3", *SMALL, "--out", HOSTILE),
        predict(HOSTILE, "set", "--out", f"{HOSTILE}2"),
    ):
        assert result.stdout.count(SPELLED) == 4
        assert result.stdout.replace("\n", "").isprintable()


@pytest.mark.parametrize("way", ["error", "missing file", "warning", "usage"])
def test_so_do_warnings_and_errors(way, monkeypatch):
    def read(*_):
        if way == "warning":
            warnings.warn(HOSTILE, stacklevel=1)
        if way == "missing file":
            Path(HOSTILE).read_text()
        raise ValueError(HOSTILE if way == "error" else "other")

    monkeypatch.setattr(job, "read_named", read)
    shown = train("set", *["\u202e\x1b"] * (way == "usage"), status=2).stderr
    assert (r"\u202e\x1b" if way == "usage" else SPELLED) in shown
    assert shown.replace("\n", "").isprintable()


@pytest.mark.parametrize(
    ("encoding", "shown"),
    [
        ("ascii", r"Zo\xeb \u540d\u200c \udcff"),
        ("cp1252", r"Zoë \u540d\u200c \udcff"),
        ("utf-8", "Zoë 名\u200c \\udcff"),
    ],
)
def test_a_terminal_gets_what_it_can_encode(encoding, shown, monkeypatch):
    monkeypatch.setattr(sys, "stdout", stream := io.TextIOWrapper(io.BytesIO(), encoding))
    say("Zoë 名\u200c \udcff")
    assert stream.buffer.getvalue().decode(encoding) == f"{shown}\n"


@given(st.lists(st.text('ab ,;"\r\n\t\x1b\x85\u2028é', max_size=4), min_size=1, max_size=6))
def test_each_id_is_one_row_that_reads_back_equal(ids):
    Path("out").mkdir(exist_ok=True)
    with Path("out/assignments.csv").open("w", encoding="utf-8", newline="") as file:
        write_assignments(file, np.array(ids, object), np.arange(len(ids)), np.ones(len(ids)))
    frame = pd.read_csv("out/assignments.csv", dtype={"node": str}, keep_default_na=False)
    assert [row[0] for row in table()[1:]] == frame["node"].tolist() == ids
    assert frame["cluster"].tolist() == [*range(len(ids))]


def test_a_run_in_space_says_that_its_sections_are_kept_apart_and_corrected():
    (adata := cells()).obs["slide"] = [*"ab"] * 45
    adata.write_h5ad("cells.h5ad")
    printed = train("cells.h5ad", "--spatial", "-k3", "--out=out", *QUICK).stdout
    for text in (printed, report := Path("out/report.html").read_text("utf-8")):
        assert "in space, within 2 sections (slide)" in text
        assert BATCHES_NOTE in text
    assert report.count("<img") == 2

    assert "sections" not in train("cells.h5ad", "-k3", "--out=types", *QUICK).stdout
    assert Path("types/report.html").read_text("utf-8").count("<img") == 2


@pytest.mark.parametrize("x", ["counts", "none", "faulty"])
def test_the_markers_of_a_representation_are_genes_if_there_are_any(x):
    adata = cells()
    adata.obsm["X_own"] = adata.obsm.pop("spatial")
    adata.X = {"counts": adata.X, "none": None, "faulty": adata.X * np.nan}[x]
    adata.write_h5ad("cells.h5ad")
    train("cells.h5ad", "--use-rep=X_own", "-k3", "--out=out", *QUICK)
    cut("out", "-k2", "--out=two")
    for folder in ("out", "two"):
        markers = {row[1].rstrip("0123456789") for row in table(folder, "markers.csv")[1:]}
        assert markers == {"G" if x == "counts" else "X_own "}
        assert ("name no genes" in str(summary(folder)["warnings"])) == (x == "faulty")
