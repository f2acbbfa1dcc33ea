from functools import partial

import pytest

from bench.cases import N_PAIRWISE, forward_and_backward
from tests.support import randn, random_adj


@pytest.mark.parametrize(("d", "hops"), [(10, 1), (10, 3), (64, 1)])
def test_neighbor_contrast(timed, device, lib, d, hops):
    adj, z = random_adj(N_PAIRWISE), randn(N_PAIRWISE, d)
    loss = partial(lib.neighbor_contrast, tau=0.25, hops=hops, cumulative=True)
    run = forward_and_backward(device, loss, z, adj)
    timed(f"neighbor_contrast, hops = {hops}, N = {N_PAIRWISE:,}, d = {d}", run)
