// Sums over the entries of a sparse matrix, for any functor f of math/pairwise.h:
//
//   values[i] += sum_j a_ij f(x_i . x_j)
//   pulls[i]  += sum_j a_ij w_j f'(x_i . x_j) x_j    (w = 1 without `weights`)
//
// It is one pass of the sparse kernel, so a hub stalls nothing. The lanes that lie across a row add
// up each inner product. What a link does to its other end takes a second call, on the transpose.
#pragma once

#include "cuda/points.cuh"
#include "cuda/sparse_rows.cuh"
#include "math/pairwise.h"

namespace dcpfast::cuda {

template <class T>
struct LinkSums {
  Pack<T> pull;
  double value;

  __device__ void operator+=(LinkSums other) { pull += other.pull, value += other.value; }

  template <class Body>
  __device__ void for_each(Body body) {
    pull.for_each(body), body(value);
  }
};

template <class T, class U, class F>
void sum_linked_pairs(const Stream& stream, Points<T> x, Csr<U> a, F f, const T* weights,
                      PairTotals totals) {
  // Every lane across takes part in the shuffles, whether or not it has a pack.
  const int lanes = power_of_two_for(x.cols / kPack<T>, kWarp);
  sum_rows<LinkSums<T>>(
      stream, a, totals.pulls ? round_up(x.cols / kPack<T>, lanes) : lanes,
      [=] __device__(Index row, Index entry, Index pack) {
        const Team across(lanes);
        const Index i = x.own.first + row, j = a.columns[entry], c = pack * kPack<T>;
        const U a_ij = a.values[entry];
        const T w_j = weights ? weights[j] : 1;
        const Pack<T> x_j = c < x.cols ? Pack<T>::load(x[j] + c) : Pack<T>{};
        const T product =
            across.sum(dot_packs(x[i], x[j], across.lane * kPack<T>, x.cols, lanes * kPack<T>));
        const bool is_constant = F::kZeroDiagonal && i == j;
        const math::Pair<T> term = f(is_constant ? 0 : product);
        const T slope = is_constant ? 0 : a_ij * w_j * term.slope;
        return LinkSums<T>{x_j.times(slope), totals.values ? double(a_ij) * term.value : 0};
      },
      [=] __device__(Index row, Index pack, LinkSums<T> sums) {
        if (totals.values && pack == 0) totals.values[row] += sums.value;
        if (!totals.pulls || pack * kPack<T> >= x.cols) return;
        double* const out = totals.pulls[row] + pack * kPack<T>;
        Pack<double, kPack<T>> pull = Pack<double, kPack<T>>::load(out);
        pull += sums.pull;
        pull.store(out);
      });
}

}  // namespace dcpfast::cuda
