import pytest
import scipy.sparse as sp
import torch

from dcpfast import SparseMatrix
from tests.op_checks import check_accuracy, check_golden, check_gradient, check_registration
from tests.support import WIDTHS, awkward_adj, golden, randn, two_cliques

SIZES = [(1, 1), (13, 5), (49, 17), (193, 65)]  # N, d; strips hold 48 rows, and tiles up to 192
links = pytest.mark.parametrize("link", ["identity", "sigmoid"])


def case(n, d, link, scale=1.0):
    adj = awkward_adj(n)
    return lambda lib, z: lib.adjacency_mse(z, adj, link), randn(n, d) * scale / d**0.5


@links
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
def test_golden(lib, link, dtype):
    adj = SparseMatrix.from_scipy(golden("ops")["adj"])
    check_golden(
        f"adjacency_mse.{link}", lambda z: {"loss": lib.adjacency_mse(z, adj, link)}, ["z"], dtype
    )


@links
@pytest.mark.parametrize("scale", [0.05, 1, 10])
@pytest.mark.parametrize("size", [*SIZES, (1537, 64), (997, 1)], ids=str)
def test_accuracy(kernels, size, scale, link):
    check_accuracy(kernels, *case(*size, link, scale))


@links
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_gradient(kernels, size, link):
    check_gradient(kernels, *case(*size, link))


@links
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_registration(kernels, size, link):
    check_registration(kernels, *case(*size, link))


@links
@pytest.mark.parametrize("d", WIDTHS)
def test_every_width(kernels, d, link):
    check_accuracy(kernels, *case(71, d, link))


@links
def test_no_links(kernels, link):
    adj = SparseMatrix.from_scipy(sp.csr_array((53, 53)))
    check_accuracy(kernels, lambda lib, z: lib.adjacency_mse(z, adj, link), randn(53, 3))


def test_a_close_fit_of_two_cliques_keeps_its_digits(kernels):
    adj, sides = two_cliques(211)
    z = sides * 1.5 + randn(211, 3) / 10
    check_accuracy(kernels, lambda lib, z: lib.adjacency_mse(z, adj, "sigmoid"), z)


def test_a_perfect_fit_does_not_drown_in_rounding(lib):
    z = randn(300, 8)
    adj = SparseMatrix.from_scipy((z @ z.T).numpy())
    assert 0 <= lib.adjacency_mse(z, adj) < 1e-11
