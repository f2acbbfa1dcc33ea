"""`python -m bench.commands` times whole commands on a GPU, and on the same machine's CPU.

Each runs once, from the start of Python to its last file, without the report.
"""

import argparse
import json
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import torch

from bench.measure import hardware
from bench.scaling import run
from bench.synthetic import planted
from tests.support import PUBLIC_FILES


def without_links(path: Path) -> Path:
    data, table = np.load(path), path.with_stem(f"{path.stem}-table")
    np.savez(table, x=data["x"], y=data["y"])
    return table


def jobs() -> Iterator[tuple[str, Path, str]]:
    """Yield a title, the data and the options. Public graphs are left out if they are missing."""
    for name, method in [("cora", "auto"), ("citeseer", "dcp-dec")]:
        if (path := PUBLIC_FILES / "data" / f"{name}.npz").exists():
            yield f"`{method}`, {name}", path, f"--method {method}"
    yield "`auto`, 100,000 planted rows without links", without_links(planted(10**5)), ""
    for n in (10**5, 300_000, 10**6):
        yield f"`auto`, {n:,} planted nodes", planted(n), ""


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--json", type=Path, help="a file for the same figures")
    asked = parser.parse_args()
    devices, rows = (asked.device, "cpu"), []
    report = {"hardware": [hardware(torch.device(name)) for name in devices], "rows": rows}
    print(" against ".join(report["hardware"]), end="\n\n")
    print("| Command | GPU, s | CPU, s | NMI on the GPU | NMI on the CPU |\n|---|--:|--:|--:|--:|")
    for title, data, options in jobs():
        runs = [run(data, 1, f"{options} --device {name}") for name in devices]
        seconds, nmi = [r.seconds for r in runs], [r.summary["metrics"]["nmi"] for r in runs]
        stages = [r.summary["seconds"] for r in runs]
        rows.append({"case": title, "seconds": seconds, "nmi": nmi, "stages": stages})
        cells = [title, *(f"{s:.1f}" for s in seconds), *(f"{score:.3f}" for score in nmi)]
        print(f"| {' | '.join(cells)} |", flush=True)
        if asked.json:
            asked.json.write_text(json.dumps(report))
