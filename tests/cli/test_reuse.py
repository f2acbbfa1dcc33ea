"""The commands that go on from a run's folder: predict, and train --resume."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from dcpfast import SCGCStar, load
from dcpfast.core.metrics import label_scores
from dcpfast.training import trainer
from tests.commands import QUICK, clusters, predict, summary, table, train
from tests.people import cells, people
from tests.stopping import Steps

NODES, LINKS = people()
NEW, NEW_LINKS = people(30, seed=1)
DATA = ["people.csv", "--edges", "ties.csv", "--labels", "group"]
PAPER = ["--set=pretrain_epochs=60", *QUICK]


@pytest.fixture(autouse=True)
def _in_a_folder_with_tables(here):
    for name, frame in {"people": NODES, "ties": LINKS, "new": NEW, "more": NEW_LINKS}.items():
        frame.to_csv(f"{name}.csv", index=False)


def joint_accuracy(folder):
    """Fitted and new nodes together, so that their clusters must be numbered alike."""
    found = clusters() | clusters(folder)
    classes = pd.concat([NODES, NEW]).set_index("id")["group"][[*found]]
    return label_scores(classes.factorize()[0], np.array([*found.values()], int))["acc"]


@pytest.mark.parametrize("method", ["auto", "dcp-dec", "scgc", "scgc-star"])
def test_a_model_repeats_its_run_and_places_new_nodes(method):
    train(*DATA, "--method", method, "--out", "out", *(QUICK if method == "auto" else PAPER))
    needs_links = method in ("auto", "dcp-dec")
    predict("out", "people.csv", *["--edges", "ties.csv"] * needs_links, "--out", "same")
    assert clusters("same") == clusters()
    result = predict("out", "new.csv", *["--edges", "more.csv"] * needs_links, "--out", "new")
    assert ([*clusters("new")], result.stderr) == (NEW["id"].tolist(), "")
    assert joint_accuracy("new") > 0.9


def test_another_process_gives_the_same_assignments():
    train(*DATA, "--out", "out", *QUICK)
    command = [sys.executable, "-m", "dcpfast.predict", "out", *DATA[:3], "--out", "same"]
    subprocess.run([*command, "--device", "cpu"], check=True)
    assert clusters("same") == clusters()
    assert load("out").labels_.tolist() == [*map(int, clusters().values())]


def test_one_new_row_may_have_its_columns_in_any_order():
    train(*DATA, "--out", "out", *QUICK)
    NEW.iloc[:1, ::-1].drop(columns="group").to_csv("one.csv", index=False, sep=";")
    predict("out", "one.csv", "--out", "one")
    assert clusters("one") == {NEW["id"][0]: clusters()[NODES["id"][0]]}


@pytest.mark.parametrize("has_attributes", [True, False])
def test_new_nodes_may_link_to_fitted_ones(has_attributes):
    links = pd.DataFrame({"source": NEW["id"], "target": NODES["id"][:30]})
    links.to_csv("joining.csv", index=False)
    if has_attributes:  # which then say nothing
        train(*DATA, "--out", "out", *QUICK)
        NEW.assign(age=45, income=None, city="", bio="").to_csv("new.csv", index=False)
        predict("out", "new.csv", "--edges", "joining.csv", "--out", "new")
    else:
        train("ties.csv", "-k", "3", "--out", "out", *QUICK)
        predict("out", "joining.csv", "--out", "new")
        assert "none names a fitted node" in predict("out", "more.csv", status=2).stderr
    assert joint_accuracy("new") > 0.9


def test_rows_in_another_unit_and_blank_ones_get_a_low_confidence_and_a_warning():
    measures = ["id", "age", "income"]
    NODES[measures].to_csv("measures.csv", index=False)
    train("measures.csv", "-k3", "--out=out", "--no-report", *QUICK)
    usual, in_cents = NODES[measures][:20], NEW[measures][:4].assign(income=100 * NEW["income"])
    pd.concat([usual, in_cents, pd.DataFrame({"id": ["blank"]})]).to_csv("a.csv", index=False)
    warned = predict("out", "a.csv", "--out=new").stderr

    confidence = {node: float(share) for node, _, share in table("new")[1:]}
    assert max(confidence[node] for node in [*in_cents["id"], "blank"]) < 0.3
    assert np.median([confidence[node] for node in usual["id"]]) > 0.6
    (warning,) = (text for text in summary("new")["warnings"] if "unlike any fitted" in text)
    assert warning.startswith("5 of the 25 rows")
    assert f"Warning: {warning}\n" in warned


def test_cells_are_predicted_into_a_copy():
    for seed in (0, 1):
        cells(seed=seed).write_h5ad(f"{seed}.h5ad")
    train("0.h5ad", "--spatial", "-k", "3", "--out", "out", *QUICK)
    predict("out", "1.h5ad", "--out", "new")
    assert clusters("new") == clusters()
    assert Path("new/clustered.h5ad").exists()


def test_a_model_from_python_serves_the_command():
    model = SCGCStar(3, hidden=16, epochs=5, random_state=0).fit(NODES[["income", "age"]] / 1e4)
    model.save("model.safetensors")
    NODES.assign(age=NODES["age"] / 1e4, income=NODES["income"] / 1e4).to_csv("a.csv", index=False)
    predict("model.safetensors", "a.csv", "--out", "out")
    assert [*map(int, clusters().values())] == model.labels_.tolist()


def test_predict_names_its_faults_and_spares_the_run():
    train(*DATA, "--out", "out", *QUICK)
    NEW.drop(columns="city").to_csv("less.csv", index=False)
    assert "model needs: city" in predict("out", "less.csv", status=2).stderr
    assert "no finished run" in predict(".", "new.csv", status=2).stderr
    assert "trained model" in predict("out", "new.csv", "--out=out", "--overwrite", status=2).stderr
    assert len(table()) == 91


def test_ctrl_c_leaves_a_checkpoint_that_only_the_same_run_resumes(monkeypatch):
    train(*DATA, "--out", "alone", *QUICK)
    check = trainer._check_loss

    def interrupt(name, value, where):
        if (name, where) == ("total", "epoch 3 of training"):
            os.kill(os.getpid(), signal.SIGINT)
        check(name, value, where)

    with monkeypatch.context() as patch:
        patch.setattr(trainer, "_check_loss", interrupt)
        assert "--out out --resume" in train(*DATA, "--out", "out", *QUICK, status=130).stderr
    assert "pass --resume" in train(*DATA, "--out", "out", *QUICK, status=2).stderr
    again = [*DATA, "--out", "out", "--resume", *QUICK]
    assert "random_state" in train(*again, "--seed", "1", status=2).stderr
    assert "attributes" in train(*again, "--ignore", "age", status=2).stderr
    assert "Resuming after epoch 3" in train(*again).stderr
    assert (table(), summary()["history"]) == (table("alone"), summary("alone")["history"])
    assert not Path("out/checkpoint.safetensors").exists()
    assert "nothing to resume" in train(*again).stdout
    assert "needs --out" in train(*DATA, "--resume", status=2).stderr


def test_a_killed_run_ends_as_one_left_alone():
    options = [*DATA, "--method=scgc", "--epochs=300", "--set=hidden=16", "--device=cpu"]
    # Slow epochs, so that the first checkpoint comes early in the run on any machine.
    slowed = (
        "import time; from dcpfast import __main__; from dcpfast.training.step import TrainStep; "
        "step = TrainStep.step; TrainStep.step = lambda *a: time.sleep(0.05) or step(*a); "
        "__main__.app()"
    )
    with subprocess.Popen([sys.executable, "-c", slowed, "train", *options, "--out=out"]) as run:
        while not Path("out/checkpoint.safetensors").exists() and run.poll() is None:
            time.sleep(0.05)
        run.kill()
    assert run.returncode == -signal.SIGKILL
    assert "Resuming after" in train(*options, "--out=out", "--resume").stderr
    train(*options, "--out=alone")
    assert table() == table("alone")
    assert Path("out/embedding.npy").read_bytes() == Path("alone/embedding.npy").read_bytes()


def test_resume_replaces_no_file_of_another_origin():
    Path("out").mkdir()
    Path("out/embedding.npy").write_text("mine")
    assert "never replaced" in train(*DATA, "--out", "out", "--resume", status=2).stderr
    assert Path("out/embedding.npy").read_text() == "mine"


def test_an_unwritable_folder_fails_before_the_data_is_read():
    Path("empty.csv").touch()
    assert "cannot write to" in train("empty.csv", "--out", "new.csv/out", status=2).stderr


@pytest.mark.parametrize("method", ["dcp-dec", "scgc"])
def test_a_run_that_began_with_the_former_defaults_resumes_with_them(method, monkeypatch):
    run = [*DATA, f"--method={method}", "--set=hidden=4", "--epochs=3", "--no-report"]
    former = {"learning_rate": 0.001, "pretrain_learning_rate": 0.001}
    former["pretrain_epochs"] = 50 if method == "dcp-dec" else 30
    begun = [*run, "--init=pretrain", *(f"--set={name}={x}" for name, x in former.items())]
    train(*begun, "--out=alone")
    Steps(monkeypatch).signal_at(5)
    train(*begun, "--out=out", status=130)
    assert (
        "init was 'pretrain'"
        in train(*run, "--init=warm", "--out=out", "--resume", status=2).stderr
    )
    assert "Resuming after" in train(*run, "--out=out", "--resume").stderr
    assert summary()["history"] == summary("alone")["history"]
    assert "nothing to resume" in train(*run, "--out=out", "--resume").stdout
