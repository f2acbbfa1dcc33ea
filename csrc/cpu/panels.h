// A panel holds a block of nodes transposed: a row for each quantity, and a vector lane for each
// node. Lanes past a short block's end hold leftovers, which are computed on and never read back.
#pragma once

#include "cpu/buffer.h"
#include "cpu/dense.h"

namespace dcpfast::DCPFAST_ISA {

constexpr Index kBlockNodes = 64;

// A panel of `height` rows for each part of the work.
template <class T>
class Panels {
 public:
  Panels(Index height, Index parts) : size_(height * kStride), buffer_(size_, parts) {}

  Tile<T> operator[](Index part) const { return {buffer_.part(part), kStride}; }

  Tile<T> zeroed(Index part) const {
    memset(buffer_.part(part), 0, size_ * sizeof(T));
    return (*this)[part];
  }

  Tile<T> load(Index part, In<T> matrix, Index first, Index count) const {
    transpose<T>(count, matrix.cols, rows_from(matrix, first), (*this)[part]);
    return (*this)[part];
  }

 private:
  // An odd number of cache lines, so that a column does not crowd into few cache sets.
  static constexpr Index kStride = kBlockNodes + kCacheLine / sizeof(T);
  Index size_;
  Buffer<T> buffer_;
};

}  // namespace dcpfast::DCPFAST_ISA
