import math

import pytest
import scipy.sparse as sp
import torch

from dcpfast import SparseMatrix
from tests.op_checks import check_accuracy, check_gradient, check_registration, results
from tests.support import awkward_adj, randn, signed_adj, two_cliques

SIZES = [(1, 1, 1), (13, 5, 2), (49, 3, 17), (193, 20, 50)]  # N, d1, d2
# The CUDA sweep lays the two side by side. These put the seam in each of its shapes, and before,
# at and after the end of a slab.
WIDTHS = [(20, 30), (32, 32), (33, 32), (20, 100), (1, 129), (512, 3), (515, 20), (7, 1100)]


def loss(adj):
    return lambda lib, z, w: lib.dual_adjacency_mse(z, w, adj)


def case(n, d1, d2, scale=1.0):
    z, w = randn(n, d1) * scale / d1**0.5, randn(n, d2, seed=1) * scale / d2**0.5
    return loss(awkward_adj(n)), z, w


@pytest.mark.parametrize("scale", [0.05, 1, 10])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_accuracy(kernels, size, scale):
    check_accuracy(kernels, *case(*size, scale))


@pytest.mark.parametrize("size", SIZES[:2], ids=str)
def test_gradient(kernels, size):
    check_gradient(kernels, *case(*size))


def test_registration(kernels):
    check_registration(kernels, *case(13, 5, 2))


@pytest.mark.parametrize("widths", WIDTHS, ids=str)
def test_every_width(kernels, widths):
    check_accuracy(kernels, *case(37, *widths))


def test_no_links(kernels):
    adj = SparseMatrix.from_scipy(sp.csr_array((53, 53)))
    check_accuracy(kernels, loss(adj), randn(53, 3), randn(53, 6, seed=1))


def test_targets_may_have_any_value(kernels):
    check_accuracy(kernels, loss(signed_adj(53)), randn(53, 3), randn(53, 6, seed=1))


def test_a_close_fit_of_two_cliques_keeps_its_digits(kernels):
    adj, sides = two_cliques(101, value=2)
    z, w = sides * 1.5 + randn(101, 3) / 10, sides + randn(101, 6, seed=1) / 10
    check_accuracy(kernels, loss(adj), z, w)


def test_one_tensor_may_be_both_embeddings(kernels):
    call, z, _ = case(49, 5, 5)
    check_accuracy(kernels, lambda lib, z: call(lib, z, z), z)


def test_either_embedding_may_be_a_constant(kernels):
    call, z, w = case(49, 3, 17)
    _, grad_z, grad_w = results(call, kernels, [z, w])
    assert torch.equal(results(lambda lib, z: call(lib, z, w), kernels, [z])[1], grad_z)
    assert torch.equal(results(lambda lib, w: call(lib, z, w), kernels, [w])[1], grad_w)


def test_nan_in_the_second_embedding_comes_through(kernels):
    call, z, w = case(49, 3, 17)
    w[-1, -1] = math.nan
    assert call(kernels, z, w).isnan()
