from functools import partial

import pytest

from bench.cases import N_PAIRWISE, D, forward_and_backward
from tests.support import randn, random_adj


@pytest.mark.parametrize("link", ["identity", "sigmoid"])
def test_adjacency_mse(timed, device, lib, link):
    adj, z = random_adj(N_PAIRWISE), randn(N_PAIRWISE, D) / D**0.5
    run = forward_and_backward(device, partial(lib.adjacency_mse, link=link), z, adj)
    timed(f"adjacency_mse, {link}, N = {N_PAIRWISE:,}, d = {D}", run)
