import pytest

from bench.cases import ASSIGNMENTS, D, forward_and_backward
from tests.support import randn


@pytest.mark.parametrize(("n", "k"), ASSIGNMENTS)
def test_student_t(timed, device, lib, n, k):
    run = forward_and_backward(device, lib.student_t, randn(n, D), randn(k, D, seed=1))
    timed(f"student_t, N = {n:,}, K = {k}, d = {D}", run)
