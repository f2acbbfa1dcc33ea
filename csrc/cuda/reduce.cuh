// Sums across blocks. Each block writes a partial sum and a second kernel adds those up, all in
// double and in a fixed order, so there are no atomics and results repeat bit for bit.
#pragma once

#include "cuda/team.cuh"

namespace dcpfast::cuda {

struct BlockSums {
  static constexpr int kThreads = 256;
  struct Shared {
    double sums[kThreads];
  };

  // Adds up the threads that are `across` apart. The first `across` threads get the totals.
  static __device__ double block_sum(Shared& shared, double value, int across) {
    const int thread = threadIdx.x, step = across > kWarp ? across : kWarp;
    shared.sums[thread] = value = Team(kWarp).sum(value, across);
    __syncthreads();
    if (thread < across)
      for (int other = thread + step; other < kThreads; other += step) value += shared.sums[other];
    return value;
  }
};

template <class T>
struct Entries {
  In<T> matrix;
  __device__ double operator()(Index row, Index column) const { return matrix[row][column]; }
};

template <class T>
struct StoreTo {
  T* out;
  double scale = 1;
  __device__ void operator()(Index at, double sum) const { out[at] = scale * sum; }
};

struct AddTo {
  double* out;
  __device__ void operator()(Index at, double sum) const { out[at] += sum; }
};

// A block owns `across` columns in one part of the rows.
template <class Term, class Sink>
struct ColumnSums : BlockSums {
  Index rows, columns, part_rows;
  unsigned parts;
  int across;
  Term term;
  Sink sink;
  Out<double> partials;  // left out where there is one part

  __device__ void operator()(Shared& shared) const {
    const Index part = blockIdx.x % parts, end = least(rows, (part + 1) * part_rows);
    const Index column = Index{blockIdx.x / parts} * across + threadIdx.x % across;
    const Index first = part * part_rows + threadIdx.x / across;
    const int along = kThreads / across;
    const Index steps = column < columns ? ceil_div(end - first, along) : 0;
    double sum = 0;
#pragma unroll 4
    for (Index step = 0; step < steps; ++step) sum += term(first + step * along, column);
    sum = block_sum(shared, sum, across);
    if (int(threadIdx.x) >= across || column >= columns) return;
    if (partials) partials[part][column] = sum;
    else sink(column, sum);
  }
};

// Calls sink(column, the sum over rows of term(row, column)) once for every column.
template <class Term, class Sink>
void sum_columns(const Stream& stream, Index rows, Index columns, Term term, Sink sink) {
  constexpr int kThreads = BlockSums::kThreads, kMaxParts = 512;
  // Eight columns side by side fill a memory sector. Beyond that, a thread takes about 16 rows.
  const int along = power_of_two_for(ceil_div(rows, 16), kThreads / power_of_two_for(columns, 8));
  const int across = kThreads / along;
  const unsigned parts = rows <= 64 * along ? 1 : least(kMaxParts, ceil_div(rows, 16 * along));
  const Index tiles = ceil_div(columns, across);
  const Scratch<double> partials(stream, parts > 1 ? parts : 0, columns);
  launch(stream, tiles * parts,
         ColumnSums<Term, Sink>{
             {}, rows, columns, ceil_div(rows, parts), parts, across, term, sink, partials.view()});
  if (parts == 1) return;
  launch(stream, tiles,
         ColumnSums<Entries<double>, Sink>{
             {}, parts, columns, parts, 1, across, {partials.view()}, sink, {}});
}

// The same for the entries of a matrix.
template <class T, class Sink>
void sum_columns(const Stream& stream, Matrix<T> matrix, Sink sink) {
  sum_columns(stream, matrix.rows, matrix.cols, Entries<std::remove_const_t<T>>{matrix}, sink);
}

template <class Term>
struct TeamSums : BlockSums {
  Index tasks;
  int shift;
  Term term;
  double* partials;

  __device__ void operator()(Shared& shared) const {
    const Index task = (Index{blockIdx.x} * kThreads + threadIdx.x) >> shift;
    const Team team(1 << shift);
    const double value = task < tasks ? term(team, task) : 0;
    const double sum = block_sum(shared, team.lane == 0 ? value : 0, 1);
    if (threadIdx.x == 0) partials[blockIdx.x] = sum;
  }
};

// Writes the mean over tasks of term(team, task), as the team's first lane returns it.
template <class T, class Term>
void mean_over_teams(const Stream& stream, Index tasks, int shift, Term term, T* mean) {
  const Index blocks = ceil_div(tasks << shift, BlockSums::kThreads);
  const Scratch<double> partials(stream, blocks);
  launch(stream, blocks, TeamSums<Term>{{}, tasks, shift, term, partials.data()});
  sum_columns(stream, partials.view(), StoreTo<T>{mean, 1.0 / tasks});
}

}  // namespace dcpfast::cuda
