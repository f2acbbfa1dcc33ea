"""Polynomials that stand in for e^(tau s) at cosines s, and the degree that they need.

With I_k the modified Bessel functions, e^(tau s) = I_0(tau) + 2 sum_k I_k(tau) T_k(s) in Chebyshev
polynomials, each of which is at most 1 on [-1, 1]. The gradient is what training uses, so it is the
slope of the polynomial that is this series, cut short. For a polynomial of degree m, the slope is
then off by at most 2 e^tau sum_{k >= m} I_k(tau) of itself, and the value by less.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
import torch
from numpy.polynomial import chebyshev
from scipy.special import iv, ivp

MAX_DEGREE = 32  # csrc/math/monomials.h has room for no more
# The bound on a pair's slope. A gradient is the difference of two pulls, so it can err some times
# more.
_TOLERANCE = {torch.float32: 1e-6, torch.float64: 1e-11}
# Terms as large as e^tau add up to as little as e^-tau. Past this, their rounding spoils the bound.
MAX_SERIES_TAU = {torch.float32: 2.5, torch.float64: 6}
_COSINES = np.linspace(-1, 1, 1001)


def _terms(tau: float, count: int, bessel: Callable[..., np.ndarray] = iv) -> np.ndarray:
    orders = np.arange(count)
    return bessel(orders, tau) * np.where(orders == 0, 1, 2)


def slope_error(tau: float, degree: int) -> float:
    return float(np.exp(tau) * _terms(tau, degree + MAX_DEGREE)[degree:].sum())


@lru_cache
def exact_degree(tau: float, dtype: torch.dtype) -> int | None:
    """The lowest degree that is as good as the exponential in this precision, if there is one."""
    if tau > MAX_SERIES_TAU[dtype]:
        return None
    return next(m for m in range(1, MAX_DEGREE) if slope_error(tau, m) <= _TOLERANCE[dtype])


@lru_cache
def coefficients(tau: float, degree: int) -> tuple[float, ...]:
    """Those of 1, s, ..., s^degree."""
    terms = _terms(tau, degree)
    p = chebyshev.chebint(tau * terms)
    p[0] = terms[0]
    # A low degree can dip below zero, and a sum of such terms would have no logarithm.
    p[0] -= min(0, chebyshev.chebval(_COSINES, p).min())
    return _in_powers(p, degree)


def coefficient_slopes(tau: float, degree: int) -> tuple[float, ...]:
    """The derivatives of `coefficients` by tau."""
    terms, slopes = _terms(tau, degree), _terms(tau, degree, ivp)
    p, by_tau = chebyshev.chebint(tau * terms), chebyshev.chebint(terms + tau * slopes)
    p[0], by_tau[0] = terms[0], slopes[0]
    if (values := chebyshev.chebval(_COSINES, p)).min() < 0:
        by_tau[0] -= chebyshev.chebval(_COSINES[values.argmin()], by_tau)
    return _in_powers(by_tau, degree)


def drift(tau: float, degree: int) -> tuple[float, ...]:
    """The coefficients of dp/dtau - s p'(s) / tau, which would be 0 for the exponential itself."""
    pairs = zip(coefficients(tau, degree), coefficient_slopes(tau, degree), strict=True)
    return tuple(slope - k * c / tau for k, (c, slope) in enumerate(pairs))


def _in_powers(p: np.ndarray, degree: int) -> tuple[float, ...]:
    powers = chebyshev.cheb2poly(p).tolist()
    return (*powers, *[0.0] * (degree + 1 - len(powers)))
