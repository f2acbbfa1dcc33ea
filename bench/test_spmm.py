import pytest

from bench.cases import forward_and_backward
from tests.support import randn, random_adj


@pytest.mark.parametrize(("n", "degree", "d"), [(2_708, 4, 256), (100_000, 20, 64)])
def test_spmm(timed, device, lib, n, degree, d):
    run = forward_and_backward(device, lib.spmm, random_adj(n, degree), randn(n, d))
    timed(f"spmm, N = {n:,}, degree {degree}, d = {d}", run)
