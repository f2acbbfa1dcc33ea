"""How `make gpu-check` runs its steps and reports them."""

import json
import sys

import pytest

from bench import gpu_check
from bench.gpu_check import Step


@pytest.fixture
def run(tmp_path, monkeypatch):
    def with_stages(*stages):
        monkeypatch.setattr(gpu_check, "stages", lambda scratch: stages)
        monkeypatch.setattr(sys, "argv", ["gpu_check", "--out", str(tmp_path / "results.json")])
        status, report = gpu_check.main(), json.loads((tmp_path / "results.json").read_text())
        assert report["passed"] == (status == 0)
        return status, report["steps"]

    return with_stages


def test_it_passes_if_every_step_does(run):
    status, steps = run([Step("first", ["true"])], [Step("second", ["echo", "a line"])])
    assert (status, steps["second"]["output"]) == (0, ["a line"])


@pytest.mark.parametrize(
    ("step", "outcome"),
    [
        (Step("bad", ["false"]), "failed"),
        (Step("bad", ["no-such-sanitizer"]), "failed"),
        (Step("bad", ["sleep", "600"], limit=0.1), "timed out"),
    ],
)
def test_one_bad_step_fails_it(run, step, outcome):
    status, steps = run([Step("good", ["true"]), step], [Step("later", ["true"])])
    assert (status, steps["bad"]["outcome"], steps["later"]["outcome"]) == (1, outcome, "passed")


def test_nothing_runs_after_a_failed_build(run):
    status, steps = run([Step("build", ["false"], is_needed_later=True)], [Step("later", ["true"])])
    assert (status, steps["later"]["outcome"]) == (1, "not run")


def test_it_ends_at_the_deadline(run, monkeypatch):
    monkeypatch.setattr(gpu_check, "LIMIT_SECONDS", 0.1)
    status, steps = run([Step("slow", ["sleep", "600"])], [Step("later", ["true"])])
    assert (status, steps["slow"]["outcome"], steps["later"]["outcome"]) == (
        1,
        "timed out",
        "not run",
    )
