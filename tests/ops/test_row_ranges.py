"""The kernels on uneven ranges of rows, against the reference on all of them."""

from itertools import pairwise
from unittest.mock import Mock

import numpy as np
import pytest
import scipy.sparse as sp
import torch

from dcpfast import reference
from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.nn.backends import ops_for
from dcpfast.ops import _contrast_forms, _influence, _native, _routes
from tests.op_checks import check_accuracy, check_tolerance
from tests.support import OpsOn, awkward_links, batch_of, randn
from tests.thread_ranks import current_rank, on_threads

N = 131
CUTS = [0, 77, 78, N]  # no range starts at the edge of a vector or a tile, and one is a single row


def on_ranges(loss, links=None, form="row_normalized", cuts=CUTS):
    """Make `loss(ops, adj, z, *shared)` a call for op_checks. All but the reference cut it up."""
    links = awkward_links(cuts[-1]) if links is None else links
    shares = [slice(*ends) for ends in pairwise(cuts)]

    def adj(rows, device, comm):
        own = links[rows]
        return getattr(batch_of(np.zeros((own.shape[0], 1)), own, device, comm=comm), form)

    def call(lib, z, *shared):
        if lib is reference:
            return loss(lib, adj(slice(None), "cpu", SINGLE_PROCESS), z, *shared)

        def on_rank(comm):
            rows = shares[comm.rank]
            inputs = [x.detach().to(lib.device).requires_grad_() for x in (z[rows], *shared)]
            arguments = ops_for("native", comm), adj(rows, lib.device, comm), *inputs
            value = loss(*arguments)
            with torch.no_grad():
                torch.testing.assert_close(loss(*arguments), value)
            weighted = value.double() * len(inputs[0]) / len(z)
            return [x.cpu() for x in (weighted.detach(), *torch.autograd.grad(weighted, inputs))]

        values, by_z, *by_shared = zip(*on_threads(len(shares), on_rank), strict=True)
        pulls = zip((z, *shared), (torch.cat(by_z), *map(sum, by_shared)), strict=True)
        return (sum(values) + sum(((x - x.detach()) * grad).sum() for x, grad in pulls)).to(z.dtype)

    return call


def contrast(*settings, **named):
    return lambda ops, adj, z: ops.neighbor_contrast(z, adj, *settings, **named)


def mse(link):
    return lambda ops, adj, z: ops.adjacency_mse(z, adj, link)


@pytest.mark.parametrize(("d", "tau"), [(5, 1.0), (16, 50)])
def test_the_contrast_in_tiles(kernels, forbid, d, tau):
    forbid("monomial")
    z = randn(N, d)
    z[[0, 77, 90]] = 0
    check_accuracy(kernels, on_ranges(contrast(tau)), z)


def test_ranges_of_several_tiles(kernels, monkeypatch):
    monkeypatch.setattr(torch, "get_num_threads", lambda: 3)
    check_accuracy(kernels, on_ranges(contrast(7.0), cuts=[0, 211, 431]), randn(431, 10))


@pytest.mark.parametrize("degree", [None, 2])
def test_the_contrast_by_moments(kernels, forbid, degree):
    forbid("pair")
    check_tolerance(kernels, on_ranges(contrast(0.25, degree=degree)), randn(N, 3))


@pytest.mark.parametrize("cumulative", [False, True])
@pytest.mark.parametrize("way", ["stored", "walks", "moments"])
def test_every_way_to_the_numerators(kernels, forbid, monkeypatch, way, cumulative):
    forbid("monomial", "walk" if way == "moments" else "band")
    if way != "stored":
        monkeypatch.setattr(_influence, "_ENTRIES", 0)
    check = check_tolerance if way == "moments" else check_accuracy
    monkeypatch.setattr(_contrast_forms, "launch", launch := Mock(wraps=_native.launch))
    check(kernels, on_ranges(contrast(0.25, 3, cumulative)), randn(N, 3))
    route = _routes.Route(*launch.call_args.args[2:-5])
    assert (route.hops == 1, route.link_series is not None) == (way == "stored", way == "moments")


def test_no_rank_stores_its_rows_of_g_if_one_has_no_room(kernels, forbid, monkeypatch):
    forbid("monomial", "band")
    monkeypatch.setattr(_influence, "_ENTRIES", 6000)  # the first rank has more, the others fewer
    check_accuracy(kernels, on_ranges(contrast(0.25, 2)), randn(N, 3))


@pytest.mark.parametrize("link", ["identity", "sigmoid"])
@pytest.mark.parametrize("d", [5, 67], ids=["narrow", "three bands"])
def test_the_decoders(kernels, link, d):
    check_accuracy(kernels, on_ranges(mse(link)), randn(N, d) / d**0.5)


def test_all_ranks_run_a_close_fit_again_in_float64(kernels):
    sides = np.arange(N) % 2 * 2.0 - 1
    cliques = sp.csr_array((np.outer(sides, sides) > 0) - np.eye(N))
    z = torch.from_numpy(sides).float()[:, None] * 1.5 + randn(N, 3) / 10
    check_accuracy(kernels, on_ranges(mse("sigmoid"), cliques, "binary"), z)


def test_the_target_takes_the_frequencies_of_all_ranks(kernels):
    call = on_ranges(lambda ops, _, z, centers: ops.cluster_kl(z, centers)[0])
    check_accuracy(kernels, call, randn(N, 5), randn(7, 5, seed=1))


def test_the_product_with_the_links(kernels):
    call = on_ranges(lambda ops, adj, x: ops.spmm(adj, x).square().mean())
    check_accuracy(kernels, call, randn(N, 35))


def test_ranks_may_have_different_instruction_sets(forbid, monkeypatch):
    forbid("pair")
    names = _native.instruction_sets

    def of_rank(_):
        return names[-current_rank() % len(names)]

    def loss(ops, adj, z):
        return ops.neighbor_contrast(z, adj, 0.25) + ops.adjacency_mse(z, adj)

    monkeypatch.setattr(_native, "kernels_for", of_rank)
    check_tolerance(OpsOn("cpu"), on_ranges(loss), randn(N, 5))


def test_the_error_of_one_rank_ends_the_kernel_of_another(device):
    def on_rank(comm):
        graph = batch_of(np.zeros((2, 1)), sp.csr_array((2, 4)), device, comm=comm)
        adj, z = graph.row_normalized, randn(2, 3).to(device)
        if comm.rank == 0:
            with pytest.raises(ConnectionError, match="another rank has ended"):
                graph.ops.neighbor_contrast(z, adj, 1)

    on_threads(2, on_rank)


@pytest.mark.parametrize(
    "loss",
    [
        contrast(1, reduction="none"),
        contrast(torch.tensor(1.0)),
        lambda ops, adj, z: ops.spmm(adj, z, adj.values()),
    ],
)
def test_forms_for_one_process_are_refused_on_ranks(loss):
    with pytest.raises(NotImplementedError, match="in one process only"):
        on_ranges(loss)(OpsOn("cpu"), randn(N, 3))


def test_links_of_other_nodes_are_refused():
    adj = batch_of(np.zeros((5, 1))).row_normalized
    with pytest.raises(ValueError, match=r"shape \(5, 10\), got \(5, 5\)"):
        on_threads(2, lambda comm: ops_for("native", comm).adjacency_mse(randn(5, 3), adj))
