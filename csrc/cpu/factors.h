// How the sums by moments (pair_moments.h, walked_moments.h) begin and end a block of points.
#pragma once

#include "cpu/panels.h"
#include "cpu/points.h"
#include "math/monomials.h"

namespace dcpfast::DCPFAST_ISA {

// Fills a panel of d + 1 rows with the points' coordinates and the constant 1.
template <class T>
void load_factors(const Points<T>& x, Index first, Index nodes, Tile<T> factors) {
  transpose<T>(nodes, x.d, rows_from(x.matrix(), first), factors);
  for (Index i = 0; i < nodes; ++i) factors[x.d][i] = 1;
}

// Takes a polynomial's slopes by those factors. Each monomial has `degree` of them, so the slopes
// also give its value, by Euler's identity.
template <class T>
void add_slopes(math::Series<T> p, Index first, Index nodes, Tile<const T> factors,
                Tile<const T> slopes, PairTotals totals) {
  if (totals.values) {
    double sums[kBlockNodes] = {};
    for (Index c = 0; c <= p.d; ++c)
      for (Index i = 0; i < nodes; ++i) sums[i] += double(factors[c][i]) * slopes[c][i];
    for (Index i = 0; i < nodes; ++i) totals.values[first + i] += sums[i] / p.degree();
  }
  const double to_pull = p.to_pull();
  for (Index i = 0; totals.pulls && i < nodes; ++i)
    for (Index c = 0; c < p.d; ++c) totals.pulls[(first + i) * p.d + c] += to_pull * slopes[c][i];
}

}  // namespace dcpfast::DCPFAST_ISA
