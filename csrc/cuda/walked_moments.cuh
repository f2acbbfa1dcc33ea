// Sums over pairs of points in time linear in N, for a polynomial p of math/monomials.h:
//
//   values[i] += sum_j G_ij w_j p(x_i . x_j)       (w = 1 without `weights`)
//   pulls[i]  += sum_j G_ij w_j p'(x_i . x_j) x_j
//
// G times the monomials of all points gives each point's moments. They are the coefficients of a
// polynomial in x_i, whose value and gradient are the two sums.
#pragma once

#include "cuda/band.cuh"
#include "cuda/sparse_rows.cuh"

namespace dcpfast::cuda {

// Adds the value and the gradient of sum_m moments[i][m] m(x_i). A thread owns a pack of one
// point's gradient, and builds each monomial's slopes by the product rule, so it indexes no array.
template <class T>
void add_band(const Stream& stream, Band<T> band, In<T> moments, PairTotals totals) {
  const Index packs = totals.pulls ? band.x.cols / kPack<T> : 1;
  for_each(stream, band.x.rows * packs, [=] __device__(Index task) {
    const Index i = task / packs;
    const Column first = task % packs * kPack<T>;
    double value = 0;
    Pack<double, kPack<T>> gradient{};
#pragma unroll 1
    for (Index m = 0; m < band.factors.rows;) {
      T run_value = 0;  // summing in runs keeps the rounding error small
      Pack<T> run_gradient{};
#pragma unroll 1
      for (const Index end = least(m + 32, band.factors.rows); m < end; ++m) {
        T product = moments[i][m];
        Pack<T> slopes{};
#pragma unroll 1
        for (int k = 0; k < band.factors.cols; ++k) {
          const Column c = band.factors[m][k];
          const T factor = band.factor(i, c);
#pragma unroll
          for (int at = 0; at < kPack<T>; ++at)
            slopes[at] = slopes[at] * factor + (c == first + at ? product : 0);
          product *= factor;
        }
        run_value += product, run_gradient += slopes;
      }
      value += run_value, gradient += run_gradient;
    }
    if (totals.values && first == 0) totals.values[i] += value;
#pragma unroll
    for (int at = 0; at < kPack<T>; ++at) {
      if (totals.pulls && first + at < band.x.d)
        totals.pulls[i][first + at] += band.p.to_pull() * gradient[at];
    }
  });
}

// out = G times the band's monomials, where G = a^hops, or a + ... + a^hops by Horner's rule.
template <class T>
void walk_band(const Stream& stream, Band<T> band, Csr<T> a, Index hops, bool cumulative,
               const T* weights, Out<T> out, Out<T> spare) {
  const auto after = [&](Index done) { return (hops - done) % 2 ? spare : out; };
  for (Index done = 0; done < hops; ++done) {
    const Out<T> from = after(done);
    for_each(stream, done == 0 || cumulative ? from.rows * from.cols : 0, [=] __device__(Index at) {
      const Index i = at / from.cols, m = at % from.cols;
      const T start = m < band.factors.rows ? band.weights[m] * band.at(i, m, weights) : 0;
      from.data[at] = done == 0 ? start : start + from.data[at];
    });
    multiply_packs<T, kPack<T>, T>(stream, a, from, after(done + 1), Write::kAssign);
  }
}

// G is a power of a, or a sum of powers, and is never formed. Ranks share out the monomials, for
// the reason that cpu/walked_moments.h gives, and add up the totals of all nodes.
template <class T>
void sum_walked_moments(const Stream& stream, Points<T> x, Csr<T> a, Index hops, bool cumulative,
                        math::Series<T> p, const T* weights, PairTotals totals) {
  const Index width = round_up(least(kWarp * kPack<T>, p.monomials()), kPack<T>);
  const Scratch<T> moments(stream, x.rows, width), spare(stream, x.rows, width);
  const RowRange own = x.own;
  const Index cols = totals.pulls ? x.cols : 0, size = own.ranks ? x.rows * (1 + cols) : 0;
  const Scratch<double> scratch(stream, size);
  double* const sums = scratch.data();
  for_each(stream, size, [=] __device__(Index at) { sums[at] = 0; });
  const PairTotals all =
      own.ranks ? PairTotals{sums, {cols ? sums + x.rows : nullptr, x.rows, cols}} : totals;
  const Index first = own.first_of(p.monomials()), end = own.end_of(p.monomials());
  for_each_band(stream, x, p, first, end, width, [&](Band<T> band) {
    walk_band(stream, band, a, hops, cumulative, weights, moments.view(), spare.view());
    add_band<T>(stream, band, moments.view(), all);
  });
  if (!own.ranks) return;
  own.ranks->sum(sums, size);
  const PairTotals found = all.from(own.first);
  for_each(stream, own.count * (1 + cols), [=] __device__(Index at) {
    if (at >= own.count) totals.pulls.data[at - own.count] += found.pulls.data[at - own.count];
    else if (totals.values) totals.values[at] += found.values[at];
  });
}

}  // namespace dcpfast::cuda
