"""`python -m bench.scaling TABLE` prints a table of docs/scaling.md.

Each row runs the command on a planted graph, from its file to `assignments.csv`.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import psutil

from tests.support import ROOT, launched

CLUSTERS, LINKS_PER_NODE, RANDOM_SHARE, SIGNAL = 20, 10, 0.3, 0.28
_FOLDER = TemporaryDirectory()


@cache
def planted(n: int, width: int = 64, links_per_node: int = LINKS_PER_NODE) -> Path:
    rng, count = np.random.default_rng(0), n * links_per_node
    classes, sources = rng.integers(CLUSTERS, size=n), rng.integers(n, size=count)
    sizes, own = np.bincount(classes), classes[sources]
    peers = classes.argsort()[(sizes.cumsum() - sizes)[own] + rng.integers(sizes[own])]
    targets = np.where(rng.random(count) < RANDOM_SHARE, rng.integers(n, size=count), peers)
    x = rng.standard_normal((n, width), np.float32)
    x += (SIGNAL * rng.standard_normal((CLUSTERS, width), np.float32))[classes]
    path = Path(_FOLDER.name, f"{n}-{width}-{links_per_node}.npz")
    np.savez(path, x=x, edge_index=np.stack([sources, targets]), y=classes)
    return path


class Run(NamedTuple):
    seconds: float
    peaks: list[float]  # each rank's resident memory, in MB
    traffic: float  # all that passed through the loopback interface, in MB
    summary: dict[str, Any]


def run(data: Path, ranks: int = 1, options: str = "") -> Run:
    def carried() -> int:
        return psutil.net_io_counters(pernic=True)["lo"].bytes_recv

    out = Path(_FOLDER.name, "out")
    words = [data, "--out", out, "--overwrite", "--quiet", "--no-report", *options.split()]
    command, environment = launched(ranks, "tests.command_memory", *words)
    before, began = carried(), perf_counter()
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    seconds, traffic = perf_counter() - began, (carried() - before) / 1e6
    if done.returncode:
        sys.exit(done.stderr)
    peaks = [float(peak) for _, peak in sorted(re.findall(r"rank (\d+): (\d+) MB", done.stdout))]
    return Run(seconds, peaks, traffic, json.loads((out / "run.json").read_text()))
