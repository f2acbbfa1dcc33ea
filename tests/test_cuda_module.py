"""The module that nvcc builds, and what happens without it. None of this needs a GPU."""

import os
import struct
import subprocess
import sys

import pytest
import torch

from dcpfast import DCPDEC, _native
from dcpfast.estimators import resources
from dcpfast.estimators.resources import choose_device
from tests.support import ROOT, planted

PTX, MACHINE_CODE = 1, 2


@pytest.fixture
def module():
    try:
        return _native.cuda_module()
    except ImportError:
        if os.environ.get("DCPFAST_CUDA") == "1":
            raise
        pytest.skip("the CUDA kernels were not built")


@pytest.fixture
def one_gpu(monkeypatch):
    monkeypatch.setattr(resources, "_count_gpus", lambda: 1)


def images(fatbins):
    """Yield the set of (kind, architecture) that each source file was compiled to."""
    at = 0
    while at < len(fatbins):
        magic, _, header, size = struct.unpack_from("<IHHQ", fatbins, at)
        assert magic == 0xBA55ED50
        at, end, found = at + header, at + header + size, set()
        while at < end:
            kind, header, size, architecture = struct.unpack_from("<H2xIQ12xI", fatbins, at)
            found.add((kind, architecture))
            at += header + size
        yield found


@pytest.mark.skipif("CUDAARCHS" in os.environ, reason="CUDAARCHS replaces the architectures")
def test_every_op_is_compiled_for_three_architectures(module, tmp_path):
    section = ["objcopy", "-Obinary", "--only-section=.nv_fatbin", module.__file__]
    subprocess.run([*section, tmp_path / "fatbins"], check=True)
    wanted = {(MACHINE_CODE, 75), (MACHINE_CODE, 80), (MACHINE_CODE, 90), (PTX, 90)}
    sources = list((ROOT / "csrc" / "cuda").glob("*.cu"))
    assert list(images((tmp_path / "fatbins").read_bytes())) == [wanted] * len(sources)
    assert module.build.endswith("for sm_75, sm_80, sm_90")


def test_an_error_of_the_cuda_runtime_is_raised(module):
    with pytest.raises(RuntimeError, match=r"cannot launch a CUDA kernel: \w+"):
        module.Stream(9999, 0, torch.empty)


def test_the_default_device_is_the_cpu_without_a_gpu():
    assert choose_device("auto", "native") == torch.device("cpu")


def test_the_default_device_is_the_gpu_if_there_is_one(module, one_gpu):
    assert choose_device(DCPDEC().device, "native") == torch.device("cuda")


@pytest.mark.parametrize("device", ["auto", "cuda", "cuda:0"])
def test_a_gpu_without_the_module_is_told_how_to_build_it(one_gpu, monkeypatch, device):
    monkeypatch.setitem(sys.modules, "dcpfast._cuda", None)
    with pytest.raises(ImportError, match=r"nvcc.*DCPFAST_CUDA=1 pip install \..*--device cpu"):
        DCPDEC(3, device=device).fit(planted()[0])
    assert choose_device("cpu", "native").type == "cpu"
    assert choose_device(device, "reference").type == "cuda"


def test_a_stale_module_says_how_to_rebuild(module, one_gpu, monkeypatch):
    monkeypatch.setattr(module, "source_hash", "older")
    _native.cuda_module.cache_clear()
    with pytest.raises(ImportError, match="CUDA kernels were built from other sources"):
        choose_device("cuda", "native")
