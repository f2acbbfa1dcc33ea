"""The train command, from its arguments to its files."""

import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from dcpfast import DCPDEC
from tests.commands import QUICK, clusters, predict, summary, table, train
from tests.support import ROOT, csr_parts, planted, public_file

X, A, CLASSES = planted()
GRAPH = csr_parts("attr", X) | csr_parts("adj", A)
PAPER = ["--method=dcp-dec", "--set=pretrain_epochs=10", *QUICK]
QUALITY = {"modularity", "conductance", "silhouette", "stability"}
FILES = ["assignments.csv", "embedding.npy", "model.safetensors", "report.html", "run.json"]
FILES += ["clusters.csv", "markers.csv"]


@pytest.fixture(autouse=True)
def _in_a_folder_with_data(here):
    np.savez("set.npz", labels=CLASSES, **GRAPH)


def contents(folder, names=FILES[:2]):
    return [Path(folder, name).read_bytes() for name in names]


@pytest.mark.parametrize(
    ("method", "d"), [("auto", 24), ("dcp-dec", 64), ("SCGC", 10), ("scgc-star", 10)]
)
def test_writes_its_results(method, d):
    result = train(
        "set.npz", *(QUICK if method == "auto" else PAPER), "--method", method, "--out", "out"
    )
    run, (header, *rows), embedding = summary(), table(), np.load("out/embedding.npy")

    levels = ["levels.csv"] * (method == "auto")
    assert {path.name for path in Path("out").iterdir()} == {*FILES, *levels}
    assert header == ["node", "cluster", "confidence"]
    assert [row[0] for row in rows] == [str(node) for node in range(90)]
    assert all(1 / 3 <= float(row[2]) <= 1 for row in rows)
    assert (embedding.shape, embedding.dtype) == ((90, d), np.float32)
    sizes = {"n_nodes": 90, "n_edges": A.nnz // 2, "n_attributes": 24, "n_clusters": 3, "epochs": 5}
    assert run.items() >= (sizes | {"format_version": 2, "method": method.lower()}).items()
    assert run["seconds"].keys() == {"read", "pretrain", "train", "total"}
    assert run["metrics"].keys() == QUALITY | {"acc", "nmi", "ari", "f1"}
    assert {len(values) for values in run["history"].values()} == {5}
    assert f"ACC {run['metrics']['acc']:.4f}  NMI " in result.stdout
    assert "5/5" in result.stderr


@pytest.mark.cuda
def test_runs_on_a_gpu(gpu):
    train("set.npz", "--device", str(gpu), "--out", "graph", *QUICK)
    train("set.npz", "--device", str(gpu), "--out", "plain", "--set=cuda_graph=false", *QUICK)
    for run, is_captured in [(summary("graph"), True), (summary("plain"), False)]:
        assert (run["device"], run["kernels"]) == (str(gpu), "cuda")
        assert run["settings"]["cuda_graph"] == is_captured
        assert run["metrics"]["acc"] > 0.9


def test_the_settings_in_run_json_repeat_the_run_in_python():
    train("set.npz", "--out", "out", "--preset", "acm", "--seed", "3", *PAPER)
    settings = summary()["settings"]
    assert (settings["beta"], settings["hidden"], settings["random_state"]) == (0.8, 32, 3)
    model = DCPDEC(**settings).fit(X, adjacency=A)
    np.testing.assert_array_equal(model.embedding_, np.load("out/embedding.npy"))
    assert [int(row[1]) for row in table()[1:]] == model.labels_.tolist()


def test_the_default_data_gets_a_graph_and_a_new_folder_each_time():
    assert "links to nearest neighbors" in train("--knn", "3", *QUICK).stdout
    assert train("--quiet", *QUICK).stderr == ""
    first, second = (summary(f"runs/digits-auto-{number}") for number in (1, 2))
    assert 1797 * 3 / 2 <= first["n_edges"] <= 1797 * 3 < second["n_edges"]


def test_labels_only_score():
    np.savez("bare.npz", **GRAPH)
    np.savetxt("shuffled.txt", np.random.default_rng(0).permutation(CLASSES))
    train("set.npz", "--out", "true", *QUICK)
    train("set.npz", "--out", "shuffled", "--labels", "shuffled.txt", *QUICK)
    assert "ACC" not in train("bare.npz", "--out", "bare", "-k", "3", *QUICK).stdout
    assert contents("true") == contents("shuffled") == contents("bare")
    assert summary("shuffled")["metrics"]["acc"] < 0.6 < 0.9 < summary("true")["metrics"]["acc"]


def test_text_files_give_the_same_files_as_an_archive():
    np.savetxt("set.txt", X)
    np.savetxt("set_graph.txt", np.argwhere(A.toarray()), fmt="%d")
    train("set.txt", "-k", "3", "--out", "text", *QUICK)
    train("set.npz", "--out", "archive", *QUICK)
    assert contents("text") == contents("archive")


def test_a_seed_gives_the_same_files_in_another_process(tmp_path):
    command = [
        sys.executable,
        "-m",
        "dcpfast",
        "train",
        tmp_path / "set.npz",
        "--device=cpu",
        *QUICK,
    ]
    subprocess.run([*command, "--out", tmp_path / "there"], cwd=ROOT, check=True)
    train("set.npz", "--out", "here", *QUICK)
    train("set.npz", "--out", "other", "--seed", "1", *QUICK)
    assert contents("there") == contents("here") != contents("other")


def test_node_names_stay_text():
    names = ["=1+1", "-5", 'a,"b"', "Zoë", "007", *(f"n{i}" for i in range(85))]
    np.savez("named.npz", node_names=names, **GRAPH)
    train("named.npz", "-k", "3", "--out", "out", *QUICK)
    assert [row[0] for row in table()[1:]] == ["'=1+1", *names[1:]]


def test_warnings_are_shown_and_kept():
    assert "Warning: --knn" in train("set.npz", "--knn", "4", "--out", "out", *QUICK).stderr
    assert summary()["warnings"] == ["--knn has no effect: only the data's links are used."]


def test_results_are_replaced_only_on_request_and_on_success():
    train("set.npz", "--out", "out", *QUICK)
    before = contents("out", FILES)
    assert "--overwrite" in train("set.npz", "--out", "out", *QUICK, status=2).stderr
    train("set.npz", "--out", "out", "--overwrite", "-k", "91", status=2)
    assert contents("out", FILES) == before
    train("set.npz", "--out", "out", "--overwrite", "-k", "2", *QUICK)
    assert summary()["n_clusters"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("missing.npz", "missing.npz is not a file"),
        ("set.npz --labels missing.txt", "missing.txt is neither a file nor"),
        ("set.npz -k 91", "more clusters than there are nodes"),
        ("set.npz -k 0", "n_clusters must be"),
        ("set.npz --method louvain", "must be one of auto, dcp-dec"),
        ("set.npz -k many", "n_clusters must be .* or 'auto', got 'many'"),
        ("set.npz --preset acm", "auto has no presets"),
        ("set.npz --init warm", "auto has no setting 'init'.* belongs to --method dcp-dec, scgc"),
        ("set.npz --method scgc --init cold", "init must be one of 'pretrain', 'warm'"),
        ("set.npz --method scgc --preset mine", "no preset 'mine'"),
        ("set.npz --method dcp-dec --set tau=1", "dcp-dec has no setting 'tau'"),
        ("set.npz --as graph", "--as takes one of nodes, links, distances, got 'graph'"),
        ("set.npz --sep ::", "--sep takes one character"),
        ('set.npz --sep "', "--sep takes one character"),
        ("set.npz --decimal ;", "--decimal takes"),
        ("set.npz --encoding utf-9", "--encoding takes"),
        ("set.npz --encoding hex", "--encoding takes"),
        ("set.npz --ends a a", "two different columns"),
        ("set.npz --set alpha", "NAME=VALUE"),
        ("set.npz --set tau=much", "tau must be"),
        ("set.npz --epochs 1 --set epochs=2", "set twice"),
        ("set.npz --device cuda:99", "not available"),
        ("set.npz --out set.npz", "it is a file"),
        ("set.npz --set hidden=1,1_000_000_000_000", "hidden must be"),
        ("set.npz --set hidden=100_000,1_000_000_000", r"about [\d,.]+ GB.* narrower layers"),
        (
            "set.npz --method dcp-dec --set pretrain_learning_rate=1e30",
            "term 'attributes' is .* in epoch 2 of pre",
        ),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_leaves_nothing(arguments, message):
    result = train(*arguments.split(), "--quiet", status=2)
    assert re.fullmatch(f"Error: .*{message}.*\n", result.stderr)
    assert [path.name for path in Path().iterdir()] == ["set.npz"]


def test_labels_of_plus_and_minus_one_do_not_pass_for_a_perfect_score():
    np.savetxt("signs.txt", np.where(CLASSES == 0, -1, 1))
    assert "have one class" in train("set.npz", "--labels", "signs.txt", status=2).stderr
    shown = train("set.npz", "--labels", "signs.txt", "-k", "2", *QUICK).stdout
    assert "leaving out 30 nodes" in shown


@pytest.mark.parametrize(
    ("arguments", "source", "shown"),
    [
        (["set.npz"], "labels", "the number of label classes"),
        (["set.npz", "-k", "3"], "given", "as asked"),
        (["set.npz", "-k", "Auto"], "auto", "by -k auto"),
        (["bare.npz"], "auto", "by -k auto"),
        (["bare.npz", *PAPER], "auto", "by -k auto"),
    ],
)
def test_the_output_says_where_the_count_came_from(arguments, source, shown):
    np.savez("bare.npz", **GRAPH)
    printed, run = train(*arguments, "--out", "out", *QUICK).stdout, summary()
    assert f"3 clusters ({shown})" in printed
    assert (run["n_clusters"], run["n_clusters_from"]) == (3, source)
    assert ("3 (chosen)" in printed) == (run["method"] == "auto")
    assert ("Next best counts" in printed) == (run["method"] != "auto")
    assert [row["n_clusters"] for row in run["candidates"][:1]] == [3] * (source == "auto")


@pytest.mark.parametrize("attributes", [csr_parts("attr", X[:70]), {}], ids=["both", "links"])
def test_predict_keeps_the_numbers_of_clusters_that_go_by_size(attributes):
    np.savez("part.npz", **attributes, **csr_parts("adj", A.tocsr()[:70, :70]))
    train("part.npz", "-k3", "--no-report", "--out=out", *QUICK)
    shown = predict("out", "part.npz", "--out=new").stdout
    sizes = np.bincount([*map(int, clusters("new").values())]).tolist()
    assert (clusters("new"), sizes) == (clusters(), sorted(sizes, reverse=True))
    assert "70 nodes in 3 of the model's 3 clusters" in shown


def test_an_archive_of_links_alone():
    np.savez("links.npz", labels=CLASSES, **csr_parts("adj", A))
    train("links.npz", "--out", "out", *QUICK)
    assert (summary()["n_attributes"], summary()["signals"]["used"]) == (0, "links")
    assert summary()["metrics"]["acc"] > 0.95
    assert "needs attributes" in train("links.npz", *PAPER, status=2).stderr


@pytest.mark.parametrize(
    ("method", "name", "least"),
    [
        ("dcp-dec", "citeseer", 0.62),
        pytest.param("dcp-dec", "acm", 0.87, marks=pytest.mark.large),
        pytest.param("scgc-star", "acm", 0.80, marks=pytest.mark.large),
    ],
)
def test_accuracy_with_the_papers_presets(method, name, least):
    train(
        str(public_file(f"data/{name}.npz")), "--method", method, "--preset", name, "--out", "out"
    )
    assert summary()["metrics"]["acc"] >= least


@pytest.mark.parametrize(("name", "least"), [("cora", 0.72), ("acm", 0.91), ("lfr_mu80", 0.98)])
def test_accuracy_of_the_default(name, least):
    train(str(public_file(f"data/{name}.npz")), "--out", "out")
    assert summary()["metrics"]["acc"] >= least
    assert summary()["warnings"] == []


def test_a_device_may_be_named_in_capitals():
    train("set.npz", "--device", "CPU", "--no-report", "--out", "out", *QUICK)
    predict("out", "set.npz", "--device", "CPU", "--out", "new")
    assert summary()["settings"]["device"] == "cpu"


def test_the_precision_is_a_flag():
    train("set.npz", "--precision", "BF16", "--out", "out", *QUICK)
    assert summary()["settings"]["precision"] == "bf16"


@pytest.mark.parametrize(
    ("arguments", "spared"),
    [
        (["dcpfast", "--help"], {"torch", "sklearn", "scipy", "pandas"}),
        (["dcpfast.cut", "--help"], {"torch", "sklearn", "scipy", "pandas"}),
        (["dcpfast.predict", "--help"], {"torch", "sklearn", "scipy", "pandas"}),
        (["dcpfast.train", "--help"], {"torch", "sklearn", "scipy", "pandas"}),
        (["dcpfast.train", "set.npz", *QUICK], {"torch._dynamo", "faiss", "anndata", "networkx"}),
    ],
)
def test_a_command_imports_only_what_it_needs(arguments, spared):
    command = [sys.executable, "-X", "importtime", "-m", *arguments]
    log = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip() for line in log.splitlines()}
    assert "typer" in imported
    assert not imported & spared
