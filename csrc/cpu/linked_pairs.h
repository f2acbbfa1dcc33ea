// Sums over the entries of a sparse matrix, for any functor f of math/pairwise.h:
//
//   values[i] += sum_j a_ij f(x_i . x_j)
//   pulls[i]  += sum_j a_ij w_j f'(x_i . x_j) x_j    (w = 1 without `weights`)
//
// A task owns a run of rows. What a link does to its other end takes a second call, on the
// transpose.
#pragma once

#include "cpu/parallel.h"
#include "cpu/points.h"
#include "cpu/sparse_row.h"
#include "math/pairwise.h"

namespace dcpfast::DCPFAST_ISA {

template <class T, class F>
void sum_linked_pairs(Launch launch, const Points<T>& x, Csr<T> a, F f, const T* weights,
                      PairTotals totals) {
  using V = Vec<T>;
  constexpr Index kBatch = 64;  // links whose products pass through f together
  const int threads = threads_for(launch, double(a.entries) * (x.d + 16));
  const Buffer<T> pulls(x.padded_d, threads);
  parallel_rows(threads, a, [&](Index first, Index end, int thread) {
    T values[kBatch] = {}, slopes[kBatch] = {};
    for (Index i = first; i < end; ++i) {
      const SparseRow<T> row = row_of(a, i);
      for (Index start = 0; start < row.count; start += kBatch) {
        const Index count = min(kBatch, row.count - start);
        const Column* columns = row.columns + start;
        const auto is_constant = [&](Index e) { return F::kZeroDiagonal && columns[e] == i; };
        for (Index e = 0; e < count; ++e) {
          V products{};
          for (Index c = 0; c < x.padded_d; c += kLanes<T>)
            products += load<V>(x[i] + c) * load<V>(x[columns[e]] + c);
          values[e] = is_constant(e) ? 0 : sum_lanes(products);
        }
        for (Index e = 0; e < count; e += kLanes<T>) {
          const auto [value, slope] = f(first_lanes(load<V>(values + e), count - e));
          store(values + e, value);
          store(slopes + e, slope);
        }
        double sum = 0;
        for (Index e = 0; e < count; ++e) {
          const T a_ij = row.values[start + e];
          sum += double(a_ij) * values[e];
          slopes[e] *= is_constant(e) ? 0 : weights ? a_ij * weights[columns[e]] : a_ij;
        }
        if (totals.values) totals.values[i] += sum;
        if (!totals.pulls) continue;
        combine_rows<T>({columns, slopes, count}, x.matrix(), pulls.part(thread));
        add_widened(totals.pulls + i * x.d, pulls.part(thread), x.d);
      }
    }
  });
}

}  // namespace dcpfast::DCPFAST_ISA
