import pytest

from bench.cases import ASSIGNMENTS, forward_and_backward
from tests.support import distributions


@pytest.mark.parametrize(("n", "k"), ASSIGNMENTS)
def test_kl_divergence(timed, device, lib, n, k):
    run = forward_and_backward(
        device, lib.kl_divergence, distributions(n, k), distributions(n, k, seed=1)
    )
    timed(f"kl_divergence, N = {n:,}, K = {k}", run)
