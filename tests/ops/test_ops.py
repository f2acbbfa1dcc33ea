"""What holds for all ops alike."""

import inspect
import math
import subprocess
import sys

import pytest
import torch
from torch.nn.functional import pad

from dcpfast import SparseMatrix, ops, reference
from dcpfast.core.sparse import csr
from dcpfast.ops import _native
from tests.op_checks import results
from tests.peak_memory import LOSSES
from tests.support import ROOT, OpsOn, awkward_adj, distributions, randn, two_cliques

N = 701  # enough for every kernel to use its threads
ADJ, Z, CENTERS = awkward_adj(N), randn(N, 12), randn(20, 12, seed=1)
W = randn(N, 21, seed=2) / 4
P, Q = distributions(N, 20), distributions(N, 20, seed=1)
CASES = {
    "student_t": (lambda lib, z, c: lib.student_t(z, c), Z, CENTERS),
    "target_distribution": (lambda lib, q: lib.target_distribution(q), Q),
    "kl_divergence": (lambda lib, p, q: lib.kl_divergence(p, q), P, Q),
    "cluster_kl": (lambda lib, z, c: lib.cluster_kl(z, c), Z, CENTERS),
    "spmm": (lambda lib, x: lib.spmm(ADJ, x), Z),
    "spmm-values": (lambda lib, x, v: lib.spmm(ADJ, x, v[0]), Z, randn(1, ADJ.nnz, seed=3)),
    "adjacency_mse": (lambda lib, z: lib.adjacency_mse(z, ADJ), Z),
    "adjacency_mse-sigmoid": (lambda lib, z: lib.adjacency_mse(z, ADJ, "sigmoid"), Z),
    "adjacency_bce": (lambda lib, z: lib.adjacency_bce(z, ADJ, 30), Z),
    "dual_adjacency_mse": (lambda lib, z, w: lib.dual_adjacency_mse(z, w, ADJ), Z, W),
    "neighbor_contrast": (lambda lib, z: lib.neighbor_contrast(z, ADJ, 0.5), Z),
    "neighbor_contrast-hops": (lambda lib, z: lib.neighbor_contrast(z, ADJ, 0.5, 3, True), Z),
    "neighbor_contrast-nodes": (
        lambda lib, z, tau: lib.neighbor_contrast(z, ADJ, tau[0, 0], reduction="none"),
        Z,
        torch.tensor([[0.5]]),
    ),
}


@pytest.fixture(params=CASES)
def case(request):
    call, *inputs = CASES[request.param]
    return call, inputs


def assert_same_bits(got, want):
    torch.testing.assert_close(got, want, rtol=0, atol=0)


def test_the_twins_have_the_same_signatures():
    assert ops.__all__ == reference.__all__ == sorted({name.split("-")[0] for name in CASES})
    for name in ops.__all__:
        assert inspect.signature(getattr(ops, name)) == inspect.signature(getattr(reference, name))


@pytest.mark.parametrize(
    "restride",
    [
        lambda x: x.T.contiguous().T,
        lambda x: x.repeat_interleave(2, dim=1)[:, ::2],
        lambda x: pad(x.flatten(), (1, 0))[1:].view_as(x),
    ],
    ids=["transposed", "sliced", "misaligned"],
)
def test_strides_change_nothing(device, case, restride):
    call, inputs = case
    lib, inputs = OpsOn(device), [x.to(device) for x in inputs]
    assert_same_bits(results(call, lib, map(restride, inputs)), results(call, lib, inputs))


@pytest.mark.parametrize("name", ["student_t", "spmm"])
def test_an_expanded_gradient_changes_nothing(device, name):
    call, z, *rest = CASES[name]
    z = z.clone().requires_grad_()
    y = call(OpsOn(device), z, *rest).to(device)
    grad = randn(1, y.shape[1]).to(device).expand_as(y)
    expanded, whole = (
        torch.autograd.grad(y, z, g, retain_graph=True) for g in (grad, grad.contiguous())
    )
    assert_same_bits(expanded, whole)


@pytest.mark.parametrize("threads", [1, 2, 5])
@pytest.mark.parametrize("isa", _native.instruction_sets)
def test_any_thread_count_is_right_and_repeats(use, isa, case, threads, request):
    use(isa)
    call, inputs = case
    before = torch.get_num_threads()
    request.addfinalizer(lambda: torch.set_num_threads(before))
    torch.set_num_threads(threads)
    doubles = [x.double() for x in inputs]
    torch.testing.assert_close(
        results(call, ops, doubles), results(call, reference, doubles), rtol=1e-9, atol=1e-12
    )
    first = results(call, ops, inputs)
    for _ in range(3):
        assert_same_bits(results(call, ops, inputs), first)


@pytest.mark.cuda
def test_the_order_of_blocks_and_warps_changes_no_bit(gpu, case):
    """The host run reverses that order on every other launch, so one of these calls differs."""
    call, inputs = case
    first = results(call, OpsOn(gpu), inputs)
    for _ in range(2):
        assert_same_bits(results(call, OpsOn(gpu), inputs), first)
        ops.kl_divergence(P[:1].to(gpu), Q[:1].to(gpu))  # one launch


@pytest.mark.cuda
@pytest.mark.parametrize("name", ["adjacency_bce", "dual_adjacency_mse"])
def test_a_captured_loss_decides_on_each_replay_whether_it_needs_float64(gpu, name):
    is_dual = name == "dual_adjacency_mse"
    adj, sides = two_cliques(53, value=1 + is_dual)
    adj, z = adj.to(gpu), randn(53, 3).to(gpu).requires_grad_()

    def run():
        loss = getattr(ops, name)(*[z] * (1 + is_dual), adj)
        return loss.detach(), *torch.autograd.grad(loss, z)

    run()  # converts the matrix's values, once
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph, stream=torch.cuda.Stream(gpu)):
        captured = run()
    for values in (2 * sides + randn(53, 3) / 10, randn(53, 3, seed=1)):
        z.detach().copy_(values)
        graph.replay()
        assert_same_bits(captured, run())


def test_without_gradients_the_outputs_are_the_same(device, case):
    call, inputs = case
    with torch.inference_mode():
        outputs = call(OpsOn(device), *inputs)
    outputs = list(outputs) if isinstance(outputs, tuple) else [outputs]
    assert_same_bits(outputs, results(call, OpsOn(device), inputs)[: len(outputs)])


def check_autocast(case, lib, device):
    call, inputs = case
    halves = [x.bfloat16() for x in inputs]
    mixed = results(torch.autocast(device.type)(call), lib, halves)
    plain = results(call, lib, [x.float() for x in halves])
    assert mixed[0].dtype == torch.float32
    assert_same_bits(mixed, [want.to(got.dtype) for got, want in zip(mixed, plain, strict=True)])


def test_autocast_computes_in_float32(device, case):
    check_autocast(case, OpsOn(device), device)


def test_autocast_computes_the_reference_in_float32_too(case):
    check_autocast(case, reference, torch.device("cpu"))


def test_all_ops_compile_into_one_graph(device, request):
    adj, inputs = ADJ.to(device), [Z.to(device), CENTERS.to(device)]

    def loss(lib, z, centers):
        z = lib.spmm(adj, lib.spmm(adj, z), adj.values() * centers[0, 0])
        tau = centers[0, 1].sigmoid()
        q = lib.student_t(z, centers, 2.0)
        return (
            lib.cluster_kl(z, centers)[0]
            + lib.kl_divergence(lib.target_distribution(q), q)
            + lib.adjacency_mse(z, adj)
            + lib.adjacency_mse(z, adj, "sigmoid")
            + lib.adjacency_bce(z, adj, 30)
            + lib.dual_adjacency_mse(z, q, adj)
            + lib.neighbor_contrast(z, adj, 0.5, 2)
            + lib.neighbor_contrast(z, adj, tau)
            + lib.neighbor_contrast(z, adj, tau, reduction="none")[::2].mean()
        )

    # Inductor would start a compiler under the sanitizer, for code that the CPU run covers.
    backend = "aot_eager" if request.config.getoption("--host-cuda") else "inductor"
    compiled = results(torch.compile(loss, fullgraph=True, backend=backend), ops, inputs)
    torch.testing.assert_close(compiled, results(loss, ops, inputs))


@pytest.mark.parametrize("row", [0, N - 1])
def test_nan_comes_through(kernels, case, row):
    call, (first, *rest) = case
    first = first.clone()
    first[row, 3] = math.nan
    assert results(call, kernels, [first, *rest])[0].isnan().any()


@pytest.mark.parametrize("name", [name for name in CASES if name != "target_distribution"])
def test_forward_mode_is_refused_not_zero(name):
    call, *inputs = CASES[name]
    with pytest.raises(NotImplementedError, match="no forward-mode"):
        torch.func.jvp(lambda *xs: call(ops, *xs), tuple(inputs), tuple(inputs))


def test_a_second_derivative_is_refused_not_wrong():
    z = Z.clone().requires_grad_()
    with pytest.raises(NotImplementedError, match="no second derivative"):
        torch.autograd.grad(ops.adjacency_mse(z, ADJ), z, create_graph=True)


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda x: x.long(), TypeError, "float32 or float64, got torch.int64"),
        (lambda x: x.half(), TypeError, "float32 or float64, got torch.float16"),
        (lambda x: x.numpy(), TypeError, "torch.Tensor, got ndarray"),
        (lambda x: x.to_sparse(), TypeError, "dense tensor"),
        (lambda x: x[0], ValueError, "must be 2-D"),
        (lambda x: x[:0], ValueError, "not empty"),
    ],
)
def test_a_bad_operand_is_named(case, spoil, error, message):
    call, (first, *rest) = case
    for lib in (ops, reference):
        with pytest.raises(error, match=message):
            call(lib, spoil(first), *rest)


WIDE = SparseMatrix.from_scipy(ADJ.to_scipy()[:5])


@pytest.mark.parametrize(
    ("name", "args", "message"),
    [
        ("student_t", (Z, CENTERS[:, :5]), r"\(701, 12\) and \(20, 5\)"),
        ("student_t", (Z, CENTERS.double()), "float32 on cpu and torch.float64"),
        ("student_t", (Z, CENTERS.to("meta")), "on cpu and torch.float32 on meta"),
        ("student_t", (Z, CENTERS, 0), "dof must be positive"),
        ("cluster_kl", (Z, CENTERS, None, math.nan), "dof must be positive"),
        ("cluster_kl", (Z, CENTERS, P[:5]), "target must have shape"),
        ("kl_divergence", (P, Q[:, :5]), "share a shape"),
        ("spmm", (ADJ, Z[:5]), r"\(701, 701\) and \(5, 12\)"),
        ("spmm", (ADJ, Z.to("meta")), "device cpu, but x is on meta"),
        ("spmm", (ADJ.to_scipy(), Z), "SparseMatrix.from_scipy"),
        ("adjacency_mse", (Z, WIDE), r"need adj \(N, N\)"),
        ("adjacency_mse", (Z, ADJ, "tanh"), "link must be"),
        ("adjacency_bce", (Z, WIDE), r"need adj \(N, N\)"),
        ("adjacency_bce", (Z, ADJ, -1), "pos_weight must be"),
        ("adjacency_bce", (Z, ADJ, math.inf), "pos_weight must be"),
        ("adjacency_bce", (Z, ADJ, math.nan), "pos_weight must be"),
        ("adjacency_bce", (Z, ADJ, torch.tensor(1.0)), "a plain number"),
        ("dual_adjacency_mse", (Z, W, WIDE), r"need adj \(N, N\)"),
        ("dual_adjacency_mse", (Z, W[:5], ADJ), r"w \(N, d\), got .* \(5, 21\)"),
        ("dual_adjacency_mse", (Z, W.double(), ADJ), "z and w must share a dtype"),
        ("dual_adjacency_mse", (Z, W[0], ADJ), "w must be 2-D"),
        ("neighbor_contrast", (Z, WIDE, 1), r"need adj \(N, N\)"),
        ("student_t", (Z, CENTERS, torch.tensor(1.0)), "a plain number"),
        ("neighbor_contrast", (Z, ADJ, torch.ones(2)), "a number or a 0-D float tensor"),
        ("neighbor_contrast", (Z, ADJ, -1), "tau must be"),
        ("neighbor_contrast", (Z, ADJ, 1, 0), "hops must be"),
        ("neighbor_contrast", (Z, ADJ, 1, 1.5), "hops must be"),
        ("neighbor_contrast", (Z, ADJ, 1, 1, False, "fast"), "algorithm must be"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_arguments_that_do_not_fit_are_named(name, args, message):
    for lib in (ops, reference):
        with pytest.raises((ValueError, TypeError), match=message):
            getattr(lib, name)(*args)


def test_registered_ops_check_their_buffers_too():
    with pytest.raises(ValueError, match="needs shape"):
        torch.ops.dcpfast.student_t(Z, CENTERS[:, :5], 1.0)
    with pytest.raises(ValueError, match=r"needs contiguous torch\.float32"):
        torch.ops.dcpfast.spmm(Z, *csr(ADJ, torch.float64), *csr(ADJ, torch.float64))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("loss", LOSSES)
def test_pairwise_losses_add_under_500_mb_at_50_000_nodes(loss):
    command = [sys.executable, "-m", "tests.peak_memory", loss]
    added = float(subprocess.run(command, cwd=ROOT, capture_output=True, check=True).stdout)
    assert 0 < added < 500
