import numpy as np
import pytest
import scipy.sparse as sp
import torch

from dcpfast import SparseMatrix, ops
from tests.op_checks import check_accuracy, check_gradient, check_registration
from tests.support import awkward_adj, randn

SIZES = [(1, 1), (13, 5), (163, 129)]  # N, d; a hub is summed in runs of 128, in panels of 128


def case(n, d):
    adj = awkward_adj(n)
    return lambda lib, x: lib.spmm(adj, x), randn(n, d)


@pytest.mark.parametrize("size", [*SIZES, *((2711, d) for d in (1, 2, 3, 7, 17, 65, 500))], ids=str)
def test_accuracy(isa, size):
    check_accuracy(*case(*size))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_gradient(isa, size):
    check_gradient(*case(*size))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_registration(isa, size):
    check_registration(*case(*size))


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


def test_has_a_second_derivative():
    call, x = case(13, 2)
    assert torch.autograd.gradgradcheck(lambda x: call(ops, x) ** 2, x.double().requires_grad_())


@pytest.mark.large
def test_offsets_past_two_to_the_31_do_not_wrap():
    n = 2**24 + 1
    x = torch.empty(n, 128)
    x[-1] = torch.arange(128)
    last = SparseMatrix.from_scipy(sp.coo_array(([2.0], ([0], [n - 1])), shape=(1, n)))
    assert ops.spmm(last, x)[0].equal(2 * torch.arange(128.0))
