// Sums in the shape of a matrix product, out[i][j] = sum_k term(left(i, k), right(j, k)).
//
// A block owns a 64 x 64 tile of the output, and each thread 4 x 4 sums of it in registers. Both
// operands pass through shared memory, 32 values of k at a time.
#pragma once

#include "cuda/pack.cuh"
#include "cuda/reduce.cuh"

namespace dcpfast::cuda {

constexpr int kTile = 64;

// A matrix that is stored. One whose entries are computed as they are read has the same members.
template <class T>
struct Stored : In<T> {
  __device__ T operator()(Index row, Index column) const { return (*this)[row][column]; }
};

// Up to 64 rows of a matrix, or with kColumns up to 64 of its columns. k runs along them.
template <class M, bool kColumns>
struct Lines {
  M matrix;
  Index first;

  __device__ int count() const {
    return least(kTile, (kColumns ? matrix.cols : matrix.rows) - first);
  }
  __device__ Index depth() const { return kColumns ? matrix.rows : matrix.cols; }
  __device__ auto at(int line, Index k) const {
    return kColumns ? matrix(k, first + line) : matrix(first + line, k);
  }
};

template <class T>
using RowsOf = Lines<Stored<T>, false>;
template <class T>
using ColumnsOf = Lines<Stored<T>, true>;

// A term may also use a value that belongs to its place in the output, the anchor.
template <class T>
struct Product {
  __device__ T anchor(Index, Index) const { return 0; }
  __device__ T operator()(T left, T right, T) const { return left * right; }
};

// We subtract before squaring: |z|^2 - 2 z.c + |c|^2 cancels when a node nears its center.
template <class T>
struct SquaredDifference : Product<T> {
  __device__ T operator()(T left, T right, T) const { return (left - right) * (left - right); }
};

// Here too the difference comes first, so that a far origin costs no digits.
template <class T>
struct WeightedDifference {
  In<T> anchors;
  __device__ T anchor(Index i, Index j) const { return anchors[i][j]; }
  __device__ T operator()(T weight, T right, T anchor) const { return weight * (anchor - right); }
};

// The base of kernels that sum tiles. Terms are computed in T.
template <class T>
struct Tiled {
  static constexpr int kThreads = 256, kSide = 4, kGroups = kTile / kSide, kDepth = 32;
  using Side = Pack<T, kSide>;
  using Stage = Side[kDepth][kGroups + 1];  // the spare pack spreads a column over the banks
  struct Shared {
    Stage left, right;
  };

  // Calls store(i, j, sum) for the tile. Every thread of the block must make this call.
  template <class Left, class Right, class Term, class Store>
  static __device__ void sum_tile(Shared& shared, Left left, Right right, Term term, Store store) {
    sum_tile<T>(shared, left, right, 0, left.depth(), term, store);
  }

  // The same for begin <= k < end alone.
  template <class Total, class Left, class Right, class Term, class Store>
  static __device__ void sum_tile(Shared& shared, Left left, Right right, Index begin, Index end,
                                  Term term, Store store) {
    // A thread's rows are neighbors, so that whole warps can skip a short tile. Its columns are 16
    // apart, so that a warp's stores coalesce, and all threads can skip those of a narrow one.
    const int row_group = threadIdx.x / kGroups, column_group = threadIdx.x % kGroups;
    const bool has_work = row_group * kSide < left.count() && column_group < right.count();
    const auto for_each_output = [&](auto body) {
#pragma unroll
      for (int a = 0; a < kSide; ++a) {
#pragma unroll
        for (int b = 0; b < kSide; ++b) {
          const int i = row_group * kSide + a, j = column_group + b * kGroups;
          if (i < left.count() && j < right.count()) body(a, b, left.first + i, right.first + j);
        }
      }
    };
    Side anchors[kSide] = {};
    Pack<Total, kSide> totals[kSide] = {};
    for_each_output([&](int a, int b, Index i, Index j) { anchors[a][b] = term.anchor(i, j); });

    for (Index first = begin; first < end; first += kDepth) {
      const int depth = least(kDepth, end - first);
      __syncthreads();  // the last stage has been read
      stage(left, first, depth,
            [&](int i, int k) -> T& { return shared.left[k][i / kSide][i % kSide]; });
      stage(right, first, depth,
            [&](int j, int k) -> T& { return shared.right[k][j % kGroups][j / kGroups]; });
      __syncthreads();
      if (!has_work) continue;
      const auto add_run = [&](auto columns) {
        Side runs[kSide] = {};  // summing in runs keeps the rounding error small
#pragma unroll 4
        for (int k = 0; k < depth; ++k) {
          const Side l = shared.left[k][row_group], r = shared.right[k][column_group];
#pragma unroll
          for (int a = 0; a < kSide; ++a) {
#pragma unroll
            for (int b = 0; b < decltype(columns)::value; ++b)
              runs[a][b] += term(l[a], r[b], anchors[a][b]);
          }
        }
#pragma unroll
        for (int a = 0; a < kSide; ++a) totals[a] += runs[a];
      };
      if (right.count() <= kGroups) add_run(std::integral_constant<int, 1>{});
      else if (right.count() <= 2 * kGroups) add_run(std::integral_constant<int, 2>{});
      else add_run(std::integral_constant<int, kSide>{});
    }
    for_each_output([&](int a, int b, Index i, Index j) { store(i, j, totals[a][b]); });
  }

 private:
  // Neighboring threads read neighboring addresses, whichever way the lines run.
  template <class M, bool kColumns, class Slot>
  static __device__ void stage(Lines<M, kColumns> lines, Index first, int depth, Slot slot) {
#pragma unroll
    for (int step = 0; step < kTile * kDepth / kThreads; ++step) {
      const unsigned at = step * kThreads + threadIdx.x;
      const int line = kColumns ? at % kTile : at / kDepth, k = kColumns ? at / kTile : at % kDepth;
      slot(line, k) = line < lines.count() && k < depth ? lines.at(line, first + k) : 0;
    }
  }
};

// A block owns one tile of the output for one part of the nodes.
template <class Work, class Left, class T, class Term>
struct NodeSums : Tiled<Work> {
  Left left;
  In<T> right;
  Index part_nodes;
  unsigned row_tiles, column_tiles;
  Term term;
  Out<double> partials;

  __device__ void operator()(typename Tiled<Work>::Shared& shared) const {
    const unsigned tiles = row_tiles * column_tiles, tile = blockIdx.x % tiles;
    const Index part = blockIdx.x / tiles, first = part * part_nodes;
    Tiled<Work>::template sum_tile<double>(
        shared, Lines<Left, true>{left, Index{tile / column_tiles} * kTile},
        ColumnsOf<T>{{right}, Index{tile % column_tiles} * kTile}, first,
        least(first + part_nodes, left.rows), term,
        [&](Index i, Index j, double sum) { partials[part][i * right.cols + j] = sum; });
  }
};

// out[i][j] = the sum over nodes n of term(left(n, i), right[n][j]), with terms in Work.
template <class Work, class Left, class T, class Term, class U>
void sum_over_nodes(const Stream& stream, Left left, In<T> right, Term term, Out<U> out) {
  constexpr Index kBlocks = 512;  // fills a large GPU, with 17 MB of partial sums
  const unsigned row_tiles = ceil_div(out.rows, kTile), column_tiles = ceil_div(out.cols, kTile);
  const Index tiles = Index{row_tiles} * column_tiles;
  const Index part_nodes = round_up(ceil_div(left.rows, ceil_div(kBlocks, tiles)), kTile);
  const Index parts = ceil_div(left.rows, part_nodes);
  const Scratch<double> partials(stream, parts, out.rows * out.cols);
  launch(stream, tiles * parts,
         NodeSums<Work, Left, T, Term>{
             {}, left, right, part_nodes, row_tiles, column_tiles, term, partials.view()});
  sum_columns(stream, partials.view(), StoreTo<U>{out.data});
}

}  // namespace dcpfast::cuda
