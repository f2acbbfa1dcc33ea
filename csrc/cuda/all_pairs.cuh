// Sums over all N^2 pairs of points, for any functor f of math/pairwise.h:
//
//   values[i] += sum_j f(x_i . x_j)
//   pulls[i]  += sum_j (w_i + w_j) f'(x_i . x_j) x_j    (the gradient of sum_i w_i values[i])
//
// Each pair is computed twice, once for each of its rows, so that every sum has one owner.
#pragma once

#include "cuda/sweep.cuh"

namespace dcpfast::cuda {

template <class T>
struct BothEnds {
  const T* weights;  // null stands for ones

  __device__ T column(Index j) const { return weights ? weights[j] : 1; }
  __device__ T row(Index i) const { return column(i); }
  __device__ math::Pair<T> pair(Index, Index, T w_i, T w_j) const { return {1, w_i + w_j}; }
};

template <bool kValues, bool kPulls, class T, class F>
void sum_all_pairs(const Stream& stream, Points<T> x, F f, const T* weights, PairTotals totals) {
  sweep<kValues, kPulls>(stream, x, x.own.first, x.own.count, f, BothEnds<T>{weights}, totals);
}

// The same for all rows and w = 1, for a loss that is compiled for a few sizes of team only.
template <class T, class Sizes, class X, class F, class Totals>
void sum_all_pairs_among(Sizes sizes, const Stream& stream, X x, F f, bool with_pulls,
                         Totals totals) {
  const BothEnds<T> ones{nullptr};
  if (with_pulls) sweep_among<true, true, T>(sizes, stream, x, 0, x.rows, f, ones, totals);
  else sweep_among<true, false, T>(sizes, stream, x, 0, x.rows, f, ones, totals);
}

}  // namespace dcpfast::cuda
