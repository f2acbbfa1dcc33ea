"""The contrast by tiles and walks. test_moments.py has the other routes."""

import math

import pytest
import scipy.sparse as sp
import torch

from dcpfast import SparseMatrix, reference
from dcpfast.ops import _influence
from tests.op_checks import (
    check_accuracy,
    check_golden,
    check_gradient,
    check_registration,
    results,
)
from tests.support import WIDTHS, OpsOn, awkward_adj, golden, randn

SIZES = [(1, 1), (13, 5), (49, 17), (193, 10)]  # N, d; strips hold 48 rows, and tiles up to 192
SETTINGS = [(0.25, 1, False), (0.5, 4, False), (2.25, 3, True)]  # tau, hops, cumulative


@pytest.fixture(autouse=True)
def _no_power_is_stored(monkeypatch):
    monkeypatch.setattr(_influence, "_ENTRIES", 0)


def case(n, d, *settings):
    adj = awkward_adj(n)
    return lambda lib, z: lib.neighbor_contrast(z, adj, *settings, algorithm="tiled"), randn(n, d)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("settings", [*SETTINGS, (0.25, 4, True), (1.0, 2, False)], ids=str)
def test_golden(lib, settings, dtype):
    adj = SparseMatrix.from_scipy(golden("ops")["adj"])
    name = "neighbor_contrast.tau{}_hops{}_cumulative{:d}".format(*settings)
    check_golden(name, lambda z: {"loss": lib.neighbor_contrast(z, adj, *settings)}, ["z"], dtype)


@pytest.mark.parametrize("settings", [*SETTINGS, (0, 2, True), (10, 1, True), (500, 2)], ids=str)
@pytest.mark.parametrize("size", [*SIZES, (1537, 10), (211, 65)], ids=str)
def test_accuracy(kernels, size, settings):
    check_accuracy(kernels, *case(*size, *settings))


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_gradient(kernels, size, settings):
    check_gradient(kernels, *case(*size, *settings))


@pytest.mark.parametrize("size", SIZES, ids=str)
def test_registration(kernels, size):
    check_registration(kernels, *case(*size, 0.5, 2, True))


@pytest.mark.parametrize("hops", [1, 2])
@pytest.mark.parametrize("d", WIDTHS)
def test_every_width(kernels, d, hops):
    check_accuracy(kernels, *case(71, d, 1.0, hops))


@pytest.mark.cuda
@pytest.mark.parametrize("n", [4111, pytest.param(8219, marks=pytest.mark.large)])
def test_so_many_nodes_that_a_block_sums_several_runs(gpu, n):
    """That starts past 4,096 nodes in float64, and past 8,192 in float32."""
    check_accuracy(OpsOn(gpu), *case(n, 10, 0.25))


@pytest.mark.parametrize("hops", [1, 3])
def test_zero_rows_have_cosine_zero_and_no_gradient(kernels, hops):
    call, z = case(53, 4, 1.0, hops)
    z[[0, 4, 52]] = 0
    check_accuracy(kernels, call, z)
    assert not results(call, kernels, [z])[1][[0, 4, 52]].any()


@pytest.mark.parametrize("hops", [1, 2])
def test_no_node_has_a_neighbor(lib, hops):
    adj = SparseMatrix.from_scipy(sp.csr_array((9, 9)))
    loss, grad = results(lambda lib, z: lib.neighbor_contrast(z, adj, 1, hops), lib, [randn(9, 3)])
    assert loss.item() == pytest.approx(-math.log(1e-8))
    assert not grad.any()


@pytest.mark.parametrize("scale", [1e-25, 1e25])
def test_the_lengths_of_rows_do_not_matter(kernels, scale):
    call, z = case(53, 4, 1.0)
    torch.testing.assert_close(call(kernels, z * scale), call(reference, z))
