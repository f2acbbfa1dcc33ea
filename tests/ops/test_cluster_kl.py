import pytest
import torch

from tests.op_checks import (
    check_accuracy,
    check_golden,
    check_gradient,
    check_registration,
    results,
)
from tests.support import distributions, randn

SIZES = [(1, 1, 1), (13, 3, 5), (65, 17, 65)]  # N, K, d; a block holds 64 nodes


def case(n, k, d, dof=1.0, fixed=False):
    def call(lib, z, centers):
        return lib.cluster_kl(z, centers, distributions(n, k).to(z) if fixed else None, dof)

    return call, randn(n, d), randn(k, d, seed=1)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64], ids=str)
@pytest.mark.parametrize("dof", [1, 3])
def test_golden(lib, dof, dtype):
    def call(z, centers):
        loss, q = lib.cluster_kl(z, centers, dof=dof)
        torch.testing.assert_close(lib.student_t(z, centers, dof), q)
        p = lib.target_distribution(q)
        torch.testing.assert_close(lib.kl_divergence(p, q), loss)
        return {"loss": loss, "q": q, "p": p}

    check_golden(f"cluster_kl.dof{dof}", call, ["z", "centers"], dtype)


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("dof", [1.0, 4.5])
@pytest.mark.parametrize("size", [*SIZES, (2, 131, 1), (67, 263, 3), (2711, 41, 129)], ids=str)
def test_accuracy(kernels, size, dof, fixed):
    call, *inputs = case(*size, dof, fixed)
    check_accuracy(kernels, call, *inputs)
    check_accuracy(
        kernels, lambda *args: call(*args)[0], *inputs
    )  # q's gradient would drown the loss's


@pytest.mark.parametrize("dof", [1.0, 4.5])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_gradient_with_the_target_fixed(kernels, size, dof):
    check_gradient(kernels, *case(*size, dof, fixed=True))


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("size", SIZES, ids=str)
def test_registration(kernels, size, fixed):
    check_registration(kernels, *case(*size, fixed=fixed))


def test_its_own_target_is_a_constant(kernels):
    call, *inputs = case(67, 5, 3)
    inputs = [x.double() for x in inputs]
    p = kernels.target_distribution(kernels.student_t(*inputs))
    given = results(lambda lib, z, centers: lib.cluster_kl(z, centers, p), kernels, inputs)
    torch.testing.assert_close(results(call, kernels, inputs), given, rtol=1e-9, atol=1e-13)


def test_a_given_target_gets_no_gradient(lib):
    target = distributions(5, 2).requires_grad_()
    lib.cluster_kl(randn(5, 3).requires_grad_(), randn(2, 3), target)[0].backward()
    assert target.grad is None


def test_far_centers_and_many_degrees_of_freedom_stay_finite(kernels):
    call, z, centers = case(40, 4, 3, dof=200.0)
    assert all(result.isfinite().all() for result in results(call, kernels, [z, centers * 1000]))
