import pytest

from bench.cases import ASSIGNMENTS, D, forward_and_backward
from tests.support import randn


@pytest.mark.parametrize(("n", "k"), ASSIGNMENTS)
def test_cluster_kl(timed, device, lib, n, k):
    def loss(z, centers):
        return lib.cluster_kl(z, centers)[0]

    run = forward_and_backward(device, loss, randn(n, D), randn(k, D, seed=1))
    timed(f"cluster_kl, N = {n:,}, K = {k}, d = {D}", run)
