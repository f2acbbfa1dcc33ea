"""`make gpu-check`: builds the kernels, checks and times them on a GPU, and writes one file.

It uses the installed packages and no network, and ends within eight minutes. The status is 0 if
every step passes. A missed speed target is reported, and fails nothing.
"""

import argparse
import json
import os
import signal
import subprocess
import sys
import sysconfig
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
DEVICE = "cuda"
LIMIT_SECONDS = 470


class Step(NamedTuple):
    name: str
    command: list
    limit: float = LIMIT_SECONDS
    is_needed_later: bool = False


def stages(scratch):
    """The steps of a stage run side by side. A benchmark has the machine to itself."""
    python, build = sys.executable, ROOT / "build" / "gpu_check"
    configure = ["env", "DCPFAST_CUDA=1", "cmake", "--fresh", "-GNinja", "-S", ROOT, "-B", build]
    places = [f"-DPython_EXECUTABLE={python}", f"-DCMAKE_LIBRARY_OUTPUT_DIRECTORY={ROOT}/dcpfast"]
    card = f"import torch; print(torch.__version__, torch.cuda.get_device_properties('{DEVICE}'))"
    check = [python, "-m", "dcpfast.check", "--device", DEVICE]
    pytest = [python, "-m", "pytest", "-q"]
    tests = ["env", "OMP_NUM_THREADS=2", *pytest, "-m", "cuda", "-n", "auto", "--maxprocesses=8"]
    # Without torch's cache each tensor is an allocation of its own, whose ends memcheck knows.
    sanitizer = ["env", "PYTORCH_NO_CUDA_MEMORY_CACHING=1", "compute-sanitizer"]
    sanitizer += ["--error-exitcode=1", "--kernel-name=kernel_substring=dcpfast"]
    # torch is slow to start, and makes API calls that it expects to fail.
    sanitizer += ["--launch-timeout=0", "--report-api-errors=no"]
    timed = (
        Step(name, [python, "-m", f"bench.{name}", "--device", DEVICE, "--json", scratch / name])
        for name in ("targets", "commands")
    )
    bench = [*pytest, "bench", "-m", "quick", "--device", DEVICE, f"--results={scratch}/bench"]
    limit = 210  # so that a slow check leaves the benchmarks their time
    return [
        [
            Step("gpu", [python, "-c", card], is_needed_later=True),
            Step("configure", [*configure, *places], is_needed_later=True),
        ],
        [Step("build", ["cmake", "--build", build], is_needed_later=True)],
        [
            Step("check", check, limit),
            Step("tests", tests, limit),
            Step("memcheck", [*sanitizer, "--tool=memcheck", "--padding=256", *check], limit),
            Step("racecheck", [*sanitizer, "--tool=racecheck", *check], limit),
        ],
        *([step] for step in timed),
        [Step("bench", [*bench, "--benchmark-max-time=0.2", "--benchmark-quiet"])],
    ]


def run_step(step, deadline):
    began, timed_out = monotonic(), False
    # cmake and ninja may be Python packages, in an environment that is not activated.
    path = sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            ["env", f"PATH={path}", *step.command],
            cwd=ROOT,
            stdout=log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        try:
            process.wait(min(step.limit, deadline - began))
        except subprocess.TimeoutExpired:
            timed_out = True
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)  # its workers too
        log.seek(0)
        output = log.read().splitlines()[-200:]
    outcome = "timed out" if timed_out else "failed" if process.wait() else "passed"
    return {"outcome": outcome, "seconds": round(monotonic() - began, 1), "output": output}


def run_stages(stages, deadline):
    """Return each step's result."""
    results = {step.name: {"outcome": "not run"} for stage in stages for step in stage}
    for stage in stages:
        with ThreadPoolExecutor(len(stage)) as pool:
            finished = list(pool.map(lambda step: run_step(step, deadline), stage))
        for step, result in zip(stage, finished, strict=True):
            results[step.name] = result
            print(f"== {step.name}: {result['outcome']} in {result['seconds']} s")
            print(*result["output"][-25:], sep="\n", flush=True)
        if monotonic() > deadline or any(
            step.is_needed_later and results[step.name]["outcome"] != "passed" for step in stage
        ):
            break
    return results


def figures(scratch):
    targets, commands, bench = (
        json.loads(path.read_text() or "{}") if path.exists() else {}
        for path in (scratch / "targets", scratch / "commands", scratch / "bench")
    )
    medians = {}
    for row in bench.get("rows", []):
        if {"contender", "seconds"} <= row.keys():
            medians.setdefault(row["title"], {})[row["contender"]] = 1000 * row["seconds"]
    return {"targets": targets, "commands": commands, "median_ms": medians}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--out", type=Path, default=ROOT / "runs" / "gpu-check.json")
    out = parser.parse_args().out
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        steps = run_stages(stages(Path(folder)), monotonic() + LIMIT_SECONDS)
        passed = all(step["outcome"] == "passed" for step in steps.values())
        report = {"passed": passed, **figures(Path(folder)), "steps": steps}
    out.write_text(json.dumps(report, indent=1) + "\n")
    print("", *(f"{name}: {step['outcome']}" for name, step in steps.items()), sep="\n")
    print(f"The results are in {out}")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
