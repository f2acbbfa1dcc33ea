// What the sums over pairs (*_pairs.h, *_moments.h) read and write.
#pragma once

#include "cpu/buffer.h"

namespace dcpfast::DCPFAST_ISA {

// The N points of all ranks. Their d coordinates are padded with zeros to whole vectors.
template <class T>
class Points {
 public:
  Points(RowRange own, Index d)
      : own(own),
        n(own.nodes),
        d(d),
        padded_d(round_up(d, kLanes<T>)),
        buffer_(n * padded_d, own.ranks) {}

  T* operator[](Index i) const { return buffer_.part() + i * padded_d; }
  In<T> matrix() const { return {buffer_.part(), n, padded_d}; }

  // Fills in the other ranks' points. They travel without padding, which is then put back in place.
  void gather() const {
    if (!own.ranks) return;
    const Index bytes = d * sizeof(T);
    for (Index i = own.first; d < padded_d && i < own.end(); ++i)
      memmove(&buffer_[i * d], (*this)[i], bytes);
    own.ranks->gather(buffer_.part(), bytes);
    for (Index i = n - 1; d < padded_d && i >= 0; --i) {
      memmove((*this)[i], &buffer_[i * d], bytes);
      memset((*this)[i] + d, 0, (padded_d - d) * sizeof(T));
    }
  }

  const RowRange own;  // the points that get sums
  const Index n, d, padded_d;

 private:
  Buffer<T> buffer_;
};

// Totals for each own point, which every sum adds to. A null pointer leaves that total out.
struct PairTotals {
  double* values;  // (count): sums of f(x_i . x_j)
  double* pulls;   // (count, d): sums of f'(x_i . x_j) x_j, the makings of the gradient
};

}  // namespace dcpfast::DCPFAST_ISA
