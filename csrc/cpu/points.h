// What the sums over pairs (*_pairs.h, *_moments.h) read and write.
#pragma once

#include "cpu/buffer.h"

namespace dcpfast::DCPFAST_ISA {

// N points of d coordinates, each padded with zeros to whole vectors.
template <class T>
class Points {
 public:
  Points(Index n, Index d) : n(n), d(d), padded_d(round_up(d, kLanes<T>)), buffer_(n * padded_d) {}

  T* operator[](Index i) const { return buffer_.part() + i * padded_d; }
  In<T> matrix() const { return {buffer_.part(), n, padded_d}; }

  const Index n, d, padded_d;

 private:
  Buffer<T> buffer_;
};

// Totals for each point, which every sum adds to. A null pointer leaves that total out.
struct PairTotals {
  double* values;  // (N): sums of f(x_i . x_j)
  double* pulls;   // (N, d): sums of f'(x_i . x_j) x_j, the makings of the gradient
};

}  // namespace dcpfast::DCPFAST_ISA
