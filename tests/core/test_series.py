import numpy as np
import pytest
import torch
from numpy.polynomial import Polynomial

from dcpfast.core import series

COSINES = np.linspace(-1, 1, 2001)


@pytest.mark.parametrize("degree", [3, 4, 5, 8])
@pytest.mark.parametrize("tau", [0.25, 1, 2.25])
def test_the_bound_holds_and_is_close(tau, degree):
    p, exact = Polynomial(series.coefficients(tau, degree)), np.exp(tau * COSINES)
    slope_error = abs(p.deriv()(COSINES) / (tau * exact) - 1).max()
    assert slope_error <= series.slope_error(tau, degree) <= 2 * slope_error
    assert abs(p(COSINES) / exact - 1).max() <= series.slope_error(tau, degree)


@pytest.mark.parametrize("degree", [1, 2, 3])
def test_a_low_degree_is_never_negative(degree):
    assert Polynomial(series.coefficients(6, degree))(COSINES).min() > -1e-3


def test_the_degree_grows_with_tau_and_the_precision():
    assert [series.exact_degree(tau, torch.float32) for tau in (0, 0.25, 1, 3)] == [1, 5, 8, None]
    assert series.exact_degree(0.25, torch.float64) == 8
