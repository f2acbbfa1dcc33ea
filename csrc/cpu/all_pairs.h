// Sums over all N^2 pairs of points, a tile at a time, for any functor f of math/pairwise.h:
//
//   values[i] += sum_j f(x_i . x_j)
//   pulls[i]  += sum_j (w_i + w_j) f'(x_i . x_j) x_j    (the gradient of sum_i w_i values[i])
//
// Both terms are symmetric in i and j, so each tile is computed once and feeds its rows and its
// columns. That needs no atomics or copies per thread, because tiles run in rounds: round r has the
// tiles (I, J) with I + J = r modulo the number of blocks, and no two of those share a block.
#pragma once

#include "cpu/dense.h"
#include "cpu/parallel.h"
#include "cpu/points.h"
#include "math/pairwise.h"

namespace dcpfast::DCPFAST_ISA {

template <bool kValues, bool kPulls, class T, class F>
class AllPairs {
 public:
  // `weights` needs room for N rounded up to a whole vector.
  AllPairs(Launch launch, const Points<T>& x, F f, const T* weights, PairTotals totals)
      : x_(x),
        f_(f),
        weights_(weights),
        totals_(totals),
        threads_(threads_for(launch, double(x.n) * x.n * (x.d + 8))),
        block_(min(kMaxBlock, round_up(ceil_div(x.n, 4 * threads_), kStrip))),
        columns_(x.d * kStride, threads_),
        strips_(kStrip * kStride, threads_),
        column_pulls_(kPulls ? x.d * kStride : 0, threads_),
        row_pulls_(kPulls ? kMaxBlock * x.padded_d : 0, threads_) {}

  void run() const {
    const Index blocks = ceil_div(x_.n, block_);
    for (Index round = 0; round < blocks; ++round) {
      parallel_for(threads_, blocks, [&](Index row_block, int thread) {
        const Index column_block = (round + blocks - row_block) % blocks;
        if (row_block <= column_block) tile(row_block * block_, column_block * block_, thread);
      });
    }
  }

 private:
  using V = Vec<T>;
  static constexpr Index kStrip = 48;  // rows of a tile whose products are held at once
  static constexpr Index kMaxBlock = 4 * kStrip;
  static constexpr Index kStride = kMaxBlock + kCacheLine / sizeof(T);

  void tile(Index first_row, Index first_column, int thread) const {
    const Index rows = min(block_, x_.n - first_row), cols = min(block_, x_.n - first_column);
    const Index d = x_.d;
    const bool on_diagonal = first_row == first_column;  // then the rows alone get the sums
    const Tile<const T> x_columns = rows_from(x_.matrix(), first_column);
    const Tile<T> columns{columns_.part(thread), kStride}, strip{strips_.part(thread), kStride};
    const Tile<T> column_pulls{column_pulls_.part(thread), kStride};
    const Tile<T> row_pulls{row_pulls_.part(thread), x_.padded_d};
    T column_values[kMaxBlock] = {};

    transpose<T>(cols, d, x_columns, columns);
    for (Index top = 0; top < rows; top += kStrip) {
      const Index height = min(kStrip, rows - top), first = first_row + top;
      const Tile<const T> x_rows = rows_from(x_.matrix(), first);
      multiply<T>(height, cols, d, x_rows, columns, strip, Write::kAssign);
      for (Index i = 0; i < height; ++i) {
        if (F::kZeroDiagonal && on_diagonal) strip[i][top + i] = 0;
        apply(strip[i], first + i, first_column, cols, column_values);
        if (F::kZeroDiagonal && on_diagonal) strip[i][top + i] = 0;
      }
      if (!kPulls) continue;
      multiply<T>(height, d, cols, strip, x_columns, row_pulls, Write::kAssign);
      add_pulls(first, height, row_pulls);
      if (on_diagonal) continue;
      multiply<T, Left::kTransposed>(d, cols, height, x_rows, strip, column_pulls,
                                     top == 0 ? Write::kAssign : Write::kAdd);
    }
    if (on_diagonal) return;
    if (kValues) add_widened(totals_.values + first_column, column_values, cols);
    if (kPulls) {
      transpose<T>(d, cols, column_pulls, row_pulls);
      add_pulls(first_column, cols, row_pulls);
    }
  }

  // Sums f over one row of products, and replaces them with their weighted slopes.
  DCPFAST_INLINE void apply(T* products, Index row, Index first_column, Index cols,
                            T* column_values) const {
    const F f = f_;
    const T* column_weights = kPulls ? weights_ + first_column : nullptr;
    const T row_weight = kPulls ? weights_[row] : 0;
    V row_value{};
    const auto step = [&](Index j, auto is_partial) {
      auto [value, slope] = f(load<V>(products + j));
      if (kPulls) store(products + j, (row_weight + load<V>(column_weights + j)) * slope);
      if (!kValues) return;
      if (is_partial.value) value = first_lanes(value, cols - j);
      row_value += value;
      add_to(column_values + j, value);
    };
    Index j = 0;
    for (; j + kLanes<T> <= cols; j += kLanes<T>) step(j, Int<false>{});
    if (j < cols) step(j, Int<true>{});
    if (kValues) totals_.values[row] += sum_lanes(row_value);
  }

  void add_pulls(Index first, Index count, Tile<const T> pulls) const {
    for (Index i = 0; i < count; ++i)
      add_widened(totals_.pulls + (first + i) * x_.d, pulls[i], x_.d);
  }

  const Points<T>& x_;
  const F f_;
  const T* const weights_;
  const PairTotals totals_;
  const int threads_;
  const Index block_;  // smaller than kMaxBlock where a round would leave threads idle
  const Buffer<T> columns_, strips_, column_pulls_, row_pulls_;
};

template <bool kValues, bool kPulls, class T, class F>
void sum_all_pairs(Launch launch, const Points<T>& x, F f, const T* weights, PairTotals totals) {
  AllPairs<kValues, kPulls, T, F>(launch, x, f, weights, totals).run();
}

}  // namespace dcpfast::DCPFAST_ISA
