import numpy as np
import pytest
import scipy.sparse as sp
import torch
from torch.nn.functional import pad

from dcpfast import SparseMatrix, ops
from tests.op_checks import check_accuracy, check_gradient, check_registration
from tests.support import awkward_adj, randn

SIZES = [(1, 1), (13, 5), (163, 129)]  # N, d; a hub is summed in runs of 128, in panels of 128


def case(n, d):
    adj = awkward_adj(n)
    return lambda lib, x: lib.spmm(adj, x), randn(n, d)


@pytest.mark.parametrize("size", [*SIZES, *((2711, d) for d in (1, 2, 3, 7, 17, 65, 500))], ids=str)
def test_accuracy(kernels, size):
    check_accuracy(kernels, *case(*size))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_gradient(kernels, size):
    check_gradient(kernels, *case(*size))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_registration(kernels, size):
    check_registration(kernels, *case(*size))


@pytest.mark.parametrize("density", [0, 0.05, 1])
@pytest.mark.parametrize("shape", [(1, 31), (31, 1), (7, 53), (53, 7)], ids=str)
def test_any_shape_matches_scipy(lib, shape, density):
    rng = np.random.default_rng(0)
    matrix = sp.csr_array(rng.normal(size=shape) * (rng.random(shape) < density))
    x, grad = randn(shape[1], 9).double().requires_grad_(), randn(shape[0], 9).double()
    y = lib.spmm(SparseMatrix.from_scipy(matrix), x)
    y.backward(grad)
    np.testing.assert_allclose(y.detach(), matrix @ x.detach().numpy(), atol=1e-12)
    np.testing.assert_allclose(x.grad, matrix.T @ grad.numpy(), atol=1e-12)


@pytest.mark.parametrize("d", [1, 4, 6])
def test_rows_of_every_length_meet_the_chunks_at_every_place(kernels, d):
    lengths = np.random.default_rng(0).permutation(np.r_[0:200, [0, 64, 128] * 9, 4500])
    adj = SparseMatrix.from_scipy(sp.csr_array(np.arange(4500) < lengths[:, None]))
    x = (randn(4500, d) * 9).round()  # whole numbers, whose sums are exact in any order
    assert kernels.spmm(adj, x).equal(pad(x.cumsum(dim=0), (0, 0, 1, 0))[lengths])


def test_a_few_rows_of_very_many_entries(kernels):
    adj = SparseMatrix.from_scipy(sp.csr_array(np.ones((3, 400_001))))
    x = randn(400_001, 1).round()
    assert kernels.spmm(adj, x).equal(x.sum().expand(3, 1))


def test_has_a_second_derivative(kernels):
    call, x = case(13, 2)
    assert torch.autograd.gradgradcheck(
        lambda x: call(kernels, x) ** 2, x.double().requires_grad_()
    )


@pytest.mark.large
def test_offsets_past_two_to_the_31_do_not_wrap(device):
    n = 2**24 + 1
    x = torch.empty(n, 128, device=device)
    x[-1] = torch.arange(128)
    last = SparseMatrix.from_scipy(sp.coo_array(([2.0], ([0], [n - 1])), shape=(1, n)))
    assert ops.spmm(last.to(device), x)[0].cpu().equal(2 * torch.arange(128.0))


@pytest.mark.parametrize("threads", [1, 3, 7])
@pytest.mark.parametrize(("rows", "d"), [(900, 300), (7000, 70)], ids=["cached", "shared"])
def test_a_large_x_is_taken_in_bands(monkeypatch, rows, d, threads):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    matrix = sp.csr_array(np.random.default_rng(0).random((101, rows)) < 0.1)
    x = (randn(rows, d) * 9).round()
    np.testing.assert_array_equal(ops.spmm(SparseMatrix.from_scipy(matrix), x), matrix @ x.numpy())


def test_tensors_without_plain_memory_are_read_as_torch_means_them():
    adj, x = awkward_adj(9), randn(9, 3).requires_grad_()
    assert torch.equal(ops.spmm(adj, torch._neg_view(x)), ops.spmm(adj, -x))
    assert not torch.autograd.grad(ops.spmm(adj, x).sgn().sum(), x)[0].any()
    one_by_one, batched = (
        torch.autograd.functional.jacobian(lambda x: ops.spmm(adj, x), x, vectorize=vectorize)
        for vectorize in (False, True)
    )
    assert torch.equal(batched, one_by_one)
