// An instruction set's kernels: those of every backend, and one that a GPU leaves to cuBLAS.
#pragma once

#include "api/kernels.h"

namespace dcpfast {

template <class T>
struct CpuKernels {
  Kernels<T, Threads> shared;

  // c = a b + bias. `rectify` zeroes its negative values, and `gate` those where c was not
  // positive.
  void (*matmul)(Threads, Operand<T> a, Operand<T> b, In<T> bias, bool rectify, bool gate,
                 Out<T> c);
};

}  // namespace dcpfast
