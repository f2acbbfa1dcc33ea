"""The contrast's loss for each node, and its tau as a tensor, on every route."""

import math
import warnings

import pytest
import torch

from dcpfast import ops, reference
from dcpfast.core import series
from dcpfast.ops import _routes
from tests.op_checks import check_accuracy, check_gradient, check_registration, results
from tests.support import OpsOn, awkward_adj, randn

# The units of work that each route to the numerators must do without.
NUMERATORS = {"stored": ("walk", "band"), "walks": ("entry", "band"), "moments": ("entry", "walk")}


def contrast(adj, *settings, **named):
    return lambda lib, z, tau: lib.neighbor_contrast(z, adj, tau, *settings, **named)


def check_close(kernels, call, z, tau):
    """The bounds of the contrast by moments. tau's gradient is a difference of terms near 1."""
    exact = results(call, reference, [z.double(), tau.double()])
    for dtype, tolerance in [(torch.float32, 2e-5), (torch.float64, 1e-9)]:
        *got, by_tau = results(call, kernels, [z.to(dtype), tau.to(dtype)])
        for result, want in zip(got, exact[:2], strict=True):
            assert (result - want).norm() <= tolerance * want.norm() + 1e-11
        assert by_tau.item() == pytest.approx(exact[2].item(), rel=tolerance, abs=tolerance / 20)


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize("numerators", NUMERATORS)
@pytest.mark.parametrize("denominators", ["tiles", "moments"])
def test_every_route(kernels, forbid, denominators, numerators, reduction):
    forbid(*NUMERATORS[numerators], "monomial" if denominators == "tiles" else "pair")
    z = randn(83, 3)
    z[3::16] = 0
    call = contrast(awkward_adj(83), 3, True, reduction=reduction)
    check_close(kernels, call, z, torch.tensor(0.5))


@pytest.mark.parametrize("tau", [0.25, 10, 45, 500])
@pytest.mark.parametrize(("n", "d", "hops"), [(1, 1, 1), (49, 17, 2), (193, 10, 1)])
def test_accuracy_of_each_nodes_loss(kernels, n, d, hops, tau):
    call = contrast(awkward_adj(n), hops, algorithm="tiled", reduction="none")
    check_accuracy(kernels, lambda lib, z: call(lib, z, tau), randn(n, d))


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize(
    ("tau", "settings"),
    [
        (0, {"algorithm": "tiled"}),
        (0, {"algorithm": "moments", "hops": 2}),
        (1e-6, {"algorithm": "moments", "hops": 2}),
        (2.5, {"algorithm": "moments"}),
        (45, {"hops": 2}),  # past the range of float32
        (0, {"degree": 2}),
        (2.25, {"degree": 1}),  # a polynomial that is lifted to stay positive
        (2.25, {"degree": 3, "hops": 2}),
    ],
    ids=str,
)
def test_the_ends_of_taus_range_and_given_degrees(kernels, tau, settings, reduction):
    call = contrast(awkward_adj(49), **settings, reduction=reduction)
    check_close(kernels, call, randn(49, 3), torch.tensor(float(tau)))


@pytest.mark.parametrize("reduction", ["mean", "none"])
@pytest.mark.parametrize(
    "settings", [{"algorithm": "tiled"}, {"algorithm": "moments"}, {"degree": 2}], ids=str
)
def test_gradient(device, settings, reduction):
    call = contrast(awkward_adj(7), 2, **settings, reduction=reduction)
    check_gradient(OpsOn(device), call, randn(7, 2), torch.tensor(2.25))


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_registration(device, reduction):
    call = contrast(awkward_adj(13), 2, reduction=reduction)
    check_registration(OpsOn(device), call, randn(13, 5), torch.tensor(0.5))


def test_the_forms_agree_with_the_mean_at_a_plain_tau(kernels):
    adj, z = awkward_adj(83), randn(83, 5).double()
    want = results(lambda lib, z: lib.neighbor_contrast(z, adj, 0.5), kernels, [z])
    for call in (
        lambda lib, z: lib.neighbor_contrast(z, adj, torch.tensor(0.5)),
        lambda lib, z: lib.neighbor_contrast(z, adj, 0.5, reduction="none").mean(),
    ):
        torch.testing.assert_close(results(call, kernels, [z]), want, rtol=1e-12, atol=1e-15)


@pytest.mark.parametrize("scale", [0, 1e-25, 1e25])
def test_the_incoming_gradient_may_be_of_any_size(kernels, scale):
    z, weights = randn(53, 4).requires_grad_(), randn(53, seed=1)
    losses = kernels.neighbor_contrast(z, awkward_adj(53), 40, reduction="none")
    usual, scaled = (
        torch.autograd.grad(losses, z, w, retain_graph=True)[0] for w in (weights, scale * weights)
    )
    assert (scaled - scale * usual).abs().max() <= 1e-5 * scale * usual.abs().max()


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_tau_alone_gets_a_gradient_in_its_own_dtype(reduction):
    call, grads = contrast(awkward_adj(53), reduction=reduction), []
    for lib in (ops, reference):
        tau = torch.tensor(0.5, dtype=torch.float64, requires_grad=True)
        call(lib, randn(53, 4), tau).sum().backward()
        grads.append(tau.grad)
    torch.testing.assert_close(*grads, rtol=1e-4, atol=0)


def test_a_tau_that_changes_keeps_nothing_more_and_warns_once():
    adj, z = awkward_adj(53), randn(53, 3)
    call = contrast(adj, 2, algorithm="moments")
    call(ops, z, torch.tensor(0.1))
    kept = _routes._kept[adj._rows.offsets]
    before = len(kept)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("default")
        for tau in torch.linspace(0.2, 4, 9):
            call(ops, z, tau)
    assert (len(kept), len(caught)) == (before, 1)


def test_a_large_tau_in_float32_does_not_round_later_results_in_float64():
    call, z = contrast(awkward_adj(53), 2), randn(53, 3)
    call(ops, z, torch.tensor(45.0))
    inputs = z.double(), torch.tensor(0.5)
    torch.testing.assert_close(call(ops, *inputs), call(reference, *inputs), rtol=1e-12, atol=0)


@pytest.mark.parametrize(
    ("tau", "settings", "message"),
    [
        (torch.tensor(-0.1), {}, "tau must be from 0 to 500, got -0.1"),
        (torch.tensor(math.nan), {"reduction": "none"}, "got nan"),
        (torch.tensor(7.0), {"degree": 2}, "tau of at most 6"),
        (torch.ones(1), {}, r"0-D float tensor, got shape \(1,\)"),
        (torch.tensor(1), {}, "torch.int64"),
        (1, {"reduction": "sum"}, "reduction must be"),
    ],
)
def test_settings_that_do_not_fit_are_named(tau, settings, message):
    for lib in (ops, reference):
        with pytest.raises(ValueError, match=message):
            lib.neighbor_contrast(randn(5, 2), awkward_adj(5), tau, **settings)


@pytest.mark.parametrize("degree", [1, 2, 5])
@pytest.mark.parametrize("tau", [0.1, 2.25, 5.5])
def test_the_slopes_of_a_series_are_those_of_its_coefficients(tau, degree):
    below, above = (series.coefficients(tau + step, degree) for step in (-1e-6, 1e-6))
    slopes = [(high - low) / 2e-6 for low, high in zip(below, above, strict=True)]
    assert series.coefficient_slopes(tau, degree) == pytest.approx(slopes, rel=1e-6, abs=1e-9)
