import pytest
import torch

from tests.op_checks import check_accuracy, check_registration
from tests.support import distributions

SIZES = [(1, 1), (13, 3), (65, 17)]  # a block holds 64 nodes


def call(lib, q):
    return lib.target_distribution(q)


@pytest.mark.parametrize("size", [*SIZES, (2, 131), (20011, 41)], ids=str)
def test_accuracy(isa, size):
    check_accuracy(call, distributions(*size))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_registration(isa, size):
    check_registration(call, distributions(*size))


def test_is_a_constant(lib):
    assert not lib.target_distribution(distributions(5, 3).requires_grad_()).requires_grad


def test_an_empty_cluster_stays_empty(lib):
    p = lib.target_distribution(torch.tensor([[0.5, 0.0, 0.5], [1.0, 0.0, 0.0]]))
    torch.testing.assert_close(p, torch.tensor([[0.25, 0.0, 0.75], [1.0, 0.0, 0.0]]))
