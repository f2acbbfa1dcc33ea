"""Which device a job gets, and that torch's global settings do not reach it."""

import subprocess
import sys
from contextlib import contextmanager
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from typer.testing import CliRunner

import dcpfast
from dcpfast.__main__ import app
from dcpfast.cli import check, train
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.memory_estimate import Sizes
from dcpfast.estimators import resources, work
from dcpfast.estimators.catalog import METHODS
from dcpfast.estimators.resources import _try_out, choose_device
from dcpfast.ops import _native
from tests.small_baselines import small
from tests.support import ROOT, planted

X, A, _ = planted()
CPU, GPU = torch.device("cpu"), torch.device("cuda")
pytestmark = pytest.mark.filterwarnings("ignore:Found .* clusters|The clusters have collapsed")


@pytest.fixture
def _a_gpu(monkeypatch):
    monkeypatch.setattr(resources, "_count_gpus", lambda: 1)
    monkeypatch.setattr(resources, "_try_out", lambda *_: None)


@pytest.fixture(params=["DCPFAST_CUDA=1 pip install", "does not work: no kernel image"])
def reason(request, monkeypatch, _a_gpu):
    """A GPU that the kernels were not built for at all, or one that has no code among them."""

    def fail(*_):
        raise RuntimeError("no kernel image\nand lines of advice")

    if "pip" in request.param:
        monkeypatch.setitem(sys.modules, "dcpfast._cuda", None)
    else:
        monkeypatch.setattr(resources, "kernels_for", lambda _: "cuda")
        monkeypatch.setattr(resources, "_try_out", lambda _, backend: _try_out(CPU, backend))
        monkeypatch.setattr(resources, "BACKENDS", {"native": Mock(target_distribution=fail)})
    monkeypatch.setattr(work, "_ENOUGH", 0)
    return request.param


def test_without_a_gpu_the_default_is_the_cpu():
    assert choose_device("auto", "native") == CPU


@pytest.mark.usefixtures("_a_gpu")
def test_a_long_job_takes_the_gpu(monkeypatch):
    monkeypatch.setattr(resources, "kernels_for", lambda _: "cuda")
    assert choose_device("auto", "native") == choose_device("cuda", "native", False) == GPU


def test_a_short_job_does_not_even_look_for_a_gpu(monkeypatch):
    monkeypatch.delattr(resources, "_count_gpus")
    assert small("auto").fit(X, adjacency=A)._device == CPU


@pytest.mark.parametrize(
    ("name", "sizes", "is_long"),
    [
        ("auto", Sizes(2708, 1433, 49_216, 10_556), False),
        ("auto", Sizes(10**5, 64, None, 2 * 10**6), False),
        ("auto", Sizes(3 * 10**5, 64, None, 6 * 10**6), True),
        ("auto", Sizes(10**6, 0, None, 10**7), True),
        ("scgc", Sizes(3025, 1870, 254_000, 26_256), True),
        ("gae", Sizes(300, 20, None, 3000), False),
        ("gae", Sizes(20_000, 20, None, 200_000), True),
        ("kmeans", Sizes(20_000, 20, None, 200_000), False),
        ("kmeans", Sizes(200_000, 50, None, None), True),
    ],
)
def test_which_jobs_are_long(name, sizes, is_long):
    model = METHODS[name]()
    assert work.repays_a_gpu(model._work(sizes)) == is_long


def test_a_fit_leaves_a_gpu_that_does_not_work_and_says_why_once(reason):
    with pytest.warns(UserWarning, match="Computing on the CPU") as caught:
        assert small("auto").fit(X, adjacency=A)._device == CPU
    (message,) = (str(warning.message) for warning in caught)
    assert reason in message
    assert "\n" not in message


def test_a_model_from_a_gpu_loads_beside_one_that_does_not_work(reason, tmp_path):
    model = small("dcp-dec", device="cpu").fit(X, adjacency=A)
    model._device = GPU
    model.save(tmp_path / "model")
    with pytest.warns(UserWarning, match=reason):
        loaded = dcpfast.load(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict(X, adjacency=A), model.labels_)


def test_the_check_goes_on_beside_a_gpu_that_does_not_work(reason, monkeypatch):
    monkeypatch.setattr(check, "_WIDTHS", (10,))
    result = CliRunner().invoke(app, ["check"], catch_exceptions=False)
    assert (result.exit_code, "All agree" in result.stdout) == (0, True)
    assert reason in result.stderr


@pytest.mark.parametrize("device", ["cuda", "cuda:0"])
def test_asking_for_a_gpu_that_does_not_work_is_an_error(reason, device):
    with pytest.raises((ImportError, ValueError), match=reason):
        small("auto", device=device).fit(X)


@pytest.mark.usefixtures("_a_gpu")
def test_the_reference_needs_no_kernels(monkeypatch):
    monkeypatch.delattr(_native, "cuda_module")
    assert choose_device("auto", "reference") == GPU


@pytest.mark.parametrize("name", ["auto", "dcp-dec", "scgc", "vgae", "kmeans"])
def test_the_default_device_of_torch_changes_nothing(name, tmp_path):
    def results():
        small(name).fit(X).save(tmp_path / "model")
        return dcpfast.load(tmp_path / "model").predict_proba(X, adjacency=A)

    want = results()
    with torch.device("meta"):
        np.testing.assert_array_equal(results(), want)


@pytest.mark.usefixtures("_a_gpu")
def test_a_rank_touches_no_gpu_before_it_has_its_own(monkeypatch):
    calls = []

    @contextmanager
    def joined_ranks(device):
        calls.append(f"joined on {device}")
        yield SINGLE_PROCESS

    def try_out(*_):
        calls.append("tried")
        raise ValueError("it does not work")

    monkeypatch.setattr(resources, "kernels_for", lambda _: "cuda")
    monkeypatch.setattr(resources, "_try_out", try_out)
    monkeypatch.setattr(train, "has_ranks", lambda: True)
    monkeypatch.setattr(train, "joined_ranks", joined_ranks)
    assert CliRunner().invoke(app, ["train", "digits"]).exit_code == 2
    assert calls == ["joined on cuda", "tried"]


_SWITCHES = """
import torch
from dcpfast.core.devices import matmul_precision

cuda, cpu = torch.backends.cuda.matmul, torch.backends.mkldnn.matmul
for change in ["pass", "cuda.allow_tf32 = True", "cuda.allow_tf32 = False",
               "torch.set_float32_matmul_precision('medium')", "cuda.fp32_precision = 'ieee'",
               "torch.set_float32_matmul_precision('highest')", "cuda.fp32_precision = 'tf32'"]:
    exec(change)
    before = cuda.fp32_precision, cpu.fp32_precision
    with matmul_precision(tf32=False):
        assert {cuda.fp32_precision, cpu.fp32_precision} <= {"none", "ieee"}, change
        with matmul_precision(tf32=True):
            assert cuda.fp32_precision == "tf32", change
        assert cuda.fp32_precision != "tf32", change
    assert (cuda.fp32_precision, cpu.fp32_precision) == before, change
"""


@pytest.mark.skipif(torch.__version__ < "2.9", reason="it has only the older switch")
def test_the_tf32_switches_end_as_they_were_set():
    subprocess.run([sys.executable, "-c", _SWITCHES], cwd=ROOT, check=True)
