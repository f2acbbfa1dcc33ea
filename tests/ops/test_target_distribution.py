import pytest
import torch
from torch.nn.functional import pad

from tests.op_checks import check_accuracy, check_registration
from tests.support import distributions

SIZES = [(1, 1), (13, 3), (65, 17)]  # a block holds 64 nodes


def call(lib, q):
    return lib.target_distribution(q)


@pytest.mark.parametrize("size", [*SIZES, (2, 131), (20011, 7), (20011, 41)], ids=str)
def test_accuracy(kernels, size):
    check_accuracy(kernels, call, distributions(*size))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_registration(kernels, size):
    check_registration(kernels, call, distributions(*size))


def test_is_a_constant(lib):
    assert not lib.target_distribution(distributions(5, 3).requires_grad_()).requires_grad


@pytest.mark.parametrize("empty", [1, 20])
def test_empty_clusters_stay_empty(lib, empty):
    p = lib.target_distribution(pad(torch.tensor([[0.5, 0.5], [1.0, 0.0]]), (empty, 0)))
    torch.testing.assert_close(p, pad(torch.tensor([[0.25, 0.75], [1.0, 0.0]]), (empty, 0)))
