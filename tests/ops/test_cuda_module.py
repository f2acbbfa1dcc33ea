"""The module that nvcc builds. None of this needs a GPU."""

import os
import re
import struct
import subprocess

import pytest
import torch

from dcpfast.ops import _native
from tests.support import ROOT

PTX, MACHINE_CODE = 1, 2


@pytest.fixture
def module():
    try:
        return _native.cuda_module()
    except ImportError:
        if os.environ.get("DCPFAST_CUDA") == "1":
            raise
        pytest.skip("the CUDA kernels were not built")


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


def test_every_op_is_compiled_for_the_architectures_asked_for(module, tmp_path):
    section = ["objcopy", "-Obinary", "--only-section=.nv_fatbin", module.__file__]
    subprocess.run([*section, tmp_path / "fatbins"], check=True)
    found = list(images((tmp_path / "fatbins").read_bytes()))
    asked = module.build.partition(" for ")[2]
    named = re.findall(r"(sm|compute)_(\d+)", asked)
    wanted = {(MACHINE_CODE if kind == "sm" else PTX, int(number)) for kind, number in named}
    if asked in ("native", "all", "all-major"):  # nvcc chose
        wanted = found[0]
    assert wanted
    assert found == [wanted] * len(list((ROOT / "csrc" / "cuda").glob("*.cu")))


def test_an_error_of_the_cuda_runtime_is_raised(module):
    with pytest.raises(RuntimeError, match=r"cannot launch a CUDA kernel: \w+"):
        module.Stream(9999, 0, torch.empty)


def test_a_stale_module_says_how_to_rebuild(module, monkeypatch):
    monkeypatch.setattr(module, "source_hash", "older")
    _native.cuda_module.cache_clear()
    with pytest.raises(ImportError, match="CUDA kernels were built from other sources"):
        _native.kernels_for(torch.device("cuda"))
