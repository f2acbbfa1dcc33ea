"""`python -m bench.reading` times the way from two CSV files to what training takes."""

from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from timeit import timeit

import numpy as np
import pandas as pd
import torch

from bench.measure import hardware
from dcpfast.core.devices import HOST
from dcpfast.io.dataset import Request
from dcpfast.io.read import read_dataset
from dcpfast.preprocessing.prepared import prepare

SIZES, LINKS_PER_NODE, ROUNDS = (100_000, 1_000_000), 10, 3
CASES = {  # a prefix for the ids, the columns of numbers, and whether there are weights
    "Numbers for ids, 8 numbers and a category": ("", 8, False),
    "Numbers for ids, 64 numbers and a category, weights": ("", 64, True),
    "Text for ids, 8 numbers and a category": ("user", 8, False),
}


def write(folder, n, prefix, width, is_weighted):
    rng = np.random.default_rng(0)
    ids = rng.permutation(n)
    ids = np.char.add(prefix, ids.astype(str)).astype(object) if prefix else ids
    nodes = pd.DataFrame(rng.standard_normal((n, width)).round(4)).add_prefix("x")
    nodes.insert(0, "id", ids)
    nodes["kind"] = rng.choice(["red", "green", "blue", "gray"], n)
    nodes.to_csv(folder / "nodes.csv", index=False)
    links = pd.DataFrame(ids[rng.integers(n, size=(LINKS_PER_NODE * n, 2))])
    links.columns = ["source", "target"]
    if is_weighted:
        links["weight"] = rng.uniform(0.1, 9, len(links)).round(2)
    links.to_csv(folder / "edges.csv", index=False)


def parse(folder):
    return [pd.read_csv(folder / name) for name in ("nodes.csv", "edges.csv")]


def load(folder):
    data = read_dataset(folder / "nodes.csv", Request(str(folder / "edges.csv")))
    return prepare(data.attributes, data.links, "auto", HOST)


def main():
    print(f"{hardware(torch.device('cpu'))}, pandas {pd.__version__}\n")
    print("| Table | Nodes | `pandas.read_csv` | dcpfast | Ratio |\n|---|--:|--:|--:|--:|")
    for title, case in CASES.items():
        for n in SIZES:
            with TemporaryDirectory() as name:
                write(Path(name), n, *case)
                runs = [partial(run, Path(name)) for run in (parse, load)]
                rounds = [[timeit(run, number=1) for run in runs] for _ in range(ROUNDS)]
            theirs, ours = map(median, zip(*rounds, strict=True))
            print(f"| {title} | {n:,} | {theirs:.2f} s | {ours:.2f} s | {ours / theirs:.1f} |")


if __name__ == "__main__":
    main()
