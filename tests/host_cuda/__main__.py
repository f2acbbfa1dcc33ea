"""`python -m tests.host_cuda [PYTEST ARGUMENTS]` runs the CUDA tests without a GPU.

It compiles csrc/cuda/ for the host and starts pytest under AddressSanitizer, which then also guards
the ends of every tensor.
"""

import os
import subprocess
import sys
import sysconfig
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parent.parent
BUILD = ROOT / "build" / "host_cuda"


def runtime(name):
    compiler = os.environ.get("CXX", "c++")
    return subprocess.check_output([compiler, f"-print-file-name={name}"], text=True).strip()


if __name__ == "__main__":
    os.environ["PATH"] = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    configure = ["cmake", "-GNinja", "-S", HERE, "-B", BUILD, "--log-level=WARNING"]
    subprocess.run([*configure, f"-DPython_EXECUTABLE={sys.executable}"], check=True)
    subprocess.run(["cmake", "--build", BUILD], check=True)
    environment = os.environ | {
        # The sanitizer must find the C++ runtime at its start, or it cannot pass exceptions on.
        "LD_PRELOAD": f"{runtime('libasan.so')} {runtime('libstdc++.so')}",
        # Fresh memory is all ones: NaN as a float, and -1 as an index.
        "ASAN_OPTIONS": "detect_leaks=0:detect_stack_use_after_return=0:abort_on_error=1:"
        "malloc_fill_byte=255:max_malloc_fill_size=1000000000:malloc_context_size=0:redzone=64",
        "UBSAN_OPTIONS": "abort_on_error=1",
        "OMP_NUM_THREADS": "1",
    }
    # --capture=sys lets a sanitizer's report through as it ends the process.
    options = ["-m", "cuda and not large", f"--host-cuda={BUILD}", "--capture=sys"]
    command = [sys.executable, "-m", "pytest", *options, *sys.argv[1:]]
    sys.exit(subprocess.run(command, cwd=ROOT, env=environment, check=False).returncode != 0)
