import math

import pytest
import scipy.sparse as sp
import torch

from dcpfast import SparseMatrix
from tests.op_checks import check_accuracy, check_gradient, check_registration, results
from tests.support import awkward_adj, randn, signed_adj, two_cliques

SIZES = [(1, 1), (13, 5), (49, 17), (193, 16)]  # N, d; strips hold 48 rows, and tiles up to 192


def loss(adj, pos_weight=1.0):
    return lambda lib, z: lib.adjacency_bce(z, adj, pos_weight)


def case(n, d, pos_weight=2.5, scale=1.0):
    return loss(awkward_adj(n), pos_weight), randn(n, d) * scale / d**0.5


def test_the_weight_applies_to_the_links_term_alone(lib):
    adj = SparseMatrix.from_scipy(sp.csr_array([[1, 0.25], [0, 0]]))
    z = torch.tensor([[1.0], [-2.0]], dtype=torch.float64)
    want = 0
    for s, t in [(1, 1), (-2, 0.25), (-2, 0), (4, 0)]:
        p = 1 / (1 + math.exp(-s))
        want -= (3 * t * math.log(p) + (1 - t) * math.log(1 - p)) / 4
    assert lib.adjacency_bce(z, adj, 3).item() == pytest.approx(want, rel=1e-13)


@pytest.mark.parametrize(
    ("scale", "pos_weight"), [(0.05, 1), (1, 0), (1, 5000), (10, 1), (10, 5000), (1000, 5000)]
)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_accuracy(kernels, size, scale, pos_weight):
    check_accuracy(kernels, *case(*size, pos_weight, scale))


def test_accuracy_over_many_tiles(kernels):
    check_accuracy(kernels, *case(601, 16, 300))


@pytest.mark.parametrize("size", SIZES[:2], ids=str)
def test_gradient(kernels, size):
    check_gradient(kernels, *case(*size))


def test_registration(kernels):
    check_registration(kernels, *case(13, 5))


@pytest.mark.parametrize("d", [16, 17, 64, 65, 515])
def test_every_width(kernels, d):
    check_accuracy(kernels, *case(37, d))


def test_no_links(kernels):
    check_accuracy(kernels, loss(SparseMatrix.from_scipy(sp.csr_array((53, 53)))), randn(53, 3))


@pytest.mark.parametrize("pos_weight", [1, 5000])
def test_targets_may_have_any_value(kernels, pos_weight):
    check_accuracy(kernels, loss(signed_adj(53), pos_weight), randn(53, 3))


def assert_keeps_its_digits(kernels, adj, z, pos_weight):
    """Plain float32 torch loses them on these inputs, so it is no yardstick."""

    def by_definition(_, z):
        s, t = z @ z.T, torch.from_numpy(adj.to_scipy().toarray())
        log_sigmoid = torch.nn.functional.logsigmoid
        return -(pos_weight * t * log_sigmoid(s) + (1 - t) * log_sigmoid(-s)).mean()

    exact = results(by_definition, None, [z.double()])
    for got, want in zip(results(loss(adj, pos_weight), kernels, [z]), exact, strict=True):
        assert (got - want).abs().max() <= 4 * torch.finfo(torch.float32).eps * want.abs().max()


def test_a_large_weight_does_not_magnify_the_rounding_of_well_predicted_links(kernels):
    adj = SparseMatrix.from_scipy(sp.eye_array(53) + sp.eye_array(53, k=2))
    assert_keeps_its_digits(kernels, adj, 2 + randn(53, 3) / 10, 5000)


@pytest.mark.parametrize("pos_weight", [1, 5000])
def test_a_close_fit_of_two_cliques_keeps_its_digits(kernels, pos_weight):
    adj, sides = two_cliques(101)
    assert_keeps_its_digits(kernels, adj, sides * 2 + randn(101, 3) / 10, pos_weight)
