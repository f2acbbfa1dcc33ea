"""The ops' inputs, and who competes on each."""

import os
from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
import pytest
import torch

from bench import rivals
from bench.measure import forward_and_backward
from dcpfast import SparseMatrix, ops, reference
from dcpfast.core.series import exact_degree
from tests.support import distributions, links_of, randn, random_adj

N_PAIRWISE = 9_280  # about the nodes of usps
ASSIGNMENTS = [(9_298, 10), (100_000, 40)]  # N, K
D = 64
# KeOps's own flags leave its CPU code scalar, and in double. Fast math goes past the linker, which
# would make the whole process flush subnormal numbers.
KEOPS_FLAGS = (
    "-march=native -Wp,-ffast-math -include math.h "
    "--param=max-completely-peel-times=128 --param=max-completely-peeled-insns=9999"
)


class Case(NamedTuple):
    title: str
    work: dict | None  # what bench.limits counts from
    arguments: Callable  # () -> those of `call` after the first
    call: Callable  # (ops or reference, *arguments) -> a tensor
    others: dict  # by name, (*arguments) -> a function of the arguments
    compiles: bool = True

    @property
    def contenders(self):
        return ["dcpfast", "eager", *["compiled"] * self.compiles, *self.others]

    def prepare(self, contender, device):
        """Return a function that runs a contender's forward and backward pass."""
        arguments = [x.to(device) for x in self.arguments()]
        if contender in self.others:
            return forward_and_backward(self.others[contender](*arguments), arguments)
        op = partial(self.call, ops if contender == "dcpfast" else reference)
        if contender == "compiled":
            op(*arguments)  # builds the dense forms, which the compiled code then reads
            op = _compiled(op)
        return forward_and_backward(op, arguments)


def _compiled(function):
    torch.compiler.reset()  # or torch would count each case as a recompilation, and give up
    return torch.compile(function, fullgraph=True, dynamic=False)


def _in_torch(rival, **settings):
    return {
        "algebra": partial(rival, jit=lambda function: function, **settings),
        "compiled-algebra": partial(rival, jit=_compiled, **settings),
    }


def _in_keops(rival, **settings):
    def build(*arguments):
        with patch.dict(os.environ, CXXFLAGS=KEOPS_FLAGS):
            keops = pytest.importorskip("pykeops.torch", reason="KeOps is not installed")
        return rival(*arguments, keops=keops, **settings)

    return {"keops": build}


def contrast(n, d=10, tau=0.25, hops=1, algorithm="auto"):
    by_moments = algorithm == "auto" and d <= 10
    if by_moments:
        others = _in_torch(rivals.contrast_moments, tau=tau, hops=hops)
    else:
        others = _in_torch(rivals.contrast_tiles, tau=tau)
    if hops == 1:  # KeOps has no way to weight the pairs by a matrix power
        others |= _in_keops(rivals.contrast_keops, tau=tau)
    variant = ", tiled" * (algorithm == "tiled") + f", {hops} hops" * (hops > 1)
    work = {"op": "tiled", "n": n, "d": d, "nnz": 11 * n}
    if by_moments:
        work |= {"op": "moments", "degree": exact_degree(tau, torch.float32)}
    return Case(
        f"Contrast{variant}, N = {n:,}, d = {d}, τ = {tau}",
        work if hops == 1 else None,  # for more, the work depends on how the walks overlap
        lambda: [randn(n, d), random_adj(n, 10)],
        lambda lib, z, adj: lib.neighbor_contrast(z, adj, tau, hops, True, algorithm),
        others,
    )


def contrast_form(n, learned=False, reduction="mean", d=10, tau=0.25):
    variant = ", learned τ" * learned + ", for each node" * (reduction == "none")
    return Case(
        f"Contrast{variant}, N = {n:,}, d = {d}, τ = {tau}",
        contrast(n, d, tau).work,
        lambda: [randn(n, d), random_adj(n, 10), *[torch.tensor(tau)] * learned],
        lambda lib, z, adj, tau=tau: lib.neighbor_contrast(z, adj, tau, reduction=reduction),
        _in_torch(rivals.contrast_moments, tau=tau, hops=1, reduction=reduction),
        compiles=not learned,  # the reference reads a tensor tau, which breaks its graph
    )


def decoder(link, n, d=D):
    others = {"algebra": rivals.gram_identity}
    if link == "sigmoid":
        others = _in_torch(rivals.sigmoid_tiles) | _in_keops(rivals.sigmoid_keops)
    return Case(
        f"{link.capitalize()} decoder, N = {n:,}, d = {d}",
        {"op": link, "n": n, "d": d, "nnz": 11 * n},
        lambda: [randn(n, d) / d**0.5, random_adj(n, 10)],
        lambda lib, z, adj: lib.adjacency_mse(z, adj, link),
        others,
    )


def cross_entropy(n, d=16):
    pos_weight = n / 11  # about the pairs for each link
    return Case(
        f"Cross-entropy decoder, N = {n:,}, d = {d}",
        {"op": "bce", "n": n, "d": d, "nnz": 11 * n},
        lambda: [randn(n, d) / d**0.5, random_adj(n, 10)],
        lambda lib, z, adj: lib.adjacency_bce(z, adj, pos_weight),
        _in_torch(rivals.cross_entropy_tiles, pos_weight=pos_weight),
    )


def dual_decoder(n, d1=20, d2=50):
    return Case(
        f"Dual decoder, N = {n:,}, d = {d1} and {d2}",
        {"op": "dual", "n": n, "d": d1 + d2, "nnz": 11 * n},
        lambda: [randn(n, d1) / d1**0.5, randn(n, d2, seed=1) / d2**0.5, random_adj(n, 10)],
        lambda lib, z, w, adj: lib.dual_adjacency_mse(z, w, adj),
        _in_torch(rivals.dual_tiles),
    )


def clustered(n, k):
    """Points around their centers.

    Without clusters the terms of the centers' gradient all but cancel, and what `torch.compile`
    gets for it in float32 is too far from float64 to be compared.
    """
    centers = randn(k, D, seed=1)
    return [centers[torch.arange(n) % k] + randn(n, D), centers]


def cluster_kl(n, k):
    return Case(
        f"Cluster KL, N = {n:,}, d = {D}, K = {k}",
        {"op": "cluster_kl", "n": n, "d": D, "k": k},
        partial(clustered, n, k),
        lambda lib, z, centers: lib.cluster_kl(z, centers)[0],
        _in_torch(rivals.cluster_kl_matmul) | {"algebra": rivals.cluster_kl_in_place},
    )


def student_t(n, k):
    return Case(
        f"Student's t, N = {n:,}, d = {D}, K = {k}",
        {"op": "student_t", "n": n, "d": D, "k": k},
        lambda: [randn(n, D), randn(k, D, seed=1)],
        lambda lib, z, centers: lib.student_t(z, centers),
        _in_torch(rivals.student_t_matmul),
    )


def on_distributions(title, op, count, n, k):
    return Case(
        f"{title}, N = {n:,}, K = {k}",
        {"op": op, "n": n, "k": k},
        lambda: [distributions(n, k, seed) for seed in range(count)],
        lambda lib, *arguments: getattr(lib, op)(*arguments),
        {},
    )


def power_law_adj(n, degree):
    """One end of each link falls on node i with a chance that is proportional to 1 / i."""
    rng, count = np.random.default_rng(0), n * degree // 2
    edges = np.column_stack([(n ** rng.random(count)).astype(int) - 1, rng.integers(n, size=count)])
    return SparseMatrix.from_scipy(links_of(edges, n)).normalized()


def spmm(n, degree, d, power_law=False):
    return Case(
        f"SpMM{', power law' * power_law}, N = {n:,}, degree {degree}, d = {d}",
        {"op": "spmm", "n": n, "d": d, "nnz": (degree + 1) * n},
        lambda: [(power_law_adj if power_law else random_adj)(n, degree), randn(n, d)],
        lambda lib, adj, x: lib.spmm(adj, x),
        {"algebra": rivals.csr_product},
        compiles=False,
    )


def spmm_values(n, degree, d):
    """The reference is the gather-and-scatter form."""

    def arguments():
        adj = random_adj(n, degree)
        return [adj, randn(n, d), randn(adj.nnz, seed=1)]

    return Case(
        f"SpMM with learned values, N = {n:,}, degree {degree}, d = {d}",
        {"op": "spmm_values", "n": n, "d": d, "nnz": (degree + 1) * n},
        arguments,
        lambda lib, adj, x, values: lib.spmm(adj, x, values),
        {"algebra": rivals.csr_sampled_product},
    )


OPS = {
    "contrast": contrast(N_PAIRWISE),
    "contrast_hops": contrast(N_PAIRWISE, hops=4),
    "contrast_tiled": contrast(N_PAIRWISE, tau=2.25, algorithm="tiled"),
    "contrast_wide": contrast(N_PAIRWISE, d=D),
    "contrast_nodes": contrast_form(N_PAIRWISE, reduction="none"),
    "contrast_tau": contrast_form(N_PAIRWISE, learned=True),
    "identity": decoder("identity", N_PAIRWISE),
    "sigmoid": decoder("sigmoid", N_PAIRWISE),
    "bce": cross_entropy(N_PAIRWISE),
    "dual": dual_decoder(N_PAIRWISE),
    "cluster_kl_small": cluster_kl(*ASSIGNMENTS[0]),
    "cluster_kl": cluster_kl(*ASSIGNMENTS[1]),
    "student_t": student_t(*ASSIGNMENTS[1]),
    "target": on_distributions("Target distribution", "target_distribution", 1, *ASSIGNMENTS[1]),
    "kl_divergence": on_distributions("KL divergence", "kl_divergence", 2, *ASSIGNMENTS[1]),
    "spmm_small": spmm(2_708, 4, 256),
    "spmm": spmm(100_000, 20, 64),
    "spmm_values": spmm_values(100_000, 20, 64),
}
GROWING = {"identity": partial(decoder, "identity"), "contrast": contrast}  # by N
