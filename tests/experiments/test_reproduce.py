import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.image import imread

from dcpfast import reproduce as command
from dcpfast.core import memory
from dcpfast.core.metrics import accuracy, label_scores
from dcpfast.estimators.catalog import METHODS
from dcpfast.experiments import plan, runs, tables
from dcpfast.experiments.runs import Lfr, Run
from tests.commands import reproduce
from tests.small_baselines import small
from tests.stopping import Steps
from tests.stored.cases import FOLDER
from tests.support import block_model, csr_parts

X, A, CLASSES = block_model(80, signal=0.4, mixing=0.5)
TINY = ["--set=epochs=2", "--set=pretrain_epochs=1", "--set=hidden=8", "--set=n_init=1"]
ONE = ["--datasets", "usps", "--studies", "times", "--methods", "scgc", "--out=out", *TINY]
pytestmark = pytest.mark.filterwarnings("ignore:Found .* clusters|The clusters have collapsed")


@pytest.fixture(autouse=True)
def _a_small_graph_stands_for_usps(here, monkeypatch):
    (here / "data").mkdir()
    np.savez("data/usps.npz", attr_matrix=X, labels=CLASSES, **csr_parts("adj", A))
    monkeypatch.setenv("DCPFAST_DATA", str(here / "data"))
    runs.data_of.cache_clear()
    yield
    runs.data_of.cache_clear()


def acc(study):
    return pd.read_csv(f"out/{study}.csv").query("metric == 'acc'")


def test_a_quick_run_has_every_method_table_and_figure():
    reproduce("--quick", "--datasets", "USPS", "lfr", *TINY, "--out=out")
    page = Path("out/results.md").read_text(encoding="utf-8")
    figures = ["real", "ablation", "lfr", "layers", "curves-usps", "maps-usps"]
    figures += ["sweeps-dcp-dec", "sweeps-scgc", "sweeps-scgc-star"]
    for name in figures:
        assert imread(f"out/{name}.png").std() > 0.05
        assert f"({name}.png)" in page
    assert "say nothing about the methods" in page
    assert "| ACC | Published | NMI |" in page
    assert "| ACC, best epoch by labels |" in page

    real = acc("real").set_index("method")
    read_outs = {"dcp-dec:qa", "dcp-dec:kmeans-zg", "dcp-dec:kmeans-za"}
    assert {*real.index} == {*METHODS, *read_outs}
    assert real.loc[["ae", "dcp-dec", "dcp-dec:qa"], "published"].tolist() == [
        0.6888,
        0.8881,
        0.8828,
    ]
    assert real.loc[["scgc", "auto"], "published"].isna().all()
    trained = real.drop(["auto", "kmeans"])
    assert (trained["best_epoch_by_labels"] >= trained["last_epoch"]).all()

    by_default = real.dropna(subset="defaults")
    assert {*by_default.index} == {"dcp-dec", "scgc", "scgc-star", *read_outs}
    assert "| ACC | Published | ACC, defaults | ACC, their start |" in page

    lfr = acc("lfr").set_index(["noise", "mu", "method"])["published"]
    assert (len(lfr.dropna()), lfr[0.2, 0.8, "dcp-dec"], lfr[0.4, 0.6, "dfcn:q"]) == (
        48,
        0.8523,
        0.7242,
    )
    assert acc("layers")["published"].agg(["count", "min"]).tolist() == [10, 0.6339]
    ablation = acc("ablation")[["gamma", "published"]]
    np.testing.assert_array_equal(ablation, [[0.8, 0.8881], [0, np.nan]])
    assert acc("sweeps").groupby("method")["setting"].nunique().tolist() == [4, 4, 4]
    assert (
        pd.read_csv("out/times.csv", index_col="method").loc["sdcn", "published_seconds"] == 50.98
    )
    assert pd.read_csv("out/curves.csv")["method"].nunique() == len(METHODS) - 1

    costs = pd.read_csv("out/costs.csv", index_col="method")
    assert costs.loc["scgc-star", "parameters"] == (32 + 1) * 8 + (8 + 1) * 10 + 4 * 10
    assert costs["parameters"].sort_values().index.tolist() == ["scgc-star", "scgc", "sdcn", "agcn"]
    seconds = costs["inference_seconds"]
    np.testing.assert_allclose(costs["inference_saved_on_agcn"], 1 - seconds / seconds["agcn"])


@pytest.mark.parametrize("name", ["dcp-dec", "ae", "sdcn", "vgae", "dfcn"])
def test_the_best_epoch_is_what_a_run_of_that_length_gives_and_watching_changes_nothing(name):
    changes = small(name, epochs=5, learning_rate=0.02, n_init=20, batch_size=40).get_params()
    shutil.copy("data/usps.npz", "data/wiki.npz")
    run = Run("wiki", name, 0, changes)
    result = runs.perform(run, Path("result"))

    def clusters(**settings):
        return run.estimator().set_params(n_clusters=4, **settings).fit_predict(X, adjacency=A)

    by_length = [accuracy(CLASSES, clusters(epochs=epochs)) for epochs in range(6)]
    best = next(iter(result["best"].values()))
    assert len({*by_length}) > 1
    assert best["acc"] == by_length[best["epoch"]] == max(by_length)
    assert result["last"] == label_scores(CLASSES, clusters())
    if name == "dcp-dec":
        scores = label_scores(CLASSES, clusters(readout="qa"))  # under other cluster numbers
        assert result["read_outs"]["qa"] == pytest.approx(scores, abs=1e-12)


def test_the_defaults_stand_beside_the_papers_procedure_with_their_start():
    reproduce(*ONE, "--studies=real", "--seeds=1")
    (row,) = acc("real").itertuples()
    settings = {"n_clusters": 4, "n_init": 1, "random_state": 0}
    tiny = settings | {"epochs": 2, "pretrain_epochs": 1, "hidden": 8}
    expected = (
        METHODS["scgc"].from_preset("usps", **tiny).fit_predict(X),
        METHODS["scgc"](**tiny).fit_predict(X, adjacency=A),
        METHODS["auto"](**settings).fit_predict(X, adjacency=A),
    )
    assert [row.last_epoch, row.defaults, row.start] == [accuracy(CLASSES, c) for c in expected]
    assert Run("cora", "scgc", 0).settings == Run("acm", "scgc", 0).settings


def test_only_a_preset_with_knn_makes_its_own_links():
    pairs = [("usps", "scgc"), ("hhar", "dcp-dec"), ("usps", "auto"), ("acm", "scgc")]
    assert [Run(*pair, 0).makes_links for pair in pairs] == [True, True, False, False]


def test_labels_change_scores_alone():
    run = Run("usps", "dec", 0, small("dec").get_params())
    first = runs.perform(run, Path("first"))
    np.savez("data/usps.npz", attr_matrix=X, labels=np.sort(CLASSES), **csr_parts("adj", A))
    runs.data_of.cache_clear()
    second = runs.perform(run, Path("second"))
    assert first["last"] != second["last"]
    np.testing.assert_array_equal(first["sample"]["clusters"], second["sample"]["clusters"])


def test_a_stopped_command_goes_on_after_its_finished_runs(monkeypatch):
    steps = Steps(monkeypatch)
    steps.signal_at(4)  # a run takes three
    assert "same command goes on" in reproduce(*ONE, "--seeds=2", status=130).output
    assert reproduce(*ONE, "--seeds=2").stderr.startswith("1/1  scgc on usps, seed 1")
    shutil.rmtree("data")  # finished runs need none
    runs.data_of.cache_clear()
    assert reproduce(*ONE, "--seeds", "1", "0").stderr == ""
    assert steps.taken == 4 + 3
    assert pd.read_csv("out/times.csv")["seeds"].tolist() == [2]


def test_other_settings_are_other_runs_and_equal_ones_are_shared():
    names = [Run("acm", "scgc", 0, {"alpha": alpha}).file_name for alpha in (1, 1.0, 0.5)]
    assert names[0] == names[1] != names[2] == Run("acm", "scgc", 0).file_name
    presets = [
        Run(data, "dcp-dec", 0).preset for data in ("acm", "wiki", Lfr(0.6, 0.1), Lfr(0.6, 0.2))
    ]
    assert presets == ["acm", None, "lfr-10", "lfr"]


def test_a_run_is_done_again_when_its_data_has_changed():
    reproduce(*ONE, "--seeds=1")
    assert reproduce(*ONE, "--seeds=1").stderr == ""
    for changed in (X + 1, X * 1e30):
        np.savez("data/usps.npz", attr_matrix=changed, labels=CLASSES, **csr_parts("adj", A))
        runs.data_of.cache_clear()
        status = 0 if changed.max() < 100 else 2  # the old result must not fill in for a failure
        assert "1/1  scgc on usps" in reproduce(*ONE, "--seeds=1", status=status).output


def test_a_damaged_result_is_named():
    reproduce(*ONE, "--seeds=1")
    (path,) = Path("out/results").iterdir()
    path.write_bytes(path.read_bytes()[:-9])
    message = reproduce(*ONE, "--seeds=1", status=2).output
    assert str(path) in message
    assert "delete it" in message


def test_a_result_of_format_1_gives_its_row():
    result = runs.read_result(FOLDER / "result-1.safetensors")
    assert result.keys() == runs.Result.__annotations__.keys()
    rows = [tables.ResultRow({"dataset": result["dataset"], "method": "dcp-dec"}, [result])]
    assert tables.markdown(tables.TABLES["real"](rows)) == (FOLDER / "result-1.md").read_text()


def test_a_row_has_the_mean_and_the_spread_of_its_seeds():
    def result(last, best):
        last, best = (dict.fromkeys(tables.METRICS, score) for score in (last, best))
        return {"last": last, "best": {"q": best}, "read_outs": {}}

    rows = [
        tables.ResultRow({"dataset": "acm", "method": "dec"}, [result(0.5, 0.9), result(0.7, 0.7)])
    ]
    line = tables.markdown(tables.TABLES["real"](rows)).splitlines()[2]
    assert line.startswith("| acm | dec | 2 | 0.600 ± 0.141 | 0.839 | 0.600 ± 0.141 | 0.502 |")
    assert line.endswith("| 0.800 |")


def test_a_run_that_diverges_is_left_out_and_named():
    reproduce(*ONE, "--methods=kmeans", "--seeds=1", "--set=learning_rate=1e30")
    assert pd.read_csv("out/times.csv")["method"].tolist() == ["kmeans"]
    assert "Left out: scgc on usps, seed 0" in Path("out/results.md").read_text(encoding="utf-8")


def test_a_run_that_does_not_fit_is_left_out_and_no_results_leave_the_page_alone(monkeypatch):
    def require(free, n_bytes, what, remedy):
        if what.startswith("A fit"):
            raise MemoryError("too large")

    reproduce(*ONE, "--seeds=1")
    page = Path("out/results.md").read_bytes()
    monkeypatch.setattr(memory, "require_of", require)
    assert "no run gave a result" in reproduce(*ONE, "--seeds=1,", status=2).output
    assert Path("out/results.md").read_bytes() == page
    reproduce(*ONE, "--seeds=2")
    assert "Left out: scgc on usps, seed 1" in Path("out/results.md").read_text(encoding="utf-8")


def test_finished_runs_stay_in_the_tables_when_their_data_is_gone(monkeypatch):
    monkeypatch.setattr(plan, "DATASETS", ("usps",))
    reproduce(*ONE, "--seeds=1")
    shutil.rmtree("data")
    runs.data_of.cache_clear()
    assert "Leaving out usps" in reproduce(*ONE[2:], "--seeds=2").stderr
    assert pd.read_csv("out/times.csv")["seeds"].tolist() == [1]


def test_missing_data_is_left_out_unless_it_was_asked_for(monkeypatch):
    monkeypatch.setattr(plan, "DATASETS", ("hhar", "usps"))
    assert "hhar.txt" in reproduce(*ONE, "--datasets=hhar", status=2).output
    assert not Path("out").exists()
    assert "Leaving out hhar" in reproduce(*ONE[2:], "--seeds=1").stderr
    assert "not available: hhar" in Path("out/results.md").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--methods=gcn"], "--methods takes some of auto, dcp-dec"),
        (["--datasets=corra"], "got 'corra'"),
        (["--studies=table"], "--studies takes some of real"),
        (["--seeds=-1"], "whole numbers"),
        (["--seeds=99999"], "add a comma"),
        (["--set=epochs=-1"], "epochs must be"),
        (["--methods=gae", "--set=tau=1"], "none of gae has a setting 'tau'"),
        (["--set=n_clusters=3"], "the data's classes"),
        (["--set=readout=qa"], "every read-out"),
        (["--methods=gae", "--studies=lfr"], "has a run"),
        (["--device=cuda"], "not available"),
        (["--datasets=usps", "--out=data/usps.npz"], "data/usps.npz"),
    ],
)
def test_bad_options_are_refused_before_any_run(arguments, message):
    assert message in reproduce(*arguments, status=2).output
    assert not Path("runs").exists()


@pytest.mark.parametrize(
    ("words", "seeds"),
    [(["3"], [0, 1, 2]), (["0"], [0]), (["3,"], [3]), (["4", "2,4"], [4, 2]), (["1 2"], [1, 2])],
)
def test_a_lone_number_is_a_count_of_seeds(words, seeds):
    assert command._seeds(words) == seeds
