"""What the build decides about CUDA, and what it says. Nothing here downloads anything."""

import ctypes
import importlib
import os
import platform
import re
import shutil
import subprocess
import sys
import sysconfig

import pytest

from tests.support import ROOT

PATH = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
WHEELS = "cuda-toolkit[nvcc,nvvm,crt,cccl,cudart]==13.0.*"
KNOWN = {11: [35, 50, 75, 80], 12: [50, 70, 75, 80, 86, 90], 13: [75, 80, 86, 90, 100, 120, 121]}
VARIABLES = ["DCPFAST_CUDA", "CUDACXX", "CUDA_HOME", "CUDA_PATH", "CUDAARCHS", "CUDAHOSTCXX"]

# The calls of libcuda that the build makes. CARDS holds numbers such as 86.
DRIVER = """
static const int cards[] = {CARDS 0}, count = sizeof cards / sizeof *cards - 1;
int cuInit(unsigned flags) { return count ? 0 : 100; }
int cuDriverGetVersion(int* version) { *version = VERSION; return 0; }
int cuDeviceGetCount(int* result) { *result = count; return 0; }
int cuDeviceGet(int* device, int ordinal) { *device = ordinal; return 0; }
int cuDeviceGetAttribute(int* value, int attribute, int device) {
  *value = attribute == 75 ? cards[device] / 10 : attribute == 76 ? cards[device] % 10 : -1;
  return 0;
}
"""
NVCC = """#!/bin/sh
case "$*" in
  *--version) echo "Cuda compilation tools, release {major}.0, V{major}.0.88" ;;
  *--list-gpu-code) printf 'sm_%s\\n' {known} ;;
  *-ccbin=older-g++*) ;;
  *) {compile} ;;
esac
"""
REJECT = r"printf '%s\n' 'In file x' '#error -- unsupported \GNU; version!' >&2; exit 1"


def write_driver(folder, major, cards):
    macros = [f"-DVERSION={major}040", "-DCARDS=" + "".join(f"{card}," for card in cards)]
    command = ["cc", "-shared", "-fPIC", *macros, "-xc", "-", "-o", folder / "libcuda.so.1"]
    subprocess.run(command, input=DRIVER, text=True, env={"PATH": PATH}, check=True)


def write_nvcc(home, major, compile):
    nvcc = home / "bin" / "nvcc"
    nvcc.parent.mkdir(parents=True)
    known = " ".join(map(str, KNOWN[major]))
    nvcc.write_text(NVCC.format(major=major, known=known, compile=compile))
    nvcc.chmod(0o755)
    return nvcc


class Machine:
    """Linux with no driver and no nvcc, until a test adds them."""

    def __init__(self, folder, patch):
        self.folder, self.patch = folder, patch
        patch.syspath_prepend(ROOT / "cmake")
        self.toolkit = importlib.import_module("toolkit")
        load = ctypes.CDLL
        for name in VARIABLES:
            patch.delenv(name, raising=False)
        patch.setenv("PATH", str(folder / "path" / "bin"))
        patch.setattr(self.toolkit, "DEFAULT_HOME", str(folder / "default"))
        patch.setattr(self.toolkit, "WHEEL", "mock-nvcc")
        patch.setattr(ctypes, "CDLL", lambda name: load(str(folder / name)))
        patch.setattr(platform, "libc_ver", lambda: ("glibc", "2.36"))
        patch.setattr(platform, "machine", lambda: "x86_64")

    def add_driver(self, major, cards):
        write_driver(self.folder, major, cards)

    def add_nvcc(self, home, major=13, compile=":"):
        return write_nvcc(self.folder / home, major, compile)

    def add_wheels(self, compile=":"):
        nvcc = self.add_nvcc("site/nvidia/cu13", compile=compile)
        (self.folder / "site" / "mock_nvcc-13.0.dist-info").mkdir()
        (self.folder / "site" / "mock_nvcc-13.0.dist-info" / "METADATA").write_text("Name: mock")
        self.patch.syspath_prepend(self.folder / "site")
        return nvcc


@pytest.fixture
def machine(tmp_path, monkeypatch):
    return Machine(tmp_path, monkeypatch)


@pytest.mark.parametrize(
    ("wanted", "driver", "nvcc", "fetches"),
    [
        ("", (13, [90]), None, True),
        ("auto", (14, [60, 90]), None, True),
        ("", (13, [90]), 11, True),
        ("1", None, None, True),
        ("", None, None, False),
        ("", (13, []), None, False),
        ("0", (13, [90]), None, False),
        ("1", (13, [90]), 12, False),
        ("1", (12, [90]), None, False),
        ("1", (13, [70]), None, False),
    ],
)
def test_the_wheels_are_fetched_only_where_they_help(machine, wanted, driver, nvcc, fetches):
    machine.patch.setenv("DCPFAST_CUDA", wanted)
    if driver:
        machine.add_driver(*driver)
    if nvcc:
        machine.add_nvcc("path", nvcc)
    assert machine.toolkit.requirements() == [WHEELS] * fetches


@pytest.mark.parametrize("kind", ["wheel", "editable"])
def test_the_backend_asks_for_the_wheels(machine, kind):
    hook = f"get_requires_for_build_{kind}"
    machine.patch.setattr(f"setuptools.build_meta.{hook}", lambda settings: ["its own"])
    machine.patch.setenv("DCPFAST_CUDA", "1")
    assert getattr(importlib.import_module("backend"), hook)() == ["its own", WHEELS]


def test_a_new_glibc_gets_wheels_that_can_read_its_headers(machine):
    machine.add_driver(13, [90])
    machine.patch.setattr(platform, "libc_ver", lambda: ("glibc", "2.42"))
    assert machine.toolkit.requirements() == [WHEELS.replace("13.0", "13.4")]


@pytest.mark.parametrize(("name", "value"), [("machine", "ppc64le"), ("libc_ver", ("", ""))])
def test_a_platform_without_wheels_asks_for_none(machine, name, value):
    machine.add_driver(13, [90])
    machine.patch.setattr(platform, name, lambda: value)
    assert machine.toolkit.requirements() == []
    assert "needs Linux with glibc" in machine.toolkit.report()["reason"]


@pytest.mark.parametrize(
    ("driver", "asked", "reason"),
    [
        (None, "", "no GPU was found: DCPFAST_CUDA=1 fetches it"),
        ((11, [80]), "", "needs a newer NVIDIA driver"),
        ((12, [90]), "", "driver runs only 12: update the driver, or install a CUDA 12 toolkit"),
        ((13, [70]), "", "not sm_70: a CUDA 12 toolkit"),
        ((13, [90]), "61;90", "not sm_61"),
        ((13, [90]), "", f"pip install '{WHEELS}'"),
    ],
)
def test_without_a_compiler_the_reason_has_a_remedy(machine, driver, asked, reason):
    machine.patch.setenv("CUDAARCHS", asked)
    if driver:
        machine.add_driver(*driver)
    assert reason in machine.toolkit.report()["reason"]


def test_toolkits_are_tried_in_torchs_order_and_then_the_wheels(machine):
    homes = ["CUDA_HOME", "CUDA_PATH", "path", "default"]
    found = [*map(machine.add_nvcc, homes), machine.add_wheels()]
    for name in homes[:2]:
        machine.patch.setenv(name, str(machine.folder / name))
    for nvcc in found:
        assert machine.toolkit.report()["nvcc"] == str(nvcc)
        nvcc.unlink()


def test_cudacxx_is_the_only_one_tried(machine):
    machine.add_driver(13, [90])
    machine.add_nvcc("path")
    named = machine.add_nvcc("named")
    machine.patch.setenv("CUDACXX", f"{named} -O1")
    assert machine.toolkit.report()["nvcc"] == f"{named} -O1"
    named.unlink()
    assert "does not run" in machine.toolkit.report()["reason"]
    assert machine.toolkit.requirements() == []


@pytest.mark.parametrize("driver", [(12, [90]), (13, [70])])
def test_a_toolkit_too_new_for_the_driver_or_the_card_is_passed_over(machine, driver):
    machine.add_driver(*driver)
    too_new = machine.add_nvcc("path", 13)
    assert machine.toolkit.report()["reason"].startswith(str(too_new))
    older = machine.add_nvcc("default", 12)
    assert machine.toolkit.report()["nvcc"] == str(older)


def test_a_rejected_host_compiler_is_named_and_can_be_replaced(machine):
    machine.add_driver(13, [90])
    nvcc = machine.add_wheels(compile=REJECT)
    reason = machine.toolkit.report()["reason"]
    assert re.fullmatch(r".* fails \(#error -- unsupported .*CUDAHOSTCXX", reason)
    machine.patch.setenv("CUDAHOSTCXX", "older-g++")
    assert machine.toolkit.report()["nvcc"] == str(nvcc)


def test_the_wheels_runtime_is_put_on_the_linkers_path(machine):
    libraries = machine.add_wheels().parent.parent / "lib"
    libraries.mkdir()
    assert not machine.toolkit.report()["libraries"]
    (libraries / "libcudart_static.a").touch()
    assert machine.toolkit.report()["libraries"] == str(libraries)


@pytest.mark.parametrize(
    ("nvcc", "cards", "asked", "built"),
    [
        (13, [], "", "75-real;80-real;90-real;100-real;120"),
        (12, [], "", "75-real;80-real;90"),
        (13, [90], "", "90"),
        (13, [120, 86, 86], "", "86-real;120"),
        (12, [70], "", "70"),
        (13, [61, 86], "", "86"),
        (12, [120], "", "90"),
        (13, [70], "80;90-real", "80;90-real"),
    ],
)
def test_the_architectures_follow_the_cards(machine, nvcc, cards, asked, built):
    machine.add_driver(13, cards)
    machine.add_nvcc("path", nvcc)
    machine.patch.setenv("CUDAARCHS", asked)
    assert machine.toolkit.report()["architectures"] == built


def configure(folder, **variables):
    return subprocess.run(
        ["cmake", "-GNinja", "-S", ROOT, "-B", folder, f"-DPython_EXECUTABLE={sys.executable}"],
        env=os.environ | {"PATH": PATH, "CUDA_VISIBLE_DEVICES": "", "CUDAARCHS": ""} | variables,
        capture_output=True,
        text=True,
        check=False,
    )


@pytest.mark.parametrize(
    ("wanted", "builds", "message"),
    [
        ("", True, r"WITHOUT its CUDA kernels: .* unsupported \\GNU; version!"),
        ("0", True, "WITHOUT its CUDA kernels: DCPFAST_CUDA is 0"),
        ("1", False, r"DCPFAST_CUDA is 1, but .* unsupported \\GNU; version!"),
        ("yes", False, "DCPFAST_CUDA must be auto, 0 or 1, got 'yes'"),
    ],
)
def test_a_build_without_a_working_nvcc_says_so(tmp_path, wanted, builds, message):
    nvcc = write_nvcc(tmp_path, 13, REJECT)
    result = configure(tmp_path, CUDACXX=str(nvcc), DCPFAST_CUDA=wanted)
    assert re.search(message, " ".join(result.stderr.split()))
    assert (result.returncode == 0) == builds
    if builds:
        assert "_cuda" not in (tmp_path / "build.ninja").read_text()


@pytest.mark.skipif(not shutil.which("nvcc"), reason="it needs nvcc on PATH")
def test_cmake_takes_the_cards_from_the_driver(tmp_path):
    write_driver(tmp_path, 99, [89, 75])
    result = configure(tmp_path, DCPFAST_CUDA="1", LD_LIBRARY_PATH=str(tmp_path))
    assert result.returncode == 0, result.stderr
    rules = (tmp_path / "build.ninja").read_text()
    assert set(re.findall(r"code=\[(.*?)\]", rules)) == {"sm_75", "compute_89,sm_89"}
    assert "for sm_75, sm_89, compute_89" in rules
