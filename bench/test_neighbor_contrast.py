import pytest

from bench.cases import N_PAIRWISE, forward_and_backward
from tests.support import randn, random_adj


@pytest.mark.parametrize(("d", "hops"), [(10, 1), (10, 3), (64, 1)])
def test_neighbor_contrast(timed, lib, d, hops):
    adj, z = random_adj(N_PAIRWISE), randn(N_PAIRWISE, d)
    run = forward_and_backward(lambda z: lib.neighbor_contrast(z, adj, 0.25, hops, True), z)
    timed(f"neighbor_contrast, hops = {hops}, N = {N_PAIRWISE:,}, d = {d}", run)
