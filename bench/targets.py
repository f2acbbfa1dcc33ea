"""`python -m bench.targets` times the cases that have a target, as a table.

An op's time is the median of its forward and backward pass in float32. It includes the launches
from Python, which a captured epoch does not pay. The targets are for an H100; that of `spmm_values`
is for a CPU too.
"""

import argparse
import json
from functools import partial
from itertools import product
from pathlib import Path
from statistics import median
from timeit import repeat

import numpy as np
import scipy.sparse as sp
import torch
from torch.utils.benchmark import Timer

from bench import cases
from bench.measure import Peak, check_agreement, hardware
from bench.synthetic import CLUSTERS, planted
from dcpfast import DCPDEC, GraphClustering
from dcpfast.core.metrics import label_scores
from dcpfast.estimators.resources import choose_device
from dcpfast.io.read import read_dataset
from tests.support import PUBLIC_FILES, links_of


def milliseconds(run):
    timer = Timer("run()", globals={"run": run}, num_threads=torch.get_num_threads())
    return 1000 * timer.blocked_autorange(min_run_time=1).median


def against(device, case, rival, name, least):
    run, baseline = (case.prepare(contender, device) for contender in ("dcpfast", rival))
    check_agreement(baseline(), run())
    ms, theirs = milliseconds(run), milliseconds(baseline)
    target, met = f"{least} x {name}", theirs / ms >= least
    return {"case": case.title, "ms": ms, "baseline_ms": theirs, "target": target, "met": met}


def within(case, ms, most):
    return {"case": case, "ms": ms, "baseline_ms": None, "target": f"{most} ms", "met": ms <= most}


def contrast(device):
    case = cases.contrast(100_000)
    yield within(case.title, milliseconds(case.prepare("dcpfast", device)), 25)
    yield against(device, cases.contrast(20_000), "compiled", "the compiled reference", 10)


def cluster_kl(device):
    for n, k in cases.ASSIGNMENTS:
        yield against(device, cases.cluster_kl(n, k), "compiled", "the compiled reference", 3)


def spmm(device):
    for power_law, d in product((False, True), (10, 64, 256)):
        case = cases.spmm(100_000, 20, d, power_law)
        yield against(device, case, "algebra", "torch's CSR product", 1)


def added_megabytes(run, device):
    peak = Peak(device)
    run()
    return peak.megabytes()


def spmm_values(device):
    case = cases.spmm_values(100_000, 20, 64)
    row = against(device, case, "eager", "gather and scatter", 3)
    runs = [case.prepare(contender, device) for contender in ("dcpfast", "eager")]
    for run in runs:
        run()  # makes what is kept from pass to pass
    ours, theirs = (added_megabytes(run, device) for run in runs)
    target = f"{row['target']}, in a tenth of its added memory ({ours:,.0f} of {theirs:,.0f} MB)"
    yield row | {"target": target, "met": row["met"] and 10 * ours <= theirs}


def citeseer():
    if (path := PUBLIC_FILES / "data" / "citeseer.npz").exists():
        data = read_dataset(path)
        return "citeseer", data.attributes, data.links
    rng, n = np.random.default_rng(0), 3_327
    words = sp.csr_array(rng.random((n, 3_703)) < 0.0085)
    return "random data of citeseer's size", words, links_of(rng.integers(n, size=(4_552, 2)), n)


def training(device):
    """The time includes the warm-up and the capture of the CUDA graph."""
    name, attributes, links = citeseer()
    model = DCPDEC.from_preset("citeseer", n_clusters=6, epochs=200, device=device, random_state=0)
    seconds = [model.fit(attributes, adjacency=links).seconds_["train"] for _ in range(3)]
    yield within(f"200 epochs of DCP-DEC, {name}", 1000 * median(seconds), 500)


def million(device):
    """The first fit of a process also loads CUDA's libraries, which the commands' times include."""
    data, model = np.load(planted(10**6)), GraphClustering(CLUSTERS, device=device, random_state=0)
    fit = partial(model.fit, data["x"], adjacency=data["edge_index"])
    ms = 1000 * median(repeat(fit, number=1, repeat=4)[1:])
    assert label_scores(data["y"], model.labels_)["nmi"] > 0.99
    yield within("The default's fit, 1,000,000 planted nodes", ms, 2000)


def line(case, ms, baseline_ms, target, met):
    ratio = "|" if baseline_ms is None else f"{baseline_ms:,.3f} | {baseline_ms / ms:,.1f}"
    return f"| {case} | {ms:,.3f} | {ratio} | {target} | {'yes' if met else 'no'} |"


# Those that compile come last.
GROUPS = {f.__name__: f for f in (million, training, spmm, spmm_values, contrast, cluster_kl)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="default: the GPU if there is one")
    parser.add_argument("--json", type=Path, help="a file for the same figures")
    parser.add_argument("--only", nargs="+", choices=GROUPS, default=GROUPS, help="default: all")
    asked = parser.parse_args()
    device, rows = choose_device(asked.device, "native"), []
    report = {"hardware": hardware(device), "torch": torch.__version__, "rows": rows}
    print(f"{report['hardware']}, torch {report['torch']}\n")
    print(
        "| Case | dcpfast, ms | Baseline, ms | Speed-up | Target | Met |\n|---|--:|--:|--:|---|---|"
    )
    for name in asked.only:
        for row in GROUPS[name](device):
            rows.append(row)
            print(line(**row), flush=True)
            if asked.json:  # after each row, so that a run that is stopped leaves what it has
                asked.json.write_text(json.dumps(report))
