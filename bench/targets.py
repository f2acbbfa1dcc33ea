"""`python -m bench.targets` times the cases that have a target on an H100, as a table.

An op's time is the median of its forward and backward pass in float32. It includes the launches
from Python, which a captured epoch does not pay.
"""

import argparse
import json
from functools import partial
from pathlib import Path
from statistics import median

import numpy as np
import scipy.sparse as sp
import torch
from torch.utils.benchmark import Timer

from bench.cases import ASSIGNMENTS, D, forward_and_backward, hardware
from dcpfast import DCPDEC, SparseMatrix, ops, reference
from dcpfast.estimators.resources import choose_device
from dcpfast.io.read import read_dataset
from tests.support import PUBLIC_FILES, links_of, randn, random_adj


def milliseconds(run):
    timer = Timer("run()", globals={"run": run}, num_threads=torch.get_num_threads())
    return 1000 * timer.blocked_autorange(min_run_time=1).median


def against(case, run, baseline, run_baseline, least):
    """Both must give the same gradients, or the ratio would mean nothing."""
    for got, want in zip(run(), run_baseline(), strict=True):
        torch.testing.assert_close(got, want, rtol=0, atol=1e-3 * want.abs().max().item())
    ms, baseline_ms = milliseconds(run), milliseconds(run_baseline)
    target, met = f"{least} x {baseline}", baseline_ms / ms >= least
    return {"case": case, "ms": ms, "baseline_ms": baseline_ms, "target": target, "met": met}


def within(case, ms, most):
    return {"case": case, "ms": ms, "baseline_ms": None, "target": f"{most} ms", "met": ms <= most}


def against_compiled(device, case, loss, arguments, least):
    arguments = [x.to(device) for x in arguments]
    loss(reference, *arguments)  # builds the dense forms, which the compiled code then reads
    compiled = torch.compile(partial(loss, reference), fullgraph=True, dynamic=False)
    run, baseline = (
        forward_and_backward(device, op, *arguments) for op in (partial(loss, ops), compiled)
    )
    return against(case, run, "the compiled reference", baseline, least)


def contrast(device):
    def loss(lib, z, adj):
        return lib.neighbor_contrast(z, adj, 0.25)

    case = "neighbor_contrast, N = {:,}, d = 10".format
    n = 100_000
    run = forward_and_backward(device, partial(loss, ops), randn(n, 10), random_adj(n))
    yield within(case(n), milliseconds(run), 25)
    n = 20_000
    yield against_compiled(device, case(n), loss, [randn(n, 10), random_adj(n)], 10)


def cluster_kl(device):
    def loss(lib, z, centers):
        return lib.cluster_kl(z, centers)[0]

    for n, k in ASSIGNMENTS:
        case = f"cluster_kl, N = {n:,}, K = {k}, d = {D}"
        yield against_compiled(device, case, loss, [randn(n, D), randn(k, D, seed=1)], 3)


def power_law_adj(n, degree):
    """One end of each link falls on node i with a chance that is proportional to 1 / i."""
    rng, count = np.random.default_rng(0), n * degree // 2
    edges = np.column_stack([(n ** rng.random(count)).astype(int) - 1, rng.integers(n, size=count)])
    return SparseMatrix.from_scipy(links_of(edges, n)).normalized()


class CsrProduct(torch.autograd.Function):
    """torch's product. Like ours it is given the transpose, which torch would make on each call."""

    @staticmethod
    def forward(ctx, matrix, transpose, x):
        ctx.transpose = transpose
        return matrix @ x

    @staticmethod
    def backward(ctx, grad):
        return None, None, ctx.transpose @ grad


def torch_csr(matrix, device):
    offsets, columns = (part.astype(np.int32) for part in (matrix.indptr, matrix.indices))
    values = matrix.data.astype(np.float32)
    return torch.sparse_csr_tensor(
        offsets, columns, values, matrix.shape, device=device, check_invariants=True
    )


def spmm(device):
    n, degree = 100_000, 20
    for kind, adj in [("uniform", random_adj(n, degree)), ("power law", power_law_adj(n, degree))]:
        both = (torch_csr(m.tocsr(), device) for m in (adj.to_scipy(), adj.to_scipy().T))
        product = partial(CsrProduct.apply, *both)
        for d in (10, 64, 256):
            run = forward_and_backward(device, ops.spmm, adj, randn(n, d))
            baseline = forward_and_backward(device, product, randn(n, d))
            case = f"spmm, {kind}, N = {n:,}, degree {degree}, d = {d}"
            yield against(case, run, "torch's CSR product", baseline, 1)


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


def line(case, ms, baseline_ms, target, met):
    ratio = "|" if baseline_ms is None else f"{baseline_ms:,.3f} | {baseline_ms / ms:,.1f}"
    return f"| {case} | {ms:,.3f} | {ratio} | {target} | {'yes' if met else 'no'} |"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="auto", help="default: the GPU if there is one")
    parser.add_argument("--json", type=Path, help="a file for the same figures")
    asked = parser.parse_args()
    device, rows = choose_device(asked.device, "native"), []
    report = {"hardware": hardware(device), "torch": torch.__version__, "rows": rows}
    print(f"{report['hardware']}, torch {report['torch']}\n")
    print(
        "| Case | dcpfast, ms | Baseline, ms | Speed-up | Target | Met |\n|---|--:|--:|--:|---|---|"
    )
    for cases in (training, spmm, contrast, cluster_kl):  # those that compile come last
        for row in cases(device):
            rows.append(row)
            print(line(**row), flush=True)
            if asked.json:  # after each row, so that a run that is stopped leaves what it has
                asked.json.write_text(json.dumps(report))
