"""What the build decides about CUDA, and what it says."""

import os
import subprocess
import sys
import sysconfig

import pytest

from tests.support import ROOT


@pytest.mark.parametrize(
    ("wanted", "builds", "message"),
    [
        ("", True, "WITHOUT its CUDA kernels: no working nvcc was found"),
        ("0", True, "WITHOUT its CUDA kernels: DCPFAST_CUDA is 0"),
        ("1", False, "DCPFAST_CUDA is 1, but no working nvcc was found"),
        ("yes", False, "DCPFAST_CUDA must be auto, 0 or 1, got 'yes'"),
    ],
)
def test_a_build_without_nvcc_says_so(tmp_path, wanted, builds, message):
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    result = subprocess.run(
        ["cmake", "-GNinja", "-S", ROOT, "-B", tmp_path, f"-DPython_EXECUTABLE={sys.executable}"],
        env=os.environ | {"PATH": path, "CUDACXX": "/no/nvcc", "DCPFAST_CUDA": wanted},
        capture_output=True,
        text=True,
        check=False,
    )
    assert message in " ".join(result.stderr.split())
    assert (result.returncode == 0) == builds
    if builds:
        assert "_cuda" not in (tmp_path / "build.ninja").read_text()
