// Fetches rows a few cache lines at a time, so that they arrive while other work goes on.
#pragma once

#include "cpu/buffer.h"

namespace dcpfast::DCPFAST_ISA {

class Lookahead {
 public:
  // Spreads `count` rows from `first`, or as many as there are, over `steps` calls of `step`.
  template <class T>
  Lookahead(Matrix<T> matrix, Index first, Index count, Index steps)
      : at_(reinterpret_cast<const char*>(matrix[min(first, matrix.rows)])),
        end_(reinterpret_cast<const char*>(matrix[min(first + count, matrix.rows)])),
        lines_(ceil_div(end_ - at_, kCacheLine * steps)) {}

  DCPFAST_INLINE void step() {
    for (Index line = 0; line < lines_ && at_ < end_; ++line, at_ += min(kCacheLine, end_ - at_))
      __builtin_prefetch(at_, 0, 2);
  }

 private:
  const char *at_, *end_;
  Index lines_;
};

}  // namespace dcpfast::DCPFAST_ISA
