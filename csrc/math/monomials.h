// A polynomial in a cosine, split into a part for each of its two points:
//
//   p(u . v) = sum over monomials m of weight(m) m(u) m(v)
//
// A monomial is an ascending list of `degree` factors. Factor c < d is coordinate c, and factor d
// is the constant 1, which fills up the monomials of lower degree.
#pragma once

#include "api/types.h"

namespace dcpfast::math {

constexpr int kMaxDegree = 32;  // dcpfast/core/series.py keeps to it

// The number of ascending lists of `length` factors out of `choices`.
DCPFAST_INLINE Index count_lists(Index choices, Index length) {
  Index count = 1;
  for (Index k = 1; k <= length; ++k) count = count * (choices + k - 1) / k;
  return count;
}

// p(s) = sum_k coefficients[k] s^k, which stands in for e^(tau s).
template <class T>
struct Series {
  In<T> coefficients;
  Index d;
  double tau;

  DCPFAST_INLINE explicit operator bool() const { return bool(coefficients); }
  DCPFAST_INLINE int degree() const { return coefficients.cols - 1; }
  DCPFAST_INLINE Index monomials() const { return count_lists(d + 1, degree()); }

  // Turns a gradient of p into a pull, which leaves out the factor tau.
  DCPFAST_INLINE double to_pull() const { return tau > 1e-300 ? 1 / tau : 0; }

  DCPFAST_INLINE double at(double s) const {
    double p = 0;
    for (int k = degree(); k >= 0; --k) p = p * s + coefficients.data[k];
    return p;
  }

  // The loss takes e_ii as 1. This is what p lacks of that, for a point of this squared length.
  DCPFAST_INLINE double diagonal_gap(double squared_length) const { return 1 - at(squared_length); }

  // s p'(s) / tau: the part of a pair's pull that lies along the point that is pulled.
  DCPFAST_INLINE double pull_along(double s) const {
    double sum = 0;
    for (int k = degree(); k > 0; --k) sum = (sum + k * double(coefficients.data[k])) * s;
    return sum * to_pull();
  }

  // Writes the factors of the monomial that has this number. The constant comes last.
  DCPFAST_INLINE void list_factors(Index number, Column* factors) const {
    for (int length = degree(); length > 0; --length) {
      Index low = 0, high = d;
      while (low < high) {
        const Index middle = (low + high + 1) / 2;
        if (count_lists(middle, length) <= number) low = middle;
        else high = middle - 1;
      }
      factors[length - 1] = low;
      number -= count_lists(low, length);
    }
  }

  // The coefficient of the monomial's own degree, times the orders that its coordinates can take.
  DCPFAST_INLINE double weight(const Column* factors) const {
    double orders = 1, repeats = 1;
    int k = 0;
    for (int run = 0; k < degree() && factors[k] < d; ++k) {
      run = k > 0 && factors[k] == factors[k - 1] ? run + 1 : 1;
      orders *= k + 1, repeats *= run;
    }
    return coefficients.data[k] * (orders / repeats);
  }
};

}  // namespace dcpfast::math
