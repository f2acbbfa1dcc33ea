"""The check command."""

import math
import sys

import pytest
import torch
from typer.testing import CliRunner

from dcpfast import ops
from dcpfast.__main__ import app
from dcpfast.cli import check as check_job
from dcpfast.ops import _native


def check(*arguments, status=0):
    result = CliRunner().invoke(app, ["check", *arguments], catch_exceptions=False)
    assert result.exit_code == status, result.output
    return result


def ops_marked(verdict, result):
    return [line.split()[0] for line in result.stdout.splitlines() if line.endswith(f" {verdict}")]


@pytest.fixture
def one_width(monkeypatch):
    monkeypatch.setattr(check_job, "_WIDTHS", (10,))


def test_every_op_is_checked_on_every_instruction_set():
    usual, result = _native.instruction_set, check()
    assert ops_marked("ok", result) == ops.__all__ * len(_native.instruction_sets)
    assert result.stdout.endswith("All agree.\n")
    assert _native.instruction_set == usual


@pytest.mark.cuda
def test_every_op_is_checked_on_a_gpu(gpu, one_width):
    result = check("--device", str(gpu).upper())
    assert ops_marked("ok", result) == ops.__all__
    assert "\ncuda, " in result.stdout


@pytest.mark.parametrize("factor", [1.0001, math.nan])
def test_a_wrong_gradient_fails_the_check(one_width, monkeypatch, factor):
    def spoiled(adj, x, values=None, right=ops.spmm):
        x = x.clone()
        x.register_hook(lambda grad: grad * factor)
        return right(adj, x, values)

    monkeypatch.setattr(ops, "spmm", spoiled)
    assert ops_marked("WRONG", check(status=1)) == ["spmm"] * len(_native.instruction_sets)


def test_missing_cuda_kernels_are_reported_with_the_remedy(one_width, monkeypatch):
    monkeypatch.setitem(sys.modules, "dcpfast._cuda", None)
    assert "DCPFAST_CUDA=1 pip install" in check().stdout


def test_a_driver_that_is_too_old_leaves_the_cpu_to_check(one_width, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    assert check_job.run(None)


def test_a_device_that_is_not_there_is_an_error_not_a_pass():
    assert "not available" in check("--device", "cuda:99", status=2).stderr
