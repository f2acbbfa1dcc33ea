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

// Takes the entries in batches that ignore where rows end, so that short rows still fill vectors.
template <class T, class F>
void sum_linked_pairs(Launch launch, const Points<T>& x, Csr<T> a, F f, const T* weights,
                      PairTotals totals) {
  using V = Vec<T>;
  constexpr Index kBatch = 64, kWidth = kLanes<T>, kLine = kCacheLine / sizeof(T);
  const Index prefetched = min(x.padded_d, 4 * kLine);  // the processor follows a longer row itself
  const int threads = threads_for(launch, double(a.entries) * (x.d + 16));
  const Buffer<T> pull_sums(x.padded_d, threads);
  parallel_rows(threads, a, [&](Index first_row, Index end_row, int thread) {
    const In<T> points = x.matrix();
    const Index first_node = x.own.first;
    const Index end = a.offsets[end_row];
    T* const pull = pull_sums.part(thread);
    V products[kBatch] = {};
    T values[kBatch], slopes[kBatch], column_weights[kBatch] = {}, is_varying[kBatch] = {};
    for (Index start = a.offsets[first_row], row = first_row; start < end; start += kBatch) {
      const Index count = min(kBatch, end - start);
      const Column* columns = a.columns + start;
      while (a.offsets[row + 1] <= start) ++row;
      // Calls body(i, first, end) for each row's stretch of the batch.
      const auto for_each_row = [&](const auto& body) {
        for (Index i = row, e = 0; e < count; ++i) {
          const Index stop = min(count, a.offsets[i + 1] - start);
          if (e < stop) body(i, e, stop);
          e = stop;
        }
      };
      for_each_row([&](Index i, Index e, Index stop) {
        const Index node = first_node + i;
        const V x_i = load<V>(points[node]);
        for (; e < stop; ++e) {
          const Index ahead = a.columns[min(start + e + kBatch, a.entries - 1)];
          for (Index c = 0; c < prefetched; c += kLine) __builtin_prefetch(points[ahead] + c, 0, 2);
          if (weights) __builtin_prefetch(weights + ahead, 0, 2);
          const Index j = columns[e];
          V sum = x_i * load<V>(points[j]);
          for (Index c = kWidth; c < points.cols; c += kWidth)
            sum += load<V>(points[node] + c) * load<V>(points[j] + c);
          products[e] = sum;
          if (F::kZeroDiagonal) is_varying[e] = j != node;
          if (weights) column_weights[e] = weights[j];
        }
      });
      for (Index e = 0; e < count; e += kWidth) {
        const V s = first_lanes(sum_each<V>([&](int at) { return products[e + at]; }), count - e);
        const V varies = F::kZeroDiagonal ? load<V>(is_varying + e) : splat<V>(1);
        const auto [value, slope] = f(s * varies);
        store(values + e, value);
        store(slopes + e, weights ? slope * varies * load<V>(column_weights + e) : slope * varies);
      }
      const T* entries = a.values + start;
      for (Index e = 0; e < count; ++e) slopes[e] *= entries[e];
      for_each_row([&](Index i, Index e, Index stop) {
        if (totals.values) totals.values[i] += dot_widened(entries + e, values + e, stop - e);
        if (!totals.pulls) return;
        combine_rows<T>({columns + e, slopes + e, stop - e}, points, pull);
        add_widened(totals.pulls + i * x.d, pull, x.d);
      });
    }
  });
}

}  // namespace dcpfast::DCPFAST_ISA
