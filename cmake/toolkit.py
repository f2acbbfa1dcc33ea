"""Chooses the nvcc and the architectures. Run as a script, it prints them for cuda.cmake.

It uses the standard library alone, since backend.py asks it what else the build needs.
"""

import ctypes
import importlib.metadata
import json
import os
import platform
import re
import shlex
import shutil
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

DEFAULT_HOME = "/usr/local/cuda"
COMMON_CARDS = (75, 80, 90, 100, 120)
WHEEL = "nvidia-cuda-nvcc"  # its counterpart for CUDA 12 holds ptxas, but no nvcc
WHEELS_MAJOR, WHEELS_OLDEST_CARD = 13, 75

# nvcc parses the host's headers itself, and fails on those that are too new for it.
PROBE = """
#include <algorithm>
#include <cmath>
#include <functional>
#include <memory>
#include <string>
int main() {}
"""


class Unsuitable(Exception):
    """Says why a compiler cannot be used, and what to do."""


class Driver(NamedTuple):
    major: int  # it runs what any nvcc up to this major version compiles
    cards: list[int]  # 86 stands for sm_86


class Choice(NamedTuple):
    nvcc: str
    architectures: str  # as CUDAARCHS takes them
    libraries: str  # a folder to add to the linker's path, if any


def find_driver() -> Driver | None:
    """Return None unless a card is visible."""
    try:
        cuda = ctypes.CDLL("libcuda.so.1")
    except OSError:
        return None
    version, count, card, major, minor = (ctypes.c_int() for _ in range(5))
    if cuda.cuInit(0) or cuda.cuDeviceGetCount(ctypes.byref(count)) or not count.value:
        return None
    cuda.cuDriverGetVersion(ctypes.byref(version))
    cards = []
    for ordinal in range(count.value):
        cuda.cuDeviceGet(ctypes.byref(card), ordinal)
        cuda.cuDeviceGetAttribute(ctypes.byref(major), 75, card)  # COMPUTE_CAPABILITY_MAJOR
        cuda.cuDeviceGetAttribute(ctypes.byref(minor), 76, card)  # COMPUTE_CAPABILITY_MINOR
        cards.append(10 * major.value + minor.value)
    return Driver(version.value // 1000, cards)


def candidates() -> list[str]:
    """List the installed compilers: in torch's order, and then that of NVIDIA's wheels."""
    if named := os.environ.get("CUDACXX"):
        return [named]
    homes = filter(None, map(os.environ.get, ["CUDA_HOME", "CUDA_PATH"]))
    places = [*(f"{home}/bin/nvcc" for home in homes), "nvcc", f"{DEFAULT_HOME}/bin/nvcc"]
    with suppress(importlib.metadata.PackageNotFoundError):
        wheel = importlib.metadata.distribution(WHEEL)
        places.append(str(wheel.locate_file(f"nvidia/cu{WHEELS_MAJOR}/bin/nvcc")))
    return list(dict.fromkeys(str(Path(p).absolute()) for p in map(shutil.which, places) if p))


def check_fit(major: int, oldest_card: int, driver: Driver | None) -> None:
    """Raise unless the driver and a card can run the output of such an nvcc."""
    if driver and driver.major < 12:
        raise Unsuitable("needs a newer NVIDIA driver: install version 580 or later")
    if driver and driver.major < major:
        raise Unsuitable(
            f"is of CUDA {major}, and the driver runs only {driver.major}: "
            f"update the driver, or install a CUDA {driver.major} toolkit"
        )
    asked = [int(number) for number in re.findall(r"\d+", os.environ.get("CUDAARCHS", ""))]
    needed = min(asked) if asked else max(driver.cards) if driver else oldest_card
    if needed < oldest_card:
        raise Unsuitable(
            f"compiles for sm_{oldest_card} and later, not sm_{needed}: "
            "a CUDA 12 toolkit goes back to sm_50"
        )


def architectures(known: list[int], driver: Driver | None) -> str:
    """The last one comes with PTX, which the driver compiles for a card that nvcc does not know."""
    if driver:
        usable = [card for card in driver.cards if card >= min(known)]
        chosen = {max(number for number in known if number <= card) for card in usable}
    else:
        chosen = set(COMMON_CARDS).intersection(known)
    return os.environ.get("CUDAARCHS") or "-real;".join(map(str, sorted(chosen)))


def examine(nvcc: str, driver: Driver | None) -> Choice:
    command = [nvcc] if shutil.which(nvcc) else shlex.split(nvcc)  # CUDACXX may hold options

    def run(*arguments: str) -> str:
        try:
            return subprocess.check_output(
                [*command, *arguments], stderr=subprocess.STDOUT, text=True, errors="replace"
            )
        except OSError as error:
            raise Unsuitable(f"does not run ({error.strerror})") from error
        except subprocess.CalledProcessError as error:
            lines = error.output.strip().splitlines() or ["no message"]
            first = next((line for line in lines if "error" in line), lines[0])
            raise Unsuitable(
                f"fails ({first.strip()}): if it rejects the host compiler, name another in "
                "CUDAHOSTCXX"
            ) from error

    release = re.search(r"release (\d+)\.", run("--version"))
    if not release or int(release[1]) < 12:
        raise Unsuitable("is not nvcc 12 or later")
    known = [int(number) for number in re.findall(r"sm_(\d+)", run("--list-gpu-code"))]
    check_fit(int(release[1]), min(known), driver)
    options = ["-std=c++17", *shlex.split(os.environ.get("CUDAFLAGS", ""))]
    lib = Path(shutil.which(command[0]) or "").parent.parent / "lib"
    libraries = str(lib) if (lib / "libcudart_static.a").exists() else ""
    if libraries:  # the wheels' nvcc looks only in lib64, which they lack
        options.append(f"-L{libraries}")
    if host := os.environ.get("CUDAHOSTCXX"):
        options.append(f"-ccbin={host}")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "probe.cu").write_text(PROBE)
        run(*options, f"{folder}/probe.cu", "-o", f"{folder}/probe")
    return Choice(nvcc, architectures(known, driver), libraries)


def choose(driver: Driver | None) -> Choice:
    """Take the first installed compiler that suits this machine."""
    reasons = []
    for nvcc in candidates():
        try:
            return examine(nvcc, driver)
        except Unsuitable as reason:
            reasons.append(f"{nvcc} {reason}")
    raise Unsuitable(". ".join(reasons) or "no nvcc was found")


def wheels(driver: Driver | None) -> str:
    """Return the requirement that brings a compiler for this machine."""
    library, version = platform.libc_ver()
    if library != "glibc" or platform.machine() not in ("x86_64", "aarch64"):
        raise Unsuitable("needs Linux with glibc on x86-64 or Arm64: install a CUDA toolkit")
    check_fit(WHEELS_MAJOR, WHEELS_OLDEST_CARD, driver)
    if not driver and os.environ.get("DCPFAST_CUDA") != "1":
        raise Unsuitable("is not fetched, since no GPU was found: DCPFAST_CUDA=1 fetches it")
    # CI checks 13.0, but its headers clash with those of glibc 2.42. cuda-toolkit pins the parts
    # to one release, which nvidia-cuda-nvcc does not.
    minor = 0 if tuple(map(int, version.split(".")[:2])) < (2, 42) else 4
    return f"cuda-toolkit[nvcc,nvvm,crt,cccl,cudart]=={WHEELS_MAJOR}.{minor}.*"


def requirements() -> list[str]:
    """Return what to download before the build. Where that is nothing, `report` says why."""
    if os.environ.get("DCPFAST_CUDA") == "0" or os.environ.get("CUDACXX"):
        return []
    driver = find_driver()
    try:
        needed = wheels(driver)
    except Unsuitable:
        return []
    try:
        choose(driver)
    except Unsuitable:
        return [needed]
    return []


def report() -> dict[str, str]:
    driver = find_driver()
    try:
        return choose(driver)._asdict()
    except Unsuitable as error:
        reason = str(error)
    if os.environ.get("CUDACXX"):
        return {"reason": f"{reason}. No other nvcc is tried while CUDACXX is set"}
    try:
        needed = wheels(driver)
        importlib.metadata.distribution(WHEEL)
    except Unsuitable as error:
        reason += f". The nvcc in NVIDIA's wheels {error}"
    except importlib.metadata.PackageNotFoundError:  # without pip, or its build isolation
        reason += f". To get one, run pip install '{needed}'"
    return {"reason": reason}


if __name__ == "__main__":
    print(json.dumps(report()))
