import pytest
import torch

from tests.op_checks import check_accuracy, check_gradient, check_registration
from tests.support import randn

SIZES = [(1, 1, 1), (13, 3, 5), (65, 17, 65)]  # N, K, d; a block holds 64 nodes


def case(n, k, d, dof=1.0):
    return lambda lib, z, c: lib.student_t(z, c, dof), randn(n, d), randn(k, d, seed=1)


@pytest.mark.parametrize("dof", [1.0, 0.3, 4.5])
@pytest.mark.parametrize("size", [*SIZES, (2, 131, 1), (2711, 41, 129)], ids=str)
def test_accuracy(kernels, size, dof):
    check_accuracy(kernels, *case(*size, dof))


@pytest.mark.parametrize("dof", [1.0, 4.5])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_gradient(kernels, size, dof):
    check_gradient(kernels, *case(*size, dof))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_registration(kernels, size):
    check_registration(kernels, *case(*size))


def test_by_hand(lib):
    q = lib.student_t(torch.tensor([[0.0, 0.0]]), torch.tensor([[0.0, 0.0], [1.0, 2.0]]))
    torch.testing.assert_close(q, torch.tensor([[6 / 7, 1 / 7]]))


def test_a_far_origin_costs_no_digits(kernels):
    call, z, centers = case(200, 5, 16)
    check_accuracy(kernels, call, z + 1000, centers + 1000)
