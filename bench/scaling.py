"""`python -m bench.scaling TABLE` prints a table of docs/results/scaling.md.

Each row runs the command on a planted graph, from its file to `assignments.csv`.
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from functools import cache
from itertools import product
from pathlib import Path
from time import perf_counter
from typing import Any, NamedTuple

import numpy as np
import psutil

from bench import cost_model
from bench.synthetic import CLUSTERS, FOLDER, LINKS_PER_NODE, planted
from tests.support import ROOT, launched

_SHORT = "--epochs 2"
NO_START = "--init pretrain --set pretrain_epochs=0"  # so that only the epochs count


class Run(NamedTuple):
    seconds: float
    peak: float  # the largest resident memory of any rank, in MB
    traffic: float  # all that passed through the loopback interface, in MB
    summary: dict[str, Any]

    @property
    def epoch(self) -> float:
        return self.summary["seconds"]["train"] / self.summary["epochs"]


@cache
def run(data: Path, ranks: int = 1, options: str = "", turn: int = 0, report: bool = False) -> Run:
    """Only another `turn` runs the same command again."""

    def carried() -> int:
        return psutil.net_io_counters(pernic=True)["lo"].bytes_recv

    out = Path(FOLDER.name, "out")
    words = [data, "--out", out, "--overwrite", "--quiet", *options.split()]
    words += ["--no-report"] * (not report)
    command, environment = launched(ranks, "tests.command_memory", *words)
    before, began = carried(), perf_counter()
    done = subprocess.run(command, env=environment, cwd=ROOT, capture_output=True, text=True)
    seconds, traffic = perf_counter() - began, (carried() - before) / 1e6
    if done.returncode:
        sys.exit(done.stderr)
    peak = max(map(float, re.findall(r"rank \d+: (\d+) MB", done.stdout)))
    return Run(seconds, peak, traffic, json.loads((out / "run.json").read_text()))


Rows = Iterator[list[str]]  # the first has the titles


def runs() -> Rows:
    yield ["Nodes", "Ranks", "Batch", "Time, s", "Epoch, s", "NMI", "Peak, MB", "Model, MB"]
    for n, ranks, size in [(10**5, 1, 0), (10**6, 1, 0), (10**6, 1, 2**16), (10**6, 2, 0)]:
        done = run(planted(n), ranks, f"--batch-size {size}" * bool(size))
        model = cost_model.memory(n, n * LINKS_PER_NODE, 64, CLUSTERS, ranks, size) / 1e6
        yield [
            *(f"{n:,}", str(ranks), f"{size:,}" * bool(size)),
            *(f"{done.seconds:.1f}", f"{done.epoch:.2f}", f"{done.summary['metrics']['nmi']:.4f}"),
            *(f"{done.peak:,.0f}", f"{model:,.0f}"),
        ]


def shares() -> Rows:
    """The memory beyond that of the same command on a tiny graph, which is the libraries'."""
    yield ["Nodes", "Attributes", "Links", "One process, MB", "Each of two ranks, MB", "Share"]
    for n, width, per_node in [
        (10**5, 64, 10),
        (10**6, 64, 10),
        (60_000, 2000, 10),
        (10**6, 16, 40),
    ]:
        one, two = (
            run(planted(n, width, per_node), ranks, _SHORT).peak
            - run(planted(1000), ranks, _SHORT).peak
            for ranks in (1, 2)
        )
        sizes = n, width, n * per_node, one, two
        yield [*(f"{size:,.0f}" for size in sizes), f"{two / one:.0%}"]


def methods() -> Rows:
    yield ["Method", "Epoch, s", "In batches, s", "Peak, MB", "In batches, MB"]
    for method in "dcp-dec", "scgc", "scgc-star":
        options = f"--method {method} --epochs 3 {NO_START}"
        both = [run(planted(10**5), 1, options + size) for size in ("", " --batch-size 4096")]
        yield [f"`{method}`", *(f"{r.epoch:.1f}" for r in both), *(f"{r.peak:,.0f}" for r in both)]


def cores() -> Rows:
    """SCGC* on the same two cores, as one process and as two ranks. The median of turns counts."""
    yield ["Nodes", "Hops", "One process, s", "Two ranks, s", "Ratio"]
    for (n, epochs), hops in product([(20_000, 10), (100_000, 4)], [1, 4]):
        options = f"--method scgc-star --epochs {epochs} {NO_START} --set n_init=1"
        options += f" --set hops={hops} --set tau=0.25"
        turns = [
            [run(planted(n), ranks, options, turn).epoch for ranks in (1, 2)] for turn in range(3)
        ]
        one, two = np.median(turns, axis=0)
        yield [f"{n:,}", str(hops), *(f"{x:.2f}" for x in (one, two, two / one))]


def traffic() -> Rows:
    """An epoch's is the difference between two runs."""
    yield ["Method", "Ranks", "An epoch, MB", "Model, MB", "The rest of a run, MB"]
    for method, ranks in [("auto", 2), ("auto", 3), ("dcp-dec", 2), ("scgc-star", 2)]:
        options = f"--method {method}" + f" {NO_START}" * (method != "auto")
        short, long = (run(planted(50_000), ranks, f"{options} --epochs {e}") for e in (1, 5))
        epoch = (long.traffic - short.traffic) / 4
        model = cost_model.traffic(method, 50_000, 64, CLUSTERS, ranks) / 1e6
        yield [
            f"`{method}`",
            str(ranks),
            *(f"{x:.1f}" for x in (epoch, model, short.traffic - epoch)),
        ]


def estimate() -> Rows:
    yield [
        "Ranks",
        "Batch",
        "Each rank, GB",
        "The first, at the end, GB",
        "Received in an epoch, GB",
    ]
    sizes = 10**8, 10**8 * LINKS_PER_NODE, 64, CLUSTERS
    for ranks, size in [(1, 0), (1, 2**16), (8, 0), (64, 0)]:
        figures = [
            cost_model.memory(*sizes, ranks, size),
            cost_model.collected(*sizes, ranks),
            cost_model.traffic("auto", sizes[0], *sizes[2:], ranks) / ranks,
        ]
        shown = figures if ranks > 1 else [figures[0], 0, 0]
        yield [str(ranks), f"{size:,}" * bool(size), *(f"{x / 1e9:.0f}" * (x > 0) for x in shown)]


def print_rows(rows: Rows) -> None:
    titles = next(rows)
    print(f"| {' | '.join(titles)} |\n|{'--:|' * len(titles)}")
    for row in rows:
        print(f"| {' | '.join(row)} |", flush=True)
    print()


if __name__ == "__main__":
    tables = {table.__name__: table for table in (runs, shares, methods, cores, traffic, estimate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="+", choices=tables)
    for name in parser.parse_args().tables:
        print_rows(tables[name]())
