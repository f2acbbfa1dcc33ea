// The one kernel behind every sum over all pairs. For some rows i and any f of math/pairwise.h:
//
//   values[i] = sum_j v_ij f(x_i . x_j)
//   pulls[i]  = sum_j p_ij f'(x_i . x_j) x_j
//
// A block owns a tile of rows and a part of the columns j, which stream through shared memory. A
// thread keeps a few rows and their sums in registers, so that each load of a column serves them
// all. Where a row is too wide for one thread, a team splits its coordinates and adds up the inner
// products by shuffles. Where it is too wide for a warp, each slab of coordinates has its own
// blocks, which read the rest of the inner product from global memory.
//
// The factors v and p come from `Weights`, which has
//
//   column(j):         a number that is staged with column j;
//   row(i):            a number that is kept with row i;
//   pair(i, j, w_i, w_j): v_ij and p_ij, given those two.
#pragma once

#include "cuda/points.cuh"
#include "cuda/reduce.cuh"
#include "math/pairwise.h"

namespace dcpfast::cuda {

// A team of kLanes threads holds kWidth coordinates each.
template <bool kValues, bool kPulls, int kWidth, int kLanes, class T, class F, class Weights>
struct Sweep {
  static constexpr int kThreads = 128, kTeams = kThreads / kLanes;
  static constexpr int kRows = kPack<T>, kBlockRows = kRows * kTeams;
  static constexpr int kPacks = ceil_div(kWidth, kPack<T>), kSlab = kPacks * kLanes * kPack<T>;
  static constexpr int kRun = 64;  // summing columns in runs keeps the rounding error small
  static constexpr int kColumns = least(kRun, kThreads / kLanes);

  struct Shared {
    Pack<T> columns[kColumns][kPacks * kLanes];
    T weights[kColumns];
    Pack<T> pulls[kPulls ? kRows * kPacks : 1][kThreads];  // each thread's own, over its runs
  };

  In<T> x;
  Index first_row, rows, part_columns;
  unsigned row_tiles, parts;
  F f;
  Weights weights;
  Out<double> values;  // (parts, rows)
  Out<T> pulls;        // (parts, rows * x.cols)

  // What a thread keeps of one row.
  struct Row {
    Index i;
    T weight, value;
    Pack<T> x[kPacks], pull[kPacks];
    double total;
  };

  __device__ void operator()(Shared& shared) const {
    const Index part = blockIdx.x % parts, end = least(x.rows, (part + 1) * part_columns);
    const Index top = first_row + Index{blockIdx.x / parts % row_tiles} * kBlockRows;
    const Index slab = kLanes == kWarp ? Index{blockIdx.x / parts / row_tiles} * kSlab : 0;
    const auto row_at = [&](int r) { return top + r * kTeams + threadIdx.x / kLanes; };

    Row own[kRows] = {};
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      own[r].i = least(row_at(r), first_row + rows - 1);  // spare threads repeat the last row
      own[r].weight = weights.row(own[r].i);
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        own[r].x[p] = load(own[r].i, slab + slot(p) * kPack<T>);
        if constexpr (kPulls) shared.pulls[r * kPacks + p][threadIdx.x] = {};
      }
    }

    for (Index first = part * part_columns; first < end; first += kColumns) {
      const int count = least(kColumns, end - first);
      __syncthreads();  // the last columns have been read
      stage(shared, first, count, slab);
      __syncthreads();
      if (F::kZeroDiagonal && first < top + kBlockRows && top < first + count)
        add_columns<F::kZeroDiagonal>(shared, own, first, count, slab);
      else add_columns<false>(shared, own, first, count, slab);
      if ((first + count) % kRun == 0 || first + count == end) end_run(shared, own);
    }

#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      const Index row = row_at(r) - first_row;
      if (row >= rows) continue;
      if (kValues && slab == 0 && threadIdx.x % kLanes == 0) values[part][row] = own[r].total;
#pragma unroll
      for (int p = 0; kPulls && p < kPacks; ++p) {
        const Index c = slab + slot(p) * kPack<T>;
        if (c < x.cols)
          shared.pulls[r * kPacks + p][threadIdx.x].store(pulls[part] + row * x.cols + c);
      }
    }
  }

  // A team's packs are interleaved, so that its lanes read different banks.
  static __device__ int slot(int p) { return p * kLanes + threadIdx.x % kLanes; }

  __device__ Pack<T> load(Index i, Index c) const {
    return c < x.cols ? Pack<T>::load(x[i] + c) : Pack<T>{};
  }

  __device__ void stage(Shared& shared, Index first, int count, Index slab) const {
    constexpr int kSlots = kPacks * kLanes;
#pragma unroll
    for (int step = 0; step < ceil_div(kColumns * kSlots, kThreads); ++step) {
      const int at = step * kThreads + threadIdx.x, j = at / kSlots, s = at % kSlots;
      if (j < count) shared.columns[j][s] = load(first + j, slab + s * kPack<T>);
    }
    if (int(threadIdx.x) < count) shared.weights[threadIdx.x] = weights.column(first + threadIdx.x);
  }

  template <bool kOnDiagonal>
  __device__ void add_columns(const Shared& shared, Row (&own)[kRows], Index first, int count,
                              Index slab) const {
    [[maybe_unused]] constexpr int kUnroll = kOnDiagonal || kLanes == kWarp || sizeof(T) == 8 ? 1
                                             : kLanes == 1                                    ? 4
                                                                                              : 2;
#pragma unroll kUnroll
    for (int j = 0; j < count; ++j) {
      Pack<T> column[kPacks];
#pragma unroll
      for (int p = 0; p < kPacks; ++p) column[p] = shared.columns[j][slot(p)];
      const T column_weight = shared.weights[j];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        Row& row = own[r];
        const bool is_constant = kOnDiagonal && row.i == first + j;
        const T product = inner_product(row, column, first + j, slab);
        const math::Pair<T> term = f(is_constant ? 0 : product);
        const math::Pair<T> factor = weights.pair(row.i, first + j, row.weight, column_weight);
        if (kValues) row.value += factor.value * term.value;
        const T pull = is_constant ? 0 : factor.slope * term.slope;
#pragma unroll
        for (int c = 0; kPulls && c < kWidth; ++c)
          row.pull[c / kPack<T>][c % kPack<T>] += pull * column[c / kPack<T>][c % kPack<T>];
      }
    }
  }

  __device__ T inner_product(const Row& row, const Pack<T> (&column)[kPacks], Index j,
                             Index slab) const {
    T sum = 0;
#pragma unroll
    for (int c = 0; c < kWidth; ++c)
      sum += row.x[c / kPack<T>][c % kPack<T>] * column[c / kPack<T>][c % kPack<T>];
    if (kLanes == kWarp && x.cols > kSlab) {
      const Index start = slot(0) * kPack<T>, step = kLanes * kPack<T>;
      sum += dot_packs(x[row.i], x[j], start, slab, step) +
             dot_packs(x[row.i], x[j], slab + kSlab + start, x.cols, step);
    }
#pragma unroll
    for (int step = kLanes / 2; step > 0; step /= 2) sum += __shfl_xor_sync(kWholeWarp, sum, step);
    return sum;
  }

  static __device__ void end_run(Shared& shared, Row (&own)[kRows]) {
#pragma unroll
    for (int r = 0; r < kRows; ++r) {
      own[r].total += own[r].value;
      own[r].value = 0;
#pragma unroll
      for (int p = 0; kPulls && p < kPacks; ++p) {
        shared.pulls[r * kPacks + p][threadIdx.x] += own[r].pull[p];
        own[r].pull[p] = {};
      }
    }
  }
};

template <bool kValues, bool kPulls, int kWidth, int kLanes, class T, class F, class Weights>
void sweep_with(const Stream& stream, In<T> x, Index first_row, Index rows, F f, Weights weights,
                PairTotals totals) {
  using Kernel = Sweep<kValues, kPulls, kWidth, kLanes, T, F, Weights>;
  // Enough blocks that the last wave of them hardly shows on a large GPU. Each writes up to 32 KB.
  constexpr Index kBlocks = 2048;
  const Index row_tiles = ceil_div(rows, Kernel::kBlockRows),
              slabs = ceil_div(x.cols, Kernel::kSlab);
  const Index part_columns =
      round_up(ceil_div(x.rows, ceil_div(kBlocks, row_tiles * slabs)), Kernel::kRun);
  const Index parts = ceil_div(x.rows, part_columns);
  const Scratch<double> values(stream, kValues ? parts : 0, rows);
  const Scratch<T> pulls(stream, kPulls ? parts : 0, rows * x.cols);
  launch(stream, slabs * row_tiles * parts,
         Kernel{x, first_row, rows, part_columns, unsigned(row_tiles), unsigned(parts), f, weights,
                values.view(), pulls.view()});
  if (kValues && totals.values)
    sum_columns(stream, values.view(), AddTo{totals.values + first_row});
  if (kPulls && totals.pulls) sum_columns(stream, pulls.view(), AddTo{totals.pulls[first_row]});
}

// Adds the sums for `rows` rows to the totals, with the narrowest kernel that holds a point.
template <bool kValues, bool kPulls, class T, class F, class Weights>
void sweep(const Stream& stream, Points<T> x, Index first_row, Index rows, F f, Weights weights,
           PairTotals totals) {
  const auto with = [&](auto run) { run(stream, x, first_row, rows, f, weights, totals); };
  constexpr int kWidth = 4 * kPack<T>;
  if constexpr (sizeof(T) == 4) {  // float64 is rare enough to do with fewer shapes
    if (x.d <= 10) return with(sweep_with<kValues, kPulls, 10, 1, T, F, Weights>);
    if (x.d <= kWidth) return with(sweep_with<kValues, kPulls, kWidth, 1, T, F, Weights>);
    if (x.d <= 4 * kWidth && x.d > 2 * kWidth)
      return with(sweep_with<kValues, kPulls, kWidth, 4, T, F, Weights>);
  }
  if (x.d <= 2 * kWidth) return with(sweep_with<kValues, kPulls, kWidth, 2, T, F, Weights>);
  if (x.d <= 8 * kWidth) return with(sweep_with<kValues, kPulls, kWidth, 8, T, F, Weights>);
  with(sweep_with<kValues, kPulls, kWidth, kWarp, T, F, Weights>);
}

}  // namespace dcpfast::cuda
