import math

import pytest
import torch

from tests.op_checks import check_accuracy, check_gradient, check_registration
from tests.support import distributions

SIZES = [(1, 1), (13, 3), (257, 1), (65, 17)]  # a block holds 256 entries


def case(n, k):
    return lambda lib, p, q: lib.kl_divergence(p, q), distributions(n, k), distributions(n, k, 1)


@pytest.mark.parametrize("size", [*SIZES, (20011, 41)], ids=str)
def test_accuracy(kernels, size):
    check_accuracy(kernels, *case(*size))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_gradient(kernels, size):
    check_gradient(kernels, *case(*size))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_registration(kernels, size):
    check_registration(kernels, *case(*size))


def test_zeros_in_p_add_nothing(lib):
    p = torch.tensor([[1.0, 0.0, 0.0]], requires_grad=True)
    q = torch.tensor([[0.5, 0.5, 0.0]], requires_grad=True)
    loss = lib.kl_divergence(p, q)
    loss.backward()
    assert loss.item() == pytest.approx(math.log(2))
    assert p.grad[0].tolist() == pytest.approx([1 + math.log(2), 0, 0])
    assert q.grad[0].tolist() == pytest.approx([-2, 0, 0])


def test_a_zero_in_q_alone_is_infinite(lib):
    assert lib.kl_divergence(torch.tensor([[0.5, 0.5]]), torch.tensor([[1.0, 0.0]])) == math.inf
