import pytest

from bench.cases import ASSIGNMENTS
from tests.support import distributions


@pytest.mark.parametrize(("n", "k"), ASSIGNMENTS)
def test_target_distribution(timed, device, lib, n, k):
    q = distributions(n, k).to(device)
    timed(f"target_distribution, N = {n:,}, K = {k}", lambda: lib.target_distribution(q))
