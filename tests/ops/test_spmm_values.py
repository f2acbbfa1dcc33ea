"""`spmm` with values, and the sampled product that gives their gradient."""

import math

import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.nn.functional import pad

from dcpfast import SparseMatrix, ops, reference
from dcpfast.core.sparse import from_checked, transposed
from dcpfast.ops import _sampled
from tests.op_checks import check_accuracy, check_gradient, check_registration, results
from tests.support import OpsOn, awkward_adj, randn, signed_adj


def case(adj, d):
    x, values = randn(adj.shape[1], d), randn(adj.nnz, seed=1)
    return lambda lib, x, values: lib.spmm(adj, x, values), x, values


@pytest.mark.parametrize("d", [1, 2, 3, 7, 16, 17, 64, 129, 132, 515])
def test_accuracy(kernels, d):
    check_accuracy(kernels, *case(awkward_adj(163), d))


def test_accuracy_where_x_does_not_fit_the_cache(kernels):
    check_accuracy(kernels, *case(awkward_adj(1601), 128))


def test_first_and_second_derivatives(kernels):
    call, *inputs = case(signed_adj(13), 2)
    check_gradient(kernels, call, *inputs)
    inputs = [x.double().requires_grad_() for x in inputs]
    assert torch.autograd.gradgradcheck(lambda *x: call(kernels, *x) ** 2, inputs, fast_mode=True)


def test_registration(device):
    check_registration(OpsOn(device), *case(SparseMatrix.from_scipy(np.tri(5, 7)), 3))


@pytest.mark.parametrize("density", [0, 0.05, 1])
@pytest.mark.parametrize("shape", [(1, 31), (31, 1), (7, 53), (53, 7)], ids=str)
def test_any_shape_matches_the_dense_product(lib, shape, density):
    adj = SparseMatrix.from_scipy(np.random.default_rng(0).random(shape) < density)
    call, *inputs = case(adj, 9)

    def dense(_, x, values):
        return x.new_zeros(shape).index_put(tuple(adj.indices()), values) @ x

    inputs = [x.double() for x in inputs]
    torch.testing.assert_close(results(call, lib, inputs), results(dense, None, inputs))


@pytest.mark.parametrize("d", [1, 4, 6])
def test_rows_of_every_length_and_runs_of_empty_ones(kernels, d):
    lengths = np.random.default_rng(0).permutation(np.r_[0:40, [0] * 60, 900])
    adj = SparseMatrix.from_scipy(sp.csr_array(np.arange(900) < lengths[:, None]))
    x, grad = (9 * randn(900, d)).round(), (9 * randn(101, d, seed=1)).round()  # exact sums
    values, (rows, columns) = adj.values().requires_grad_(), adj.indices()
    kernels.spmm(adj, x, values).backward(grad)
    assert values.grad.equal((grad[rows] * x[columns]).sum(dim=1))


def test_a_matrix_whose_columns_are_not_sorted():
    parts = np.ones(5), [2, 0, 1, 3, 0], [0, 3, 3, 5]
    adj = from_checked(sp.csr_array(parts, shape=(3, 4)))
    for matrix in (adj, transposed(adj)):
        check_accuracy(ops, *case(matrix, 3))


def test_its_own_values_give_the_plain_product(kernels):
    adj, x = signed_adj(53), randn(53, 5)
    assert kernels.spmm(adj, x, adj.values()).equal(kernels.spmm(adj, x))


def test_strided_and_misaligned_values_change_nothing(device):
    call, x, values = case(signed_adj(53), 8)
    want = results(call, OpsOn(device), [x, values])
    for view in (values.repeat_interleave(2)[::2], pad(values, (1, 0))[1:]):
        torch.testing.assert_close(results(call, OpsOn(device), [x, view]), want, rtol=0, atol=0)


def test_the_entries_are_sorted_once_and_only_for_a_gradient_to_x(monkeypatch):
    sorts, sort = [], _sampled.transposing_order
    monkeypatch.setattr(_sampled, "transposing_order", lambda *a: sorts.append(1) or sort(*a))
    call, x, values = case(signed_adj(53), 3)
    call(ops, x, values.requires_grad_()).sum().backward()
    assert not sorts
    compiled = torch.compile(call, fullgraph=True, backend="aot_eager")
    for run in (call, call, compiled, compiled):
        results(run, ops, [x, values])
    assert len(sorts) == 1


def test_an_infinity_reaches_only_the_entries_of_its_column(kernels):
    call, x, values = case(adj := signed_adj(53), 19)
    x[7, 15] = math.inf  # where two vectors overlap
    assert results(call, kernels, [x, values])[2].isinf().equal(adj.indices()[1] == 7)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda values: values[1:], "one for each entry of adj"),
        (lambda values: values[:, None], "one for each entry of adj"),
        (lambda values: values.double(), "x and values must share a dtype"),
        (lambda values: values.to("meta"), "on cpu and torch.float32 on meta"),
        (lambda values: values.long(), "values must be float32 or float64"),
        (lambda values: values.numpy(), "values must be a torch.Tensor"),
    ],
)
def test_values_that_do_not_fit_are_named(spoil, message):
    call, x, values = case(signed_adj(13), 2)
    for lib in (ops, reference):
        with pytest.raises((ValueError, TypeError), match=message):
            call(lib, x, spoil(values))


@pytest.mark.large
def test_offsets_past_two_to_the_31_do_not_wrap(device):
    n = 2**24 + 1
    x = torch.empty(n, 128, device=device)
    x[-1] = torch.arange(128)
    last = SparseMatrix.from_scipy(sp.coo_array(([2.0], ([0], [n - 1])), shape=(1, n))).to(device)
    values = last.values().requires_grad_()
    ops.spmm(last, x, values).sum().backward()
    assert values.grad.tolist() == [sum(range(128))]
