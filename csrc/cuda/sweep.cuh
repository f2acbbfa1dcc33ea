// The one kernel behind every sum over all pairs. For some rows i and any f of math/pairwise.h:
//
//   values[i] = sum_j v_ij f(x_i . x_j)
//   pulls[i]  = sum_j p_ij f'(x_i . x_j) x_j
//
// A block owns a tile of rows and a part of the columns j, which stream through shared memory:
// while it works on one stage of them, the next is being copied in. A thread keeps a few rows and
// their sums in registers, so that each load of a column serves them all. Where a row is too wide
// for one thread, a team splits its coordinates and adds up the inner products by shuffles. Where
// it is too wide for a warp, each slab of coordinates has its own blocks, which read the rest of
// the inner product from global memory.
//
// X is the points: one matrix, or two that lie SideBySide. No pack straddles their seam, so each
// adds to the inner product of one set, and is pulled by that set's slope.
//
// The factors v and p come from `Weights`, which has
//
//   column(j):         a number that is staged with column j;
//   row(i):            a number that is kept with row i;
//   pair(i, j, w_i, w_j): v_ij and p_ij, given those two.
#pragma once

#include <cuda_pipeline_primitives.h>

#include "cuda/points.cuh"
#include "cuda/reduce.cuh"
#include "math/pairwise.h"

namespace dcpfast::cuda {

// A team of kLanes threads holds kWidth coordinates each.
template <bool kValues, bool kPulls, int kWidth, int kLanes, class T, class X, class F,
          class Weights>
struct Sweep {
  static constexpr bool kDual = std::is_same_v<X, SideBySide<T>>;
  static constexpr int kThreads = 128, kTeams = kThreads / kLanes;
  // As many rows as leave registers for three blocks on a multiprocessor.
  static constexpr int kRows = sizeof(T) == 8 || kDual ? 2 : kWidth < 16 ? 4 : 3;
  static constexpr int kBlockRows = kRows * kTeams;
  static constexpr int kPacks = ceil_div(kWidth, kPack<T>), kSlab = kPacks * kLanes * kPack<T>;
  static constexpr int kRun = 64;  // summing columns in runs keeps the rounding error small
  static constexpr int kColumns = least(kRun, kThreads / kLanes);

  struct Stage {
    Pack<T> columns[kColumns][kPacks * kLanes];
    T weights[kColumns];
  };

  struct Shared {
    Stage stages[2];
    Pack<T> pulls[kPulls ? kRows * kPacks : 1][kThreads];  // each thread's own, over its runs
  };

  X x;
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
        const Index c = slab + slot(p) * kPack<T>;
        if (c < x.cols) own[r].x[p] = Pack<T>::load(address(own[r].i, c));
        if constexpr (kPulls) shared.pulls[r * kPacks + p][threadIdx.x] = {};
      }
    }

    Index first = part * part_columns;
    T weight = fetch(shared.stages[0], first, end, slab);
    for (int at = 0; first < end; first += kColumns, at ^= 1) {
      const int count = least(kColumns, end - first);
      Stage& stage = shared.stages[at];
      if (int(threadIdx.x) < count) stage.weights[threadIdx.x] = weight;
      __pipeline_wait_prior(0);
      __syncthreads();  // this stage is whole, and the other has been read
      weight = fetch(shared.stages[at ^ 1], first + kColumns, end, slab);
      if (F::kZeroDiagonal && first < top + kBlockRows && top < first + count)
        add_columns<F::kZeroDiagonal>(stage, own, first, count, slab);
      else add_columns<false>(stage, own, first, count, slab);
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

  __device__ const T* address(Index i, Index c) const {
    if constexpr (kDual) {
      const Index seam = x.sets[0].cols;
      return c < seam ? x.sets[0][i] + c : x.sets[1][i] + (c - seam);
    } else {
      return x[i] + c;
    }
  }

  // Whether this thread's pack p lies past the seam.
  __device__ bool is_second(int p, Index slab) const {
    if constexpr (kDual) return slab + slot(p) * kPack<T> >= x.sets[0].cols;
    else return false;
  }

  // Starts to copy the columns from `first` on, and returns the weight of this thread's one.
  __device__ T fetch(Stage& stage, Index first, Index end, Index slab) const {
    constexpr int kSlots = kPacks * kLanes;
    const int count = least(kColumns, end - first);
#pragma unroll
    for (int step = 0; step < ceil_div(kColumns * kSlots, kThreads); ++step) {
      const int at = step * kThreads + threadIdx.x, j = at / kSlots, s = at % kSlots;
      const Index c = slab + s * kPack<T>;
      if (j >= count) continue;
      if (c >= x.cols) stage.columns[j][s] = {};
      else __pipeline_memcpy_async(&stage.columns[j][s], address(first + j, c), sizeof(Pack<T>));
    }
    __pipeline_commit();
    return int(threadIdx.x) < count ? weights.column(first + threadIdx.x) : 0;
  }

  template <bool kOnDiagonal>
  __device__ void add_columns(const Stage& stage, Row (&own)[kRows], Index first, int count,
                              Index slab) const {
    [[maybe_unused]] constexpr int kUnroll = kOnDiagonal || kLanes == kWarp || sizeof(T) == 8 ? 1
                                             : kLanes == 1                                    ? 4
                                                                                              : 2;
#pragma unroll kUnroll
    for (int j = 0; j < count; ++j) {
      Pack<T> column[kPacks];
#pragma unroll
      for (int p = 0; p < kPacks; ++p) column[p] = stage.columns[j][slot(p)];
      const T column_weight = stage.weights[j];
#pragma unroll
      for (int r = 0; r < kRows; ++r) {
        Row& row = own[r];
        const bool is_constant = kOnDiagonal && row.i == first + j;
        const math::DualPair<T> term = evaluate(row, column, first + j, slab, is_constant);
        const math::Pair<T> factor = weights.pair(row.i, first + j, row.weight, column_weight);
        if (kValues) row.value += factor.value * term.value;
#pragma unroll
        for (int c = 0; kPulls && c < kWidth; ++c) {
          const int p = c / kPack<T>;
          const T slope = is_second(p, slab) ? term.slopes[1] : term.slopes[0];
          const T pull = is_constant ? 0 : factor.slope * slope;
          row.pull[p][c % kPack<T>] += pull * column[p][c % kPack<T>];
        }
      }
    }
  }

  static __device__ T dot(Pack<T> a, Pack<T> b) {
    T sum = 0;
#pragma unroll
    for (int c = 0; c < kPack<T>; ++c) sum += a[c] * b[c];
    return sum;
  }

  // f of one pair. With one set of points, the second slope is not used.
  __device__ math::DualPair<T> evaluate(const Row& row, const Pack<T> (&column)[kPacks], Index j,
                                        Index slab, bool is_constant) const {
    T first = 0;
    if constexpr (kDual) {
      T second = 0;
#pragma unroll
      for (int p = 0; p < kPacks; ++p) {
        const T sum = dot(row.x[p], column[p]);
        if (is_second(p, slab)) second += sum;
        else first += sum;
      }
      first = inner_product(first, x.sets[0], row.i, j, slab);
      return f(first, inner_product(second, x.sets[1], row.i, j, slab - x.sets[0].cols));
    } else {
#pragma unroll
      for (int c = 0; c < kWidth; ++c)
        first += row.x[c / kPack<T>][c % kPack<T>] * column[c / kPack<T>][c % kPack<T>];
      first = inner_product(first, x, row.i, j, slab);
      const math::Pair<T> term = f(is_constant ? 0 : first);
      return {term.value, {term.slope, 0}};
    }
  }

  // set[i] . set[j], from the share of it that each thread holds. `slab` is where the team's slab
  // starts in the set's own coordinates, so with two sets it may lie outside.
  __device__ T inner_product(T sum, In<T> set, Index i, Index j, Index slab) const {
    if (kLanes == kWarp && x.cols > kSlab) {
      const Index start = slot(0) * kPack<T>, step = kLanes * kPack<T>;
      if constexpr (kDual) {  // one loop, since a pair of them for each set runs out of registers
#pragma unroll 1
        for (Index c = start; c < set.cols; c += step) {
          if (slab <= c && c < slab + kSlab) continue;
          sum += dot(Pack<T>::load(set[i] + c), Pack<T>::load(set[j] + c));
        }
      } else {
        sum += dot_packs(set[i], set[j], start, slab, step) +
               dot_packs(set[i], set[j], slab + kSlab + start, set.cols, step);
      }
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

// Adds to the pulls of two sets, by the position in rows that hold them side by side.
struct AddToBoth {
  Out<double> first, second;

  __device__ void operator()(Index at, double sum) const {
    const Index cols = first.cols + second.cols, i = at / cols, c = at % cols;
    (c < first.cols ? first[i][c] : second[i][c - first.cols]) += sum;
  }
};

template <bool kValues, bool kPulls, int kWidth, int kLanes, class T, class X, class F,
          class Weights, class Totals>
void sweep_with(const Stream& stream, X x, Index first_row, Index rows, F f, Weights weights,
                Totals totals) {
  using Kernel = Sweep<kValues, kPulls, kWidth, kLanes, T, X, F, Weights>;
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
  if (kValues && totals.values) sum_columns(stream, values.view(), AddTo{totals.values});
  if constexpr (kPulls && Kernel::kDual) {
    sum_columns(stream, pulls.view(), AddToBoth{totals.pulls[0], totals.pulls[1]});
  } else if constexpr (kPulls) {
    if (totals.pulls) sum_columns(stream, pulls.view(), AddTo{totals.pulls.data});
  }
}

// The sizes of team that a sweep is compiled for, in rising order. A lane holds four packs. The
// last is a warp, which takes any width.
template <int... kSizes>
struct Teams {};

// Adds the sums for `rows` rows to the totals, which begin with the first of them. It takes the
// smallest of the teams that holds a point.
template <bool kValues, bool kPulls, class T, int kLanes, int... kLarger, class X, class F,
          class Weights, class Totals>
void sweep_among(Teams<kLanes, kLarger...>, const Stream& stream, X x, Index first_row, Index rows,
                 F f, Weights weights, Totals totals) {
  constexpr int kWidth = 4 * kPack<T>;
  static_assert(sizeof...(kLarger) > 0 || kLanes == kWarp);
  if constexpr (sizeof...(kLarger) > 0) {
    if (x.cols > kLanes * kWidth) {
      return sweep_among<kValues, kPulls, T>(Teams<kLarger...>{}, stream, x, first_row, rows, f,
                                             weights, totals);
    }
  }
  sweep_with<kValues, kPulls, kWidth, kLanes, T>(stream, x, first_row, rows, f, weights, totals);
}

// The same, with a kernel for every common width.
template <bool kValues, bool kPulls, class T, class F, class Weights>
void sweep(const Stream& stream, Points<T> x, Index first_row, Index rows, F f, Weights weights,
           PairTotals totals) {
  const In<T> matrix = x;
  if constexpr (sizeof(T) == 4) {
    if (x.d <= 10)
      return sweep_with<kValues, kPulls, 10, 1, T>(stream, matrix, first_row, rows, f, weights,
                                                   totals);
  }
  // float64 is rare enough to do with fewer shapes.
  using Sizes = std::conditional_t<sizeof(T) == 4, Teams<1, 2, 4, 8, kWarp>, Teams<2, 8, kWarp>>;
  sweep_among<kValues, kPulls, T>(Sizes{}, stream, matrix, first_row, rows, f, weights, totals);
}

}  // namespace dcpfast::cuda
