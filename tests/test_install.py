"""What an installation needs of the machine, and what it does not."""

import os
import re
import runpy
import subprocess
import sys
import sysconfig
from contextlib import nullcontext
from pathlib import Path

import pytest
import setuptools

from dcpfast.ops import _native
from tests.support import ROOT


@pytest.mark.skipif(sys.platform != "linux", reason="it reads ELF files")
def test_the_modules_do_not_link_torch():
    """So they work under another release of it than the one they were built beside."""
    own = Path(_native._cpu.__file__)
    for module in {own, *own.parent.glob("_cuda*.so")}:
        headers = subprocess.check_output(["objdump", "-p", module], text=True)
        needed = re.findall(r"NEEDED\s+(\S+)", headers)
        assert "libc.so.6" in needed
        assert not [name for name in needed if re.search("torch|c10", name)]


def test_a_build_without_a_compiler_says_what_to_install(tmp_path):
    scripts = sysconfig.get_path("scripts")
    result = subprocess.run(
        ["cmake", "-GNinja", "-S", ROOT, "-B", tmp_path],
        env=os.environ | {"PATH": scripts + os.pathsep + os.environ["PATH"], "CXX": "/no/c++"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode
    assert "needs a C++17 compiler, GCC or Clang. Install" in " ".join(result.stderr.split())


@pytest.mark.parametrize(
    ("wanted", "editable", "cpu_status", "installs"),
    [("", False, 0, True), ("1", False, 0, False), ("", True, 0, False), ("", False, 1, False)],
)
def test_only_a_default_install_goes_on_if_the_cuda_kernels_do_not_compile(
    tmp_path, monkeypatch, wanted, editable, cpu_status, installs
):
    cmake = tmp_path / "cmake"
    cmake.write_text(f'#!/bin/sh\ncase "$*" in *_cpu) exit {cpu_status};; --build*) exit 1;; esac')
    cmake.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("DCPFAST_CUDA", wanted)
    monkeypatch.setattr(setuptools, "setup", lambda **settings: None)
    command = runpy.run_path(ROOT / "setup.py")["CMakeBuild"](setuptools.Distribution())
    command.build_lib = command.build_temp = str(tmp_path)
    command.extensions, command.editable_mode = [], editable
    with nullcontext() if installs else pytest.raises(subprocess.CalledProcessError):
        command.build_extensions()
