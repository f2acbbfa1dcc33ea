"""The host run of the CUDA kernels would notice a fault."""

import subprocess
import sys

import pytest
import torch

from dcpfast import ops
from dcpfast.ops import _native
from tests.host_cuda.graph import Graph
from tests.host_cuda.stand_in import Stream
from tests.support import ROOT, distributions

PAST_THE_END = """
import ctypes, sys
sys.path.append(sys.argv[1])
import _cuda
short = (ctypes.addressof(floats := (ctypes.c_float * 999)()), 1, 1000)
_cuda.float32.kl_divergence_backward(_cuda.Stream(0, 1, None), *[short] * 5)
"""


@pytest.fixture
def folder(request):
    return request.config.getoption("--host-cuda") or pytest.skip("this is not the host run")


@pytest.mark.cuda
def test_a_kernel_that_reads_past_a_buffer_is_stopped(folder):
    command = [sys.executable, "-c", PAST_THE_END, folder]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)
    assert result.returncode != 0
    assert "AddressSanitizer: heap-buffer-overflow" in result.stderr


@pytest.mark.cuda
def test_ops_reach_the_cuda_source_and_a_failed_launch_is_raised(folder, monkeypatch):
    assert _native.cuda_module().build == "the host compiler"
    monkeypatch.setattr(Stream.current, "cuda_stream", 0)
    with pytest.raises(RuntimeError, match="cannot launch a CUDA kernel: invalid argument"):
        ops.target_distribution(distributions(5, 3))


@pytest.mark.parametrize(
    "wait",
    [
        torch.Tensor.item,
        torch.Tensor.tolist,
        bool,
        torch.nonzero,
        lambda x: x[x > 0],
        lambda x: x + torch.tensor(1),
    ],
)
def test_a_capture_refuses_what_waits_for_the_device(wait):
    x = torch.ones(1)
    with pytest.raises(RuntimeError, match="not permitted in a capture"), Graph().recording():
        wait(x)
