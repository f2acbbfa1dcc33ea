// Rows of a sparse-dense product, each a weighted sum of scattered rows of x.
#pragma once

#include "cpu/buffer.h"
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

// Columns of x whose sums fit the registers. Their vectors lie side by side from `first`, but the
// final one starts at `last`, so that it can overlap its neighbor instead of running past the row.
template <class V, int vectors>
struct Stripe {
  Index first, last;

  DCPFAST_INLINE Index at(int v) const { return v == vectors - 1 ? last : first + v * kLanesOf<V>; }

  // Stores finish(sum, column) for each vector. `before(e)` runs ahead of entry e.
  template <class T, class Before, class Finish>
  DCPFAST_INLINE void combine(SparseRow<T> row, In<T> x, T* out, const Before& before,
                              const Finish& finish) const {
    constexpr Index kRun = 128;  // summing a hub in runs keeps its rounding error small
    for (Index e = 0;;) {
      const bool resumes = e > 0;
      V sums[vectors];
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v) sums[v] = V{};
      for (const Index end = min(e + kRun, row.count); e < end; ++e) {
        before(e);
        const T* x_j = x[row.columns[e]];
#pragma GCC unroll 8
        for (int v = 0; v < vectors; ++v) sums[v] += row.values[e] * load<V>(x_j + at(v));
      }
      if (resumes) {
#pragma GCC unroll 8
        for (int v = 0; v < vectors; ++v) sums[v] += load<V>(out + at(v));
      }
      const bool is_done = e == row.count;
#pragma GCC unroll 8
      for (int v = 0; v < vectors; ++v)
        store(out + at(v), is_done ? finish(sums[v], at(v)) : sums[v]);
      if (is_done) return;
    }
  }

  // Asks for this stripe of a row, which may begin anywhere in a cache line.
  template <class T>
  DCPFAST_INLINE void prefetch(const T* row) const {
    constexpr int kStep = (kCacheLine + sizeof(V) - 1) / sizeof(V);
#pragma GCC unroll 8
    for (int v = 0; v < vectors; v += kStep) __builtin_prefetch(row + at(v), 0, 2);
    const T* end = row + last + kLanesOf<V>;
    if (Index(end) % kCacheLine || vectors % kStep) __builtin_prefetch(end - 1, 0, 2);
  }
};

// Covers `cols` columns, calling body(stripe).
template <class T, int lanes = kLanes<T>, class Body>
DCPFAST_INLINE void for_each_stripe(Index cols, const Body& body) {
  if constexpr (lanes > 1) {
    if (cols < lanes) return for_each_stripe<T, lanes / 2>(cols, body);
  }
  constexpr int kVectors = lanes == kLanes<T> ? 8 : 2;
  for (Index first = 0; first < cols; first += kVectors * lanes) {
    with_constant<kVectors>(ceil_div(cols - first, lanes), [&](auto vectors) {
      const Index last = min(first + (vectors.value - 1) * lanes, cols - lanes);
      body(Stripe<Vec<T, lanes>, vectors.value>{first, last});
    });
  }
}

// out[:] = the sum over the row's entries of value * x[column, :].
template <class T>
DCPFAST_INLINE void combine_rows(SparseRow<T> row, In<T> x, T* out) {
  for_each_stripe<T>(x.cols, [&](auto stripe) {
    stripe.combine(row, x, out, [](Index) {}, [](auto sum, Index) { return sum; });
  });
}

// y[i - first][c] = finish((a x)[i][c], i, c) for the rows [first, end), a vector at a time. The
// rows of x are scattered, so unless they are in cache, each is asked for ahead of its turn.
template <class T, class Finish>
void multiply_rows(Csr<T> a, Index first, Index end, In<T> x, Tile<T> y, const Finish& finish) {
  constexpr Index kAhead = 24;
  const bool is_cached = x.rows * x.cols * Index(sizeof(T)) <= kCacheBytes;
  for_each_stripe<T>(x.cols, [&](auto stripe) {
    for (Index i = first; i < end; ++i) {
      const bool looks_ahead = !is_cached && a.offsets[i + 1] + kAhead <= a.entries;
      const Column* ahead = a.columns + (looks_ahead ? a.offsets[i] + kAhead : 0);
      const auto prefetch = [=](Index e) {
        if (looks_ahead) stripe.prefetch(x[ahead[e]]);
      };
      stripe.combine(row_of(a, i), x, y[i - first], prefetch,
                     [&](auto sum, Index c) { return finish(sum, i, c); });
    }
  });
}

template <class T>
void multiply_rows(Csr<T> a, Index first, Index end, In<T> x, Tile<T> y) {
  multiply_rows(a, first, end, x, y, [](auto sum, Index, Index) { return sum; });
}

}  // namespace dcpfast::DCPFAST_ISA
