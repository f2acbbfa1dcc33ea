// Sums over all N^2 pairs of points, a tile at a time, for any functor f of math/pairwise.h:
//
//   values[i] += sum_j f(x_i . x_j)
//   pulls[i]  += sum_j (w_i + w_j) f'(x_i . x_j) x_j    (the gradient of sum_i w_i values[i])
//
// Both terms are symmetric in i and j, so each tile is computed once and feeds its rows and its
// columns. That needs no atomics or copies per thread, because tiles run in rounds: round r has the
// tiles (I, J) with I + J = r modulo the number of blocks, and no two of those share a block.
// A tile whose columns belong to another rank feeds only its rows.
//
// With two sets of points, f takes a pair's inner product in each, and each set has its own pulls.
#pragma once

#include "cpu/dense.h"
#include "cpu/parallel.h"
#include "cpu/points.h"
#include "math/pairwise.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
struct PointSet {
  const Points<T>& x;
  double* pulls;
};

template <bool kValues, bool kPulls, int kSets, class T, class F>
class AllPairs {
 public:
  // `weights` needs room for a whole vector past the last point.
  AllPairs(Launch launch, const PointSet<T> (&sets)[kSets], F f, const T* weights, double* values)
      : sets_(sets),
        f_(f),
        weights_(weights),
        values_(values),
        own_(sets[0].x.own),
        widest_(max(sets[0].x.d, sets[kSets - 1].x.d)),
        threads_(threads_for(launch, double(own_.count) * own_.nodes * (widest_ + 8))),
        block_(min(kMaxBlock, round_up(ceil_div(own_.count, 4 * threads_), kStrip))),
        columns_(widest_ * kStride, kSets * threads_),
        strips_(kStrip * kStride, kSets * threads_),
        column_pulls_(kPulls ? widest_ * kStride : 0, kSets * threads_),
        row_pulls_(kPulls ? kMaxBlock * round_up(widest_, kLanes<T>) : 0, threads_) {}

  void run() const {
    const Index blocks = ceil_div(own_.count, block_);
    for (Index round = 0; round < blocks; ++round) {
      parallel_for(threads_, blocks, [&](Index row_block, int thread) {
        const Index column_block = (round + blocks - row_block) % blocks;
        if (row_block <= column_block) tile(own_block(row_block), own_block(column_block), thread);
      });
    }
    if (!own_.ranks) return;
    const Span others[] = {{0, own_.first}, {own_.end(), own_.nodes}};
    parallel_for(threads_, blocks, [&](Index row_block, int thread) {
      for (const Span& other : others) {
        for (Index first = other.first; first < other.end; first += kMaxBlock)
          tile(own_block(row_block), {first, min(first + kMaxBlock, other.end)}, thread);
      }
    });
  }

 private:
  using V = Vec<T>;
  static constexpr Index kStrip = 48;  // rows of a tile whose products are held at once
  static constexpr Index kMaxBlock = 4 * kStrip;
  static constexpr Index kStride = kMaxBlock + kCacheLine / sizeof(T);

  struct Span {
    Index first, end;
  };

  Span own_block(Index block) const {
    const Index first = own_.first + block * block_;
    return {first, min(first + block_, own_.end())};
  }

  // What a thread holds of one set while it works on a tile.
  struct Held {
    In<T> x;
    Index d;
    double* pulls;
    Tile<T> columns, strip, column_pulls, row_pulls;
  };

  Held hold(int set, int thread) const {
    const Points<T>& x = sets_[set].x;
    const Index part = kSets * thread + set;
    return {x.matrix(),
            x.d,
            sets_[set].pulls,
            {columns_.part(part), kStride},
            {strips_.part(part), kStride},
            {column_pulls_.part(part), kStride},
            {row_pulls_.part(thread), x.padded_d}};
  }

  void tile(Span row_span, Span column_span, int thread) const {
    const Index first_row = row_span.first, rows = row_span.end - first_row;
    const Index first_column = column_span.first, cols = column_span.end - first_column;
    const bool on_diagonal = first_row == first_column;
    const bool feeds_columns = first_row < first_column && first_column < own_.end();
    Held sets[kSets];
    for (int set = 0; set < kSets; ++set) sets[set] = hold(set, thread);
    T column_values[kMaxBlock] = {};

    for (const Held& set : sets)
      transpose<T>(cols, set.d, rows_from(set.x, first_column), set.columns);
    for (Index top = 0; top < rows; top += kStrip) {
      const Index height = min(kStrip, rows - top), first = first_row + top;
      for (const Held& set : sets) {
        multiply<T>(height, cols, set.d, rows_from(set.x, first), set.columns, set.strip,
                    Write::kAssign);
      }
      for (Index i = 0; i < height; ++i) {
        T* const products = sets[0].strip[i];
        if (F::kZeroDiagonal && on_diagonal) products[top + i] = 0;
        apply(products, sets[kSets - 1].strip[i], first + i, first_column, cols, column_values);
        if (F::kZeroDiagonal && on_diagonal) products[top + i] = 0;
      }
      if (!kPulls) continue;
      for (const Held& set : sets) {
        multiply<T>(height, set.d, cols, set.strip, rows_from(set.x, first_column), set.row_pulls,
                    Write::kAssign);
        add_pulls(set, first, height);
        if (!feeds_columns) continue;
        multiply<T, Left::kTransposed>(set.d, cols, height, rows_from(set.x, first), set.strip,
                                       set.column_pulls, top == 0 ? Write::kAssign : Write::kAdd);
      }
    }
    if (!feeds_columns) return;
    if (kValues) add_widened(values_ + (first_column - own_.first), column_values, cols);
    if (!kPulls) return;
    for (const Held& set : sets) {
      transpose<T>(set.d, cols, set.column_pulls, set.row_pulls);
      add_pulls(set, first_column, cols);
    }
  }

  // Sums f over one row of products, and replaces them with their weighted slopes. `others` is that
  // row for the second set.
  DCPFAST_INLINE void apply(T* products, T* others, Index row, Index first_column, Index cols,
                            T* column_values) const {
    const F f = f_;
    const T* column_weights = kPulls ? weights_ + first_column : nullptr;
    const T row_weight = kPulls ? weights_[row] : 0;
    V row_value{};
    const auto step = [&](Index j, auto is_partial) {
      const V weight = kPulls ? row_weight + load<V>(column_weights + j) : V{};
      V value;
      if constexpr (kSets == 1) {
        const math::Pair<V> term = f(load<V>(products + j));
        if (kPulls) store(products + j, weight * term.slope);
        value = term.value;
      } else {
        const math::DualPair<V> term = f(load<V>(products + j), load<V>(others + j));
        if (kPulls) store(products + j, weight * term.slopes[0]);
        if (kPulls) store(others + j, weight * term.slopes[1]);
        value = term.value;
      }
      if (!kValues) return;
      if (is_partial.value) value = first_lanes(value, cols - j);
      row_value += value;
      add_to(column_values + j, value);
    };
    Index j = 0;
    for (; j + kLanes<T> <= cols; j += kLanes<T>) step(j, Int<false>{});
    if (j < cols) step(j, Int<true>{});
    if (kValues) values_[row - own_.first] += sum_lanes(row_value);
  }

  void add_pulls(const Held& set, Index first, Index count) const {
    for (Index i = 0; i < count; ++i)
      add_widened(set.pulls + (first - own_.first + i) * set.d, set.row_pulls[i], set.d);
  }

  const PointSet<T>* const sets_;
  const F f_;
  const T* const weights_;
  double* const values_;
  const RowRange own_;
  const Index widest_;
  const int threads_;
  const Index block_;  // smaller than kMaxBlock where a round would leave threads idle
  const Buffer<T> columns_, strips_, column_pulls_, row_pulls_;
};

template <bool kValues, bool kPulls, class T, class F>
void sum_all_pairs(Launch launch, const Points<T>& x, F f, const T* weights, PairTotals totals) {
  const PointSet<T> sets[] = {{x, totals.pulls}};
  AllPairs<kValues, kPulls, 1, T, F>(launch, sets, f, weights, totals.values).run();
}

}  // namespace dcpfast::DCPFAST_ISA
