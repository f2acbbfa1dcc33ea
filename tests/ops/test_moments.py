"""The contrast by moments, and the choice between the routes."""

import gc
import math

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from dcpfast import SparseMatrix, ops
from dcpfast.core import powers
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.sparse import csr
from dcpfast.ops import _routes
from tests.op_checks import check_accuracy, check_golden, check_gradient, check_tolerance, results
from tests.support import awkward_adj, golden, randn, random_adj

NUMERATORS = {"stored": "entry", "walks": "walk", "moments": "band"}  # each with a cost of its own


def contrast(adj, *settings, **named):
    return lambda lib, z: lib.neighbor_contrast(z, adj, *settings, **named)


def route(adj, d, tau, hops=1, algorithm="auto"):
    """The names of the ways to the denominators and the numerators."""
    z = torch.empty(adj.shape[0], d)
    a, a_t = csr(adj, z.dtype), csr(adj, z.dtype, True)
    found = _routes.choose(SINGLE_PROCESS, z, a, a_t, tau, hops, True, algorithm, None)
    links = "stored" if found.hops == 1 else "walks" if found.link_series is None else "moments"
    return "tiles" if found.pair_series is None else "moments", links


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("settings", [(0.25, 1, False), (0.25, 4, True), (1.0, 2, False)], ids=str)
def test_golden(kernels, settings, dtype):
    call = contrast(SparseMatrix.from_scipy(golden("ops")["adj"]), *settings, "moments")
    name = "neighbor_contrast.tau{}_hops{}_cumulative{:d}".format(*settings)
    check_golden(name, lambda z: {"loss": call(kernels, z)}, ["z"], dtype)


@pytest.mark.parametrize(("hops", "cumulative"), [(1, False), (2, False), (3, True)])
@pytest.mark.parametrize(
    ("n", "d", "tau"), [(2, 2, 0.01), (67, 3, 2.5), (577, 4, 0.5), (33, 17, 0.001)]
)
def test_accuracy(kernels, n, d, tau, hops, cumulative):
    z = randn(n, d)
    z[3::16] = 0
    check_tolerance(kernels, contrast(awkward_adj(n), tau, hops, cumulative, "moments"), z)


@pytest.mark.parametrize("spread", [10, 0.1], ids=["scattered", "collapsed"])
def test_accuracy_at_the_papers_width(kernels, spread):
    z = randn(1, 10, seed=1) + spread * randn(131, 10)
    check_tolerance(kernels, contrast(awkward_adj(131), 0.25, algorithm="moments"), z)


def test_nothing_pulls_at_a_tau_of_zero(kernels):
    call = contrast(awkward_adj(13), 0, 2, algorithm="moments")
    loss, grad = results(call, kernels, [randn(13, 3)])
    assert loss.item() == pytest.approx(math.log(13))
    assert not grad.any()


@pytest.mark.parametrize("threads", [1, 3, 9])
def test_threads_take_bands_of_their_own_or_share_them(monkeypatch, threads):
    monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
    call = contrast(awkward_adj(701), 0.25, 3, True, "moments")  # 126 monomials: four bands
    check_tolerance(ops, call, randn(701, 4))


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_a_given_degree_is_that_polynomial_and_has_its_gradient(kernels, degree):
    call, z = contrast(awkward_adj(49), 2.25, 2, degree=degree), randn(49, 5)
    check_tolerance(kernels, call, z)
    check_gradient(kernels, call, z)
    assert abs(call(kernels, z) - contrast(awkward_adj(49), 2.25, 2)(kernels, z)) > 1e-3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"degree": 0}, "from 1 to 32"),
        ({"degree": 2.5}, "whole number"),
        ({"degree": 2, "algorithm": "tiled"}, "cannot go with"),
        ({"degree": 2, "tau": 7}, "tau of at most 6"),
        ({"degree": 9}, "monomials at d=64"),
    ],
)
def test_a_degree_that_cannot_be_had_is_refused(settings, message):
    with pytest.raises(ValueError, match=message):
        ops.neighbor_contrast(randn(5, 64), awkward_adj(5), **{"tau": 1} | settings)


@pytest.mark.parametrize(("d", "tau"), [(3, 3), (64, 0.25)])
def test_moments_that_cannot_be_accurate_give_way_to_tiles(d, tau):
    z, adj = randn(9, d), awkward_adj(9)
    with pytest.warns(UserWarning, match="quadratic in N"):
        loss = ops.neighbor_contrast(z, adj, tau, algorithm="moments")
    assert loss == ops.neighbor_contrast(z, adj, tau, algorithm="tiled")


@pytest.mark.parametrize("cumulative", [False, True])
@pytest.mark.parametrize("way", NUMERATORS)
def test_every_way_to_the_numerators_is_accurate(kernels, forbid, way, cumulative):
    forbid(*(cost for name, cost in NUMERATORS.items() if name != way))
    forbid("monomial")  # the denominators take tiles
    adj = awkward_adj(83)
    assert route(adj, 3, 0.5, 3) == ("tiles", way)
    check = check_tolerance if way == "moments" else check_accuracy
    check(kernels, contrast(adj, 0.5, 3, cumulative), randn(83, 3))


def test_the_cheaper_routes_are_chosen():
    large = random_adj(10_000)
    assert route(random_adj(100), 10, 0.25) == ("tiles", "stored")
    assert route(large, 10, 0.25, 2) == ("moments", "stored")
    assert route(large, 10, 0.25, 4) == ("moments", "moments")
    assert route(large, 10, 2.25, 4) == route(large, 64, 0.25, 4) == ("tiles", "walks")
    assert route(large, 10, 0.25, 4, "tiled") == ("tiles", "walks")


def test_a_power_that_is_larger_than_it_seemed_is_not_stored(monkeypatch):
    monkeypatch.setattr(powers, "reaches", lambda a, hops, comm: np.ones(hops))
    assert route(awkward_adj(2000), 64, 1, 2) == ("tiles", "walks")


def test_what_is_kept_belongs_to_one_matrix_and_goes_with_it():
    gc.collect()
    before, z = len(_routes._kept), randn(40, 3)
    links = SparseMatrix.from_scipy(sp.csr_array(randn(40, 40).relu().numpy()))
    for adj in (links, links.normalized("row"), links.normalized("symmetric")):
        check_accuracy(ops, contrast(adj, 1.0, 2, algorithm="tiled"), z)
    del links, adj
    gc.collect()
    assert len(_routes._kept) == before
