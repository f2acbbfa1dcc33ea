// Views of buffers that Python owns. They are all that a kernel knows of torch.
#pragma once

#include <cstdint>

// Code outside an instruction set's own namespace must always be inlined. Otherwise the linker
// keeps one copy of it, and may hand an old CPU the copy that was compiled for AVX-512.
#if defined(__CUDACC__)
#define DCPFAST_INLINE __host__ __device__ __forceinline__
#else
#define DCPFAST_INLINE inline __attribute__((always_inline))
#endif

namespace dcpfast {

using Index = std::int64_t;   // N * d can pass 2^31 on large graphs
using Column = std::int32_t;  // a column number alone cannot: SparseMatrix checks it

DCPFAST_INLINE constexpr Index ceil_div(Index a, Index b) { return (a + b - 1) / b; }
DCPFAST_INLINE constexpr Index round_up(Index a, Index b) { return ceil_div(a, b) * b; }

// Row-major and contiguous. A vector is one row, a scalar is 1 x 1, and an optional argument that
// was left out has no data.
template <class T>
struct Matrix {
  T* data;
  Index rows, cols;

  DCPFAST_INLINE T* operator[](Index row) const { return data + row * cols; }
  DCPFAST_INLINE explicit operator bool() const { return data != nullptr; }

  template <class U>
  DCPFAST_INLINE operator Matrix<const U>() const {
    return {data, rows, cols};
  }
};

template <class T>
using In = Matrix<const T>;
template <class T>
using Out = Matrix<T>;

// An input of this shape that is contiguous, or whose transpose is.
template <class T>
struct Operand {
  const T* data;
  Index rows, cols;
  bool is_transposed;
};

// Row i holds columns[e] and values[e] for offsets[i] <= e < offsets[i + 1], each column once.
template <class T>
struct Csr {
  const Index* offsets;
  const Column* columns;
  const T* values;
  Index rows, entries;
};

// Where a CPU kernel runs.
struct Threads {
  int threads;
};

}  // namespace dcpfast
