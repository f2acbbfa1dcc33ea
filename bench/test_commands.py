"""Whole commands, from the start of Python to the last file, beside scripts for the same job."""

import re
import subprocess
import sys
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import pandas as pd
import pytest

from bench.synthetic import cells, planted
from dcpfast.core.metrics import label_scores
from tests.support import ROOT, public_file

OURS = {
    "dcpfast": ["--no-report"],
    "dcpfast, with its report": [],
    "dcpfast, finding the count": ["--no-report", "-k", "auto"],
}
SCRIPTS = {  # the file, and a library that it needs
    "Two averaging steps and k-means": ("averaged_kmeans.py", "sklearn"),
    "igraph's Leiden": ("igraph_leiden.py", "igraph"),
    "scanpy's neighbors and Leiden": ("scanpy_leiden.py", "scanpy"),
}
IMPORT = "`import torch` alone"
# The title, the data, a small file to warm up on, and the turns of each contender.
CASES = {
    "million": (
        "1,000,000 planted nodes",
        lambda: (planted(10**6), planted(10**4)),
        dict.fromkeys([*OURS, "Two averaging steps and k-means"], 3) | {"igraph's Leiden": 1},
    ),
    "cells": (
        "200,000 cells without links",
        lambda: (cells(200_000), cells(10**4)),
        {"dcpfast": 3, "dcpfast, finding the count": 3, "scanpy's neighbors and Leiden": 1},
    ),
    "cora": (
        "cora",
        lambda: (public_file("data/cora.npz"),) * 2,
        {"dcpfast, with its report": 9, IMPORT: 9},
    ),
}


def arguments(contender, data, out, device):
    if contender == IMPORT:
        return ["-c", "import torch"]
    if contender in OURS:
        return ["-m", "dcpfast.train", data, "--out", out, "--device", device, *OURS[contender]]
    script, library = SCRIPTS[contender]
    if not find_spec(library):
        pytest.skip(f"{library} is not installed")
    return [ROOT / "bench" / "scripts" / script, data, out / "assignments.csv"]


def measured(words):
    """Return the seconds and the peak MB of a Python process."""
    command, began, peak = [sys.executable, *map(str, words)], perf_counter(), 0
    with subprocess.Popen(command, cwd=ROOT, stdout=subprocess.DEVNULL) as process:
        while process.returncode is None:
            status = Path(f"/proc/{process.pid}/status").read_text()
            peak = max([peak, *map(int, re.findall(r"VmHWM:\s*(\d+)", status))])
            with suppress(subprocess.TimeoutExpired):
                process.wait(0.01)
    assert process.returncode == 0
    return perf_counter() - began, peak * 1024 / 1e6


@pytest.mark.parametrize("case", CASES)
def test_whole(row, device, tmp_path, case):
    title, files, turns = CASES[case]
    (data, small), out = files(), tmp_path / "out"
    runs, scores = {contender: [] for contender in turns}, {}

    def run(contender, data):
        out.mkdir(exist_ok=True)
        for file in out.iterdir():
            file.unlink()
        return measured(arguments(contender, data, out, device))

    for contender in turns:
        run(contender, small)  # fills the caches of bytecode, and numba's
    for turn in range(max(turns.values())):
        for contender in (name for name, count in turns.items() if turn < count):
            runs[contender].append(run(contender, data))
            if contender != IMPORT:
                clusters = pd.read_csv(out / "assignments.csv")["cluster"].to_numpy()
                found = label_scores(labels_of(data), clusters)
                scores[contender] = found | {"clusters": len(np.unique(clusters))}
    row["title"], row["contenders"] = title, {}
    for contender, figures in runs.items():
        seconds, megabytes = map(median, zip(*figures, strict=True))
        row["contenders"][contender] = {"seconds": seconds, "megabytes": megabytes}
        row["contenders"][contender] |= scores.get(contender, {})


def labels_of(data):
    with np.load(data) as arrays:
        return arrays["y" if "y" in arrays else "labels"]
