// Sums over the entries of a sparse matrix, for any functor f of math/pairwise.h:
//
//   values[i] += sum_j a_ij f(x_i . x_j)
//   pulls[i]  += sum_j a_ij w_j f'(x_i . x_j) x_j    (w = 1 without `weights`)
//
// A team computes each entry's two terms, and the sparse kernel sums them by rows, so a hub stalls
// neither step. What a link does to its other end takes a second call, on the transpose.
#pragma once

#include "cuda/points.cuh"
#include "cuda/sparse_rows.cuh"
#include "math/pairwise.h"

namespace dcpfast::cuda {

template <class T, class U, class F>
void sum_linked_pairs(const Stream& stream, Points<T> x, Csr<U> a, F f, const T* weights,
                      PairTotals totals) {
  const Scratch<T> scratch(stream, 2, a.entries);
  T *const values = scratch.view()[0], *const slopes = scratch.view()[1];
  for_each_team(stream, a.entries, team_shift_for(x.cols), [=] __device__(Team team, Index entry) {
    const Index i = x.own.first + row_of_entry(a, entry), j = a.columns[entry];
    const T product =
        team.sum(dot_packs(x[i], x[j], team.lane * kPack<T>, x.cols, team.size * kPack<T>));
    if (team.lane != 0) return;
    const bool is_constant = F::kZeroDiagonal && i == j;
    const math::Pair<T> term = f(is_constant ? 0 : product);
    values[entry] = term.value;
    slopes[entry] = is_constant ? 0 : a.values[entry] * (weights ? weights[j] : 1) * term.slope;
  });

  using Sum = Pack<double, 1>;
  if (totals.values) {
    sum_rows<Sum>(
        stream, a, 1,
        [=] __device__(Index entry, Index) { return Sum{double(a.values[entry]) * values[entry]}; },
        [=] __device__(Index i, Index, Sum sum) { totals.values[i] += sum[0]; });
  }
  if (totals.pulls) {
    const Csr<T> weighted{a.offsets, a.columns, slopes, a.rows, a.entries};
    multiply_packs<T, kPack<T>, T>(stream, weighted, x, totals.pulls, Write::kAdd);
  }
}

}  // namespace dcpfast::cuda
