// One row of a sparse-dense product: a weighted sum of scattered rows of x.
#pragma once

#include "cpu/dense.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
struct SparseRow {
  const Column* columns;
  const T* values;
  Index count;
};

template <class T>
SparseRow<T> row_of(Csr<T> a, Index i) {
  return {a.columns + a.offsets[i], a.values + a.offsets[i], a.offsets[i + 1] - a.offsets[i]};
}

// Sums `vectors` vectors of output in registers. They lie side by side from `first`, but the final
// one starts at `last`, so that it can overlap its neighbor instead of running past the row.
template <class V, int vectors, class T>
DCPFAST_INLINE void combine_panel(SparseRow<T> row, In<T> x, Index first, Index last, T* out) {
  constexpr Index kRun = 128;  // summing a hub in runs keeps its rounding error small
  const auto at = [&](int v) { return v == vectors - 1 ? last : first + v * kLanesOf<V>; };
  Index e = 0;
  do {
    const bool resumes = e > 0;
    V sums[vectors];
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) sums[v] = V{};
    for (const Index end = min(e + kRun, row.count); e < end; ++e) {
      const T* x_j = x[row.columns[e]];
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) sums[v] += row.values[e] * load<V>(x_j + at(v));
    }
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) sums[v] += resumes ? load<V>(out + at(v)) : V{};
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) store(out + at(v), sums[v]);
  } while (e < row.count);
}

// out[:] = the sum over the row's entries of value * x[column, :].
template <class T, int lanes = kLanes<T>>
DCPFAST_INLINE void combine_rows(SparseRow<T> row, In<T> x, T* out) {
  if constexpr (lanes > 1) {
    if (x.cols < lanes) return combine_rows<T, lanes / 2>(row, x, out);
  }
  constexpr int kVectors = lanes == kLanes<T> ? 8 : 2;
  for (Index first = 0; first < x.cols; first += kVectors * lanes) {
    with_constant<kVectors>(ceil_div(x.cols - first, lanes), [&](auto vectors) {
      const Index last = min(first + (vectors.value - 1) * lanes, x.cols - lanes);
      combine_panel<Vec<T, lanes>, vectors.value>(row, x, first, last, out);
    });
  }
}

}  // namespace dcpfast::DCPFAST_ISA
