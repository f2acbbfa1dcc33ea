// Sums and gathers over the ranks. In one process they add no launch.
#pragma once

#include "api/row_range.h"
#include "cuda/reduce.cuh"

namespace dcpfast::cuda {

// A sum that the ranks have yet to add up waits in `held`.
template <class Sink>
struct HoldOr {
  double* held;  // or null
  Sink sink;

  __device__ void operator()(Index at, double sum) const {
    if (held) held[at] = sum;
    else sink(at, sum);
  }
};

// sum_columns over the rows of all ranks.
template <class Term, class Sink>
void sum_columns_of_ranks(const Stream& stream, RowRange own, Index rows, Index columns, Term term,
                          Sink sink) {
  const Scratch<double> scratch(stream, own.ranks ? columns : 0);
  double* const sums = scratch.data();
  sum_columns(stream, rows, columns, term, HoldOr<Sink>{sums, sink});
  if (!own.ranks) return;
  own.ranks->sum(sums, columns);
  for_each(stream, columns, [=] __device__(Index at) { sink(at, sums[at]); });
}

// Copies some columns of z, from `column` on, into the band, and gathers those of the other ranks.
template <class T>
void gather_band(const Stream& stream, RowRange own, In<T> z, Index column, Out<T> band) {
  for_each(stream, own.count * band.cols, [=] __device__(Index at) {
    band[own.first][at] = z[at / band.cols][column + at % band.cols];
  });
  own.ranks->gather(band.data, band.cols * sizeof(T));
}

// Calls body(column, band), where the band has some columns of z from that one on, for all nodes.
template <class T, class Body>
void for_each_gathered_band(const Stream& stream, RowRange own, In<T> z, Body body) {
  if (!own.ranks) return body(0, z);
  const Scratch<T> memory(stream, own.nodes, least(kGatheredColumns, z.cols));
  for (Index column = 0; column < z.cols; column += kGatheredColumns) {
    const Out<T> band{memory.data(), own.nodes, least(kGatheredColumns, z.cols - column)};
    gather_band(stream, own, z, column, band);
    body(column, In<T>(band));
  }
}

}  // namespace dcpfast::cuda
