// Sums and gathers over the ranks. In one process they do nothing.
#pragma once

#include "cpu/buffer.h"
#include "cpu/dense.h"

namespace dcpfast::DCPFAST_ISA {

// Strides depend on the instruction set, so the rows travel without their padding.
inline void sum_over_ranks(RowRange own, Index rows, Index cols, Tile<double> sums) {
  if (!own.ranks) return;
  const Buffer<double> packed(rows * cols, own.ranks);
  for (Index i = 0; i < rows; ++i) memcpy(&packed[i * cols], sums[i], cols * sizeof(double));
  own.ranks->sum(packed.part(), rows * cols);
  for (Index i = 0; i < rows; ++i) memcpy(sums[i], &packed[i * cols], cols * sizeof(double));
}

inline void sum_over_ranks(RowRange own, Index count, double* sums) {
  sum_over_ranks(own, 1, count, {sums, count});
}

// Calls body(column, band), where the band has some columns of z from that one on, for all nodes.
template <class T, class Body>
void for_each_gathered_band(RowRange own, In<T> z, const Body& body) {
  if (!own.ranks) return body(0, z);
  const Buffer<T> memory(own.nodes * min(kGatheredColumns, z.cols), own.ranks, Start::kUnset);
  for (Index column = 0; column < z.cols; column += kGatheredColumns) {
    const Out<T> band{memory.part(), own.nodes, min(kGatheredColumns, z.cols - column)};
    for (Index i = 0; i < own.count; ++i)
      memcpy(band[own.first + i], z[i] + column, band.cols * sizeof(T));
    own.ranks->gather(band.data, band.cols * sizeof(T));
    body(column, In<T>(band));
  }
}

}  // namespace dcpfast::DCPFAST_ISA
