"""`--method MODULE:CLASS`."""

import json
import sys
from contextlib import nullcontext
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from dcpfast.train import job_of_command
from tests.commands import clusters, cut, predict, summary, train
from tests.stopping import Steps
from tests.support import planted

SOURCE = """
from __future__ import annotations

from torch import nn

from dcpfast.methods import Method, Term


class MyNet(Method):
    Act: str = "Tanh"
    tag: str = ""
    widths_inside: tuple = (8,)
    tau: float = -1.0
    init = "pretrain"
    epochs = 4
    n_init = 1

    def build(self, generator):
        first, act = nn.Linear(self.n_attributes, 10), getattr(nn, self.Act)()
        self.net, self.centers = nn.Sequential(first, act, nn.Dropout()), self.empty_centers()

    def read_out(self, batch):
        return self.net(batch.dense_x), self.centers

    def terms(self, batch):
        return {"cluster": Term(1, batch.ops.cluster_kl(*self.read_out(batch))[0])}


class Other(MyNet):
    pass
"""
RUN = ["x.npy", "-k", 3, "--no-report", "--quiet"]
MINE = ["--method", "Mine:MyNet"]


@pytest.fixture(autouse=True)
def _files(own_folder):
    Path("Mine.py").write_text(SOURCE)
    np.save("x.npy", planted(60)[0])


def test_names_and_settings_keep_their_letter_case():
    settings = ["Act=ELU", "tag=007", "WIDTHS-INSIDE=4,2", "tau=-2", "init=PRETRAIN"]
    train(*RUN, *MINE, *(f"--set={setting}" for setting in settings))
    run = summary("runs/x-MyNet-1")
    assert run["method"] == "Mine:MyNet"
    expected = {"Act": "ELU", "tag": "007", "widths_inside": [4, 2], "tau": -2}
    assert expected.items() <= run["settings"].items()


@pytest.mark.parametrize("path", ["My Code/new-idea.v2.py", "code/json.py", "code/idea.py"])
def test_a_file_may_have_any_name(path):
    Path(path).parent.mkdir()
    Path("Mine.py").rename(path)
    train(*RUN, "--method", f"{path}:MyNet", "--out", "out")
    predict("out", "x.npy", "--method", f"{path}:MyNet", "--out", "new")
    assert clusters("new") == clusters("out")
    assert sys.modules["json"] is json


def test_nothing_that_a_run_names_is_imported():
    train(*RUN, *MINE, "--out", "out")
    del sys.modules["Mine"]
    assert "--method MODULE:MyNet" in predict("out", "x.npy", status=2).output
    assert "only a run of the default method" in cut("out", "-k", 2, status=2).output
    assert "holds another run" in train(*RUN, "--out", "out", "--resume", status=2).output
    assert job_of_command(summary()["command"]).method == "Mine:MyNet"

    train(*RUN, "--epochs", 1, "--out", "auto")
    run = summary("auto")
    run["command"] += " --method Mine:MyNet"
    Path("auto/run.json").write_text(json.dumps(run))
    assert "cannot be read" not in cut("auto", "-k", 2).output
    assert "Mine" not in sys.modules
    assert "not of Other" in predict("out", "x.npy", "--method", "Mine:Other", status=2).output


def test_a_stopped_run_in_batches_resumes(monkeypatch):
    options = [*RUN, *MINE, "--batch-size", 30]
    train(*options, "--out", "whole")
    steps = Steps(monkeypatch)
    steps.signal_at(3)
    assert "--method Mine:MyNet" in train(*options, "--out", "out", status=130).output
    train(*options, "--out", "out", "--resume")
    assert (steps.taken, summary()["batch_size"]) == (8, 30)
    np.testing.assert_array_equal(np.load("out/embedding.npy"), np.load("whole/embedding.npy"))
    assert "nothing to resume" in train(*options, "--out", "out", "--resume").output


def test_several_ranks_are_refused(monkeypatch):
    two = nullcontext(SimpleNamespace(size=2))
    monkeypatch.setattr("dcpfast.cli.train.joined_ranks", lambda device: two)
    assert "several ranks can train auto, dcp-dec" in train(*RUN, *MINE, status=2).output


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("absent:MyNet", "there is no module absent"),
        ("absent.py:MyNet", "there is no file absent.py"),
        ("needy:MyNet", "No module named 'absent'"),
        ("Mine:", "takes MODULE:CLASS or FILE.py:CLASS"),
        ("Mine:mynet", "Mine.py has no class mynet"),
        ("Mine:Term", "must be a subclass of dcpfast.methods.Method"),
        ("Mine:Method", "must define build and read_out and terms"),
        ("Mine:MyNet --set tau=high", "tau must be a number, got 'high'"),
        ("Mine:MyNet --set rho=1", "has no setting 'rho'"),
        ("Mine:MyNet --preset acm", "has no preset 'acm'; it has none"),
    ],
)
def test_a_mistake_is_named(options, message):
    Path("needy.py").write_text("import absent")
    assert message in train(*RUN, "--method", *options.split(), status=2).output
