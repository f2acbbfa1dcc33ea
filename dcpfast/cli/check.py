"""Compares the kernels with `dcpfast.reference`, which runs on the CPU in float64."""

from collections.abc import Iterator
from itertools import groupby
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor

from dcpfast import ops, reference
from dcpfast.cli.printout import logged_warnings
from dcpfast.core import devices
from dcpfast.core.sparse import SparseMatrix
from dcpfast.estimators.resources import choose_device
from dcpfast.ops import _native

_TOLERANCES = {torch.float32: 2e-5, torch.float64: 1e-10}  # relative to a result's largest entry
_NODES = 211
_WIDTHS = (3, 10, 16, 31, 64, 100, 515)  # they reach every shape of the kernels


class _Case(NamedTuple):
    op: str
    arguments: tuple[Any, ...]
    settings: dict[str, Any]


def run(device_name: str | None) -> bool:
    """Print the builds and each op's largest error. Return whether all are within tolerance."""
    _describe_builds()
    names = [device_name] if device_name else ["cpu", "auto"]
    with logged_warnings():
        chosen = dict.fromkeys(choose_device(name, "native") for name in names)
    cases = [(case, _results(reference, case, devices.HOST, torch.float64)) for case in _cases()]
    failures = 0
    for device in chosen:
        for title in _each_build_for(device):
            print(f"\n{title:<32}{'float32':>10}{'float64':>10}")
            for op, group in groupby(cases, key=lambda pair: pair[0].op):
                errors = np.max([_errors(case, want, device) for case, want in group], axis=0)
                agrees = (errors <= list(_TOLERANCES.values())).all()  # False for NaN
                failures += not agrees
                verdict = "ok" if agrees else "WRONG"
                print(f"  {op:<30}{errors[0]:>10.1e}{errors[1]:>10.1e}  {verdict}")
    print(f"\n{failures} of these disagree with the reference." if failures else "\nAll agree.")
    return not failures


def _describe_builds() -> None:
    try:
        cuda = _native.cuda_module().build
    except ImportError as error:
        cuda = f"none. {error}"
    n_gpus = torch.cuda.device_count() * torch.cuda.is_available()  # an old driver counts them too
    gpus = ", ".join(map(torch.cuda.get_device_name, range(n_gpus)))
    print(f"CPU kernels:  {', '.join(_native.instruction_sets)} (using {_native.instruction_set})")
    print(f"CUDA kernels: {cuda}")
    print(f"GPUs:         {gpus or 'none'} (torch {torch.__version__})")


def _each_build_for(device: torch.device) -> Iterator[str]:
    """Put each set of kernels for the device in use in turn, and yield its title."""
    if devices.is_gpu(device):
        yield f"cuda, {torch.cuda.get_device_name(device)}"
        return
    usual = _native.instruction_set
    try:
        for name in _native.instruction_sets:
            _native.instruction_set = name
            yield f"cpu, {name}"
    finally:
        _native.instruction_set = usual


def _cases() -> list[_Case]:
    rng = np.random.default_rng(0)

    def normal(rows: int, columns: int) -> Tensor:
        return torch.from_numpy(rng.normal(size=(rows, columns)) / columns**0.5).float()

    linked = rng.random((_NODES, _NODES)) < 0.02
    linked[0] = linked[:, 1] = True  # a hub in the matrix, and one in its transpose
    adj = SparseMatrix.from_scipy(sp.csr_array(linked * rng.random(linked.shape))).normalized()
    sides = torch.arange(_NODES)[:, None] % 2 * 2.0 - 1
    cliques = SparseMatrix.from_scipy(sp.csr_array((sides @ sides.T > 0).numpy()))
    close_fit = 1.2 * sides + normal(_NODES, 3) / 5  # which the kernels compute again in float64
    doubled = SparseMatrix.from_scipy(2 * cliques.to_scipy())
    tau, values = torch.tensor(0.05), normal(1, adj.nnz)[0]

    cases = [
        _Case("adjacency_mse", (close_fit, cliques), {"link": "sigmoid"}),
        _Case("adjacency_bce", (close_fit, cliques), {}),
        _Case("dual_adjacency_mse", (close_fit, close_fit[:, :2], doubled), {}),
    ]
    for d, hops in [(10, 1), (3, 3)]:
        by_moments = {"hops": hops, "cumulative": True, "algorithm": "moments"}
        z = normal(_NODES, d)
        cases += [
            _Case("neighbor_contrast", (z, adj), by_moments | {"tau": 0.05}),
            _Case("neighbor_contrast", (z, adj, tau), by_moments | {"reduction": "none"}),
            _Case("neighbor_contrast", (z, adj, 40 * tau), {"hops": hops, "algorithm": "tiled"}),
        ]
    for d in _WIDTHS:
        z, k = normal(_NODES, d), min(d, 70)
        centers = 3 * normal(k, d)
        # Near the centers: far from all, P is almost Q, and float32 rounds their divergence to 0.
        clustered = z + centers[torch.arange(_NODES) % k]
        p, q = ((3 * normal(_NODES, d)).softmax(dim=1) for _ in range(2))
        cases += [
            _Case("student_t", (z, centers), {"dof": 2.5}),
            _Case("target_distribution", (q,), {}),
            _Case("kl_divergence", (p, q), {}),
            _Case("cluster_kl", (clustered, centers), {}),
            _Case("spmm", (adj, z), {}),
            _Case("spmm", (adj, z, values), {}),
            _Case("adjacency_mse", (z, adj), {}),
            _Case("adjacency_mse", (z, adj), {"link": "sigmoid"}),
            _Case("adjacency_bce", (z, adj), {"pos_weight": 50}),
            _Case("dual_adjacency_mse", (z[:, :20].flip(0), z, adj), {}),
            _Case("neighbor_contrast", (z, adj), {"tau": 0.5}),
            _Case("neighbor_contrast", (z, adj), {"tau": 2.25, "hops": 3, "cumulative": True}),
        ]
    return sorted(cases, key=lambda case: case.op)


def _errors(case: _Case, wanted: list[Tensor], device: torch.device) -> list[float]:
    """The largest relative error in each precision."""
    errors = []
    for dtype in _TOLERANCES:
        pairs = zip(_results(ops, case, device, dtype), wanted, strict=True)
        each = [(got - want).abs().max() / want.abs().max() for got, want in pairs]
        errors.append(torch.stack(each).max().item())
    return errors


def _results(
    lib: ModuleType, case: _Case, device: torch.device, dtype: torch.dtype
) -> list[Tensor]:
    """The outputs, and the gradients of each by every input."""
    arguments = [
        x.to(device, dtype, copy=True).requires_grad_() if isinstance(x, Tensor) else x.to(device)
        for x in case.arguments
    ]
    inputs = [x for x in arguments if isinstance(x, Tensor)]
    outputs = getattr(lib, case.op)(*arguments, **case.settings)
    results = []
    for y in outputs if isinstance(outputs, tuple) else [outputs]:
        results.append(y.detach())
        if y.requires_grad:
            incoming = torch.arange(y.numel(), dtype=torch.float64).cos().view(y.shape).to(y)
            results += torch.autograd.grad(y, inputs, incoming, retain_graph=True)
    return [result.cpu() for result in results]
