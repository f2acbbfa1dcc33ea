"""The levels that `train` writes, and the cut command."""

import json
import re
import shutil
from pathlib import Path

import anndata
import numpy as np
import pytest

from dcpfast import load
from dcpfast.cli import job
from dcpfast.cli.run_folder.lock import held_folder
from dcpfast.estimators.loading import load_model
from tests.commands import QUICK, clusters, cut, predict, summary, table, train
from tests.people import cells, people
from tests.stopping import Steps
from tests.stored.cases import FOLDER
from tests.studies import tissue

NODES, LINKS = people()
DATA = ["people.csv", "--edges=ties.csv", "--labels=group", "--ignore=joined"]
FILES = {"assignments.csv", "levels.csv", "embedding.npy", "model.safetensors", "run.json"}
EXPLAINED = {"report.html", "clusters.csv", "markers.csv"}
RELEASED = Path(__file__).with_name("released")  # data, and a run of it with format version 1


@pytest.fixture(autouse=True)
def _in_a_folder_with_tables(here):
    NODES.to_csv("people.csv", index=False)
    LINKS.to_csv("ties.csv", index=False)


def trained(*data):
    return train(*data or DATA, "-k3", "--out=run", "--quiet", *QUICK)


def files(folder="."):
    found = (path for path in Path(folder).rglob("*") if path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in found}


def levels(folder):
    (_, *names), *rows = table(folder, "levels.csv")
    return {name: [int(row[at]) for row in rows] for at, name in enumerate(names, 1)}


def labels(folder="out"):
    return [int(row[1]) for row in table(folder)[1:]]


def report(folder="out"):
    return Path(folder, "report.html").read_text("utf-8")


def refusal(*arguments):
    before = files()
    message = cut(*arguments, status=2).stderr
    assert re.fullmatch("Error: .*\n", message)
    assert files() == before
    return message


def test_train_writes_and_prints_its_levels():
    NODES.assign(id=["=1+1", "007", "a\rb", *NODES["id"][3:]]).to_csv(
        "odd.csv", index=False, quoting=1
    )
    printed = train("odd.csv", "--out=my run", *QUICK).stdout
    run, model = summary("my run"), load("my run")

    assert run["levels"] == sorted(model.levels_)
    assert [*levels("my run").items()] == [(f"k{k}", v.tolist()) for k, v in model.levels_.items()]
    assert levels("my run")[f"k{run['n_clusters']}"] == labels("my run")
    ids = [row[0] for row in table("my run", "levels.csv")]
    assert ids == [row[0] for row in table("my run")]
    assert ids[:3] == ["node", "'=1+1", "007"]
    assert "levels.csv" in run["files"]

    (line,) = re.findall("Levels: (.*)\\. .*: python -m dcpfast.cut 'my run' -k N\n", printed)
    assert [*map(int, re.findall(r"\d+", line))] == run["levels"]
    assert re.findall(r"(\d+) \(chosen\)", line) == [str(run["n_clusters"])]
    assert printed.lower().count("silhouette") == report("my run").lower().count("silhouette") == 1


def test_only_the_default_method_claims_levels_csv():
    trained()
    train(*DATA, "--method=kmeans", "--out=run", "--overwrite")
    assert ("levels.csv" in files("run"), summary("run")["levels"]) == (False, [])
    Path("run/levels.csv").write_text("mine")
    assert "levels.csv is not on" in train(*DATA, "--out=run", "--overwrite", status=2).stderr


def test_levels_beside_the_data_are_not_taken_for_data():
    Path("ties.csv").unlink()
    for _ in range(2):
        train(".", "--out=.", "--overwrite", "--no-report", *QUICK)
    assert [*summary(".")["reading"]] == ["people.csv"]


def test_a_cut_is_a_complete_run_with_no_training(monkeypatch):
    trained()
    before, steps = files("run"), Steps(monkeypatch)
    result = cut("run", "-k2", "--out=out")
    run, first = summary(), summary("run")

    assert (steps.taken, files("run"), result.stderr) == (0, before, "")
    assert {*files("out")} == FILES | EXPLAINED == {*run["files"], "run.json"}
    assert [*clusters()] == NODES["id"].tolist()
    assert labels() == levels("out")["k2"] == load("run").cut(2).labels_.tolist()
    assert files("out")["embedding.npy"] == before["embedding.npy"]
    kept = (load_model(folder)[1] | {"names": None} for folder in ("out", "run"))
    np.testing.assert_equal(*kept)
    assert (run["n_clusters"], run["n_clusters_from"], run["candidates"]) == (2, "cut", [])
    assert run["cut"] == {"run": "run", "k": 2, "within": None}
    assert run["command"] == "python -m dcpfast.cut run -k 2"
    assert run["training"]["command"] == first["command"]
    assert run["metrics"]["acc"] == pytest.approx(2 / 3, abs=0.05)
    assert "auto: 2 clusters (cut with no training)" in result.stdout
    for shown in [
        "2 clusters in",
        "<b><bdi>age</bdi></b>",
        "coast",
        first["command"],
        run["command"],
    ]:
        assert shown in report()
    predict("out", *DATA[:2], "--out=same")
    assert clusters("same") == clusters()


def test_each_level_is_what_a_cut_to_its_count_gives():
    train("digits", "--out=run", "--no-report", *QUICK)
    for name, level in levels("run").items():
        cut("run", "-k", name[1:], "--out", name, "--no-report")
        assert labels(name) == level


def test_a_cut_is_cut_again_within_one_cluster():
    trained()
    cut("run", "-k2")
    assert cut("runs/run-cut-1", "-k2", "--within=0", "--out=out").stderr == ""
    pairs = {*zip(labels("runs/run-cut-1"), labels(), strict=True)}
    assert sorted(old for old, _ in pairs) == [0, 0, 1]
    assert sorted(new for _, new in pairs) == [0, 1, 2]
    assert summary()["training"]["command"] == summary("run")["command"]
    assert summary()["command"].endswith("-k 2 --within 0")
    assert "acc" in summary()["metrics"]
    assert "runs/run-cut-2" in cut("run", "-k2").stdout


@pytest.mark.parametrize("moved", ["nothing", "the run", "everything"])
def test_the_data_is_read_as_it_was_from_any_directory(moved, here, monkeypatch):
    for folder in ("project", "elsewhere"):
        Path(folder).mkdir()
    monkeypatch.chdir("project")
    NODES.drop(columns="group").to_csv("a.txt", index=False, sep="|", encoding="cp850")
    NODES[["id", "group"]].to_csv("b.csv", index=False)
    LINKS.to_csv("c.csv", index=False)
    options = ["--sep=|", "--encoding=cp850", "--edges=c.csv", "--weight=none"]
    trained("a.txt", *options, "--labels=b.csv:group", "--ignore", "age", "bio")
    monkeypatch.chdir(here / "elsewhere")
    NODES[::-1].to_csv("a.txt", index=False, sep="|")
    run_dir = here / "project/run"
    if moved == "the run":
        run_dir = run_dir.rename("run")
    if moved == "everything":
        run_dir = run_dir.parent.rename(here / "renamed") / "run"

    assert cut(run_dir, "-k3", "--out=out").stderr == ""
    assert summary()["metrics"]["acc"] > 0.9
    assert "city = Köln" in report()
    assert Path.cwd() == here / "elsewhere"


def test_cells_get_a_copy_also_without_a_report():
    cells().write_h5ad("cells.h5ad")
    trained("cells.h5ad", "--spatial", "--knn=4")
    assert cut("run", "-k2", "--out=out", "--no-report").stderr == ""
    assert {*files("out")} == FILES | {"clustered.h5ad"}
    assert anndata.read_h5ad("out/clustered.h5ad").obs["dcpfast"].astype(int).tolist() == labels()

    cells(seed=1).write_h5ad("cells.h5ad")
    assert "no copy of the .h5ad" in cut("run", "-k2", "--out=out", "--overwrite").stderr
    assert {*files("out")} == FILES | EXPLAINED


def test_the_data_is_not_read_where_nothing_needs_it(monkeypatch):
    trained("ties.csv")
    assert cut("run", "-k2", "--out=first").stderr == ""
    monkeypatch.setattr(job, "read_named", pytest.fail)
    assert cut("run", "-k2", "--out=out", "--no-report").stderr == ""
    assert (table(), {*files("out")}) == (table("first"), FILES)


@pytest.mark.parametrize(
    ("name", "frame", "said"),
    [
        ("people.csv", None, "cannot be read again .people.csv"),
        ("ties.csv", None, "cannot be read again .ties.csv"),
        ("people.csv", NODES[::-1], "other nodes"),
        ("people.csv", NODES.drop(columns="city"), "other columns"),
        ("people.csv", NODES.assign(age=[80, *NODES["age"][1:]]), "other attributes"),
        ("people.csv", NODES.assign(group=NODES["group"].values[::-1]), "other labels"),
        ("ties.csv", LINKS.assign(weight=1), "other links"),
    ],
)
def test_without_its_data_a_cut_has_what_the_model_gives(name, frame, said):
    trained()
    cut("run", "-k2", "--out=whole")
    Path(name).rename("kept")
    if frame is not None:
        frame.to_csv(name, index=False)
    warned = cut("run", "-k2", "--out=out").stderr

    assert re.fullmatch(f"Warning: The run's data .*{said}.* no scores against labels.\n", warned)
    assert summary()["warnings"] == [warned.removeprefix("Warning: ").strip()]
    assert (table(), levels("out")) == (table("whole"), levels("whole"))
    assert {*files("out")} == {*files("whole")}
    assert "acc" not in summary()["metrics"]
    assert ("Typical members" in report(), 'class="markers"' in report()) == (True, False)

    Path("kept").replace(name)
    assert cut("out", "-k3", "--out=back", "--no-report").stderr == ""
    assert summary("back")["metrics"]["acc"] > 0.9


@pytest.mark.parametrize("name", ["rows.npy", "rows.csv"])
def test_rows_without_ids_are_never_taken_in_another_order(name):
    def save(rows):
        np.save("rows.npy", rows.to_numpy())
        rows.to_csv("rows.csv", index=False)

    save(rows := NODES[["age", "income"]])
    trained(name)
    assert cut("run", "-k2").stderr == ""
    save(rows.iloc[[1, 0, *range(2, len(rows))]])
    assert "other attributes" in cut("run", "-k2").stderr


def test_links_in_space_that_version_1_found_do_not_make_the_data_look_changed():
    cells = tissue(300, purity=1, bias=0)
    cells.obs = cells.obs[[]]
    cells.write_h5ad("cells.h5ad")
    trained("cells.h5ad", "--spatial")
    tissue(300, purity=1, bias=0).write_h5ad("cells.h5ad")  # whose sections it did not know
    assert "other links" in cut("run", "-k2", "--out=now").stderr
    record = {key: value for key, value in summary("run").items() if key != "checksums"}
    Path("run/run.json").write_text(json.dumps(record | {"format_version": 1}))
    assert cut("run", "-k2", "--out=then").stderr == ""


def test_a_run_of_version_1_is_cut_and_its_data_is_checked():
    shutil.copytree(RELEASED, "old")
    assert summary("old/run")["format_version"] == 1
    assert cut("old/run", "-k2", "--out=out").stderr == ""
    assert (summary()["format_version"], summary()["levels"]) == (2, [2])
    assert levels("out") == {"k2": labels()}  # no cut gives the former read-out's clusters again
    assert ("acc" in summary()["metrics"], "<b><bdi>age</bdi></b>" in report()) == (True, True)
    assert cut("out", "-k2", "--within=0", "--out=finer").stderr == ""
    predict("finer", "old/people.csv", "--edges=old/ties.csv", "--out=same")
    assert clusters("same") == clusters("finer")

    header, *rows = Path("old/people.csv").read_text("utf-8").splitlines(keepends=True)
    ids, values = zip(*(row.split(",", 1) for row in rows), strict=True)
    swapped = map(",".join, zip(ids, [values[1], values[0], *values[2:]], strict=True))
    Path("old/people.csv").write_text("".join([header, *swapped]), "utf-8")
    Path("people.csv").unlink()
    assert "other attributes" in cut("old/run", "-k2").stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run", "give the number of clusters with -k"),
        ("run -k auto", "-k must be a whole number, got 'auto'"),
        ("run -k 0", "-k must be a whole number from 1 to 90"),
        ("run -k 91 --out a/b", "-k must be a whole number from 1 to 90"),
        ("run -k 60 --within 0", "-k must be a whole number from 1 to"),
        ("run -k 2 --within 3", "--within must be a whole number from 0 to 2"),
        ("run -k 2 --within 1.5", "--within must be a whole number, got '1.5'"),
        ("missing -k 2", "missing does not exist"),
        ("run/model.safetensors -k 2", "is a file; give the folder"),
        (". -k 2", "no finished run"),
        ("other -k 2", "other is one of scgc"),
        ("new -k 2", "results of predict; cut the run of its model, run"),
        ("run -k 2 --out new", "pass --overwrite"),
        ("run -k 2 --out run --overwrite", "run is the run to cut"),
        ("run -k 2 --out link --overwrite", "link is the run to cut"),
        ("run -k 2 --out gone/../run --overwrite", "is the run to cut"),
    ],
)
def test_a_mistake_is_one_line_and_changes_nothing(arguments, message):
    trained(*DATA, "--no-report")
    predict("run", "people.csv", "--out=new")
    shutil.copytree(FOLDER / "run-1", "other")
    Path("link").symlink_to("run")
    assert re.search(message, refusal(*arguments.split()))
    assert not Path("runs").exists()


def test_a_folder_must_hold_its_own_model_and_a_known_version():
    trained()
    cut("run", "-k2", "--out=out", "--no-report")
    shutil.copy("out/model.safetensors", "run")
    assert "not the model that this run wrote" in refusal("run", "-k2")
    Path("out/run.json").write_text(json.dumps(summary() | {"format_version": 3}))
    assert "needs a newer dcpfast" in refusal("out", "-k2")


@pytest.mark.parametrize("flags", [[], ["--no-report"]])
def test_an_earlier_result_that_is_the_runs_data_stays(flags):
    train(*DATA, "--out=out", *QUICK)
    trained("out/embedding.npy")
    assert "embedding.npy is an input" in refusal("run", "-k2", "--out=out", "--overwrite", *flags)


def test_a_folder_in_use_is_refused():
    trained()
    with held_folder(Path("out")):
        assert "another run is using out" in cut("run", "-k2", "--out=out", status=2).stderr


def test_a_cut_is_no_finished_training():
    trained()
    cut("run", "-k3", "--out=out")
    before, again = files("out"), [*DATA, "-k3", "--out=out", "--resume", *QUICK]
    assert "pass --overwrite" in train(*again, status=2).stderr
    assert files("out") == before
    train(*again, "--overwrite")
    assert "cut" not in summary()


def test_a_cuts_report_keeps_the_warnings_of_the_training():
    assert "--knn has no effect" in trained(*DATA, "--knn=4", "--set=use=links").stderr
    cut("run", "-k2", "--out=out")
    assert (summary()["warnings"], "In training: --knn has no effect" in report()) == ([], True)
