// Products and transposes of tiles that are already in cache.
#pragma once

#include "cpu/simd.h"

namespace dcpfast::DCPFAST_ISA {

// A window on a row-major array.
template <class T>
struct Tile {
  T* data;
  Index stride;

  T* operator[](Index row) const { return data + row * stride; }
  Tile from(Index row, Index col) const { return {data + row * stride + col, stride}; }
  operator Tile<const T>() const { return {data, stride}; }
};

template <class T>
Tile<T> rows_from(Matrix<T> matrix, Index first) {
  return {matrix[first], matrix.cols};
}

struct Product {
  template <class V>
  static V add(V sum, V a, V b) {
    return sum + a * b;
  }
};

struct SquaredDifference {
  template <class V>
  static V add(V sum, V a, V b) {
    return sum + (a - b) * (a - b);
  }
};

constexpr Index kTileRows = 6;  // of a product, that are held in registers at once
constexpr int kTileVectors = kVectorBytes == 64 ? 4 : 2;  // in each, for 3/4 of the registers

enum class Left { kAsIs, kTransposed };
enum class Write { kAssign, kAdd };

// `rows` x `vectors` sums, held in registers over the whole depth.
template <int rows, int vectors, Left left, class Term, class T>
DCPFAST_INLINE void multiply_in_registers(Index depth, Tile<const T> a, Tile<const T> b, Tile<T> c,
                                          Write write) {
  using V = Vec<T>;
  V sums[rows][vectors];
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) sums[i / vectors][i % vectors] = V{};
  Index k = 0;
  do {
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) {
      const V a_ik = splat<V>(left == Left::kAsIs ? a[i][k] : a[k][i]);
#pragma GCC unroll 4
      for (int j = 0; j < vectors; ++j)
        sums[i][j] = Term::add(sums[i][j], a_ik, load<V>(b[k] + j * kLanes<T>));
    }
  } while (++k < depth);
#pragma GCC unroll 32
  for (int i = 0; i < rows * vectors; ++i) {
    T* to = c[i / vectors] + i % vectors * kLanes<T>;
    if (write == Write::kAdd) add_to(to, sums[i / vectors][i % vectors]);
    else store(to, sums[i / vectors][i % vectors]);
  }
}

// c[i][j] = (or +=) the sum over k < depth of Term(a[i][k], b[k][j]), for i < m and j < n.
// Whole vectors are read and written, so b and c need room for n rounded up to one.
template <class T, Left left = Left::kAsIs, class Term = Product>
__attribute__((noinline)) void multiply(Index m, Index n, Index depth, Tile<const T> a,
                                        Tile<const T> b, Tile<T> c, Write write) {
  for (Index j = 0; j < n; j += kTileVectors * kLanes<T>) {
    with_constant<kTileVectors>(ceil_div(n - j, kLanes<T>), [&](auto vectors) {
      for (Index i = 0; i < m; i += kTileRows) {
        with_constant<kTileRows>(m - i, [&](auto rows) {
          multiply_in_registers<rows.value, vectors.value, left, Term, T>(
              depth, left == Left::kAsIs ? a.from(i, 0) : a.from(0, i), b.from(0, j), c.from(i, j),
              write);
        });
      }
    });
  }
}

// Unzipping the vectors of a square once for each bit of a lane's number transposes it.
template <int side, class T>
DCPFAST_INLINE void transpose_square(Tile<const T> from, Tile<T> to) {
  using V = Vec<T, side>;
  V rows[side], next[side];
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) rows[i] = load<V>(from[i]);
#pragma GCC unroll 4
  for (int bit = 0; bit < __builtin_ctz(side); ++bit) {
#pragma GCC unroll 8
    for (int i = 0; i < side / 2; ++i) {
      next[i] = every_other<0>(rows[2 * i], rows[2 * i + 1]);
      next[side / 2 + i] = every_other<1>(rows[2 * i], rows[2 * i + 1]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < side; ++i) rows[i] = next[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < side; ++i) store(to[i], rows[i]);
}

// to[j][i] = from[i][j] for i < rows and j < cols, in the largest squares that fit.
template <class T, int side = kLanes<T>>
void transpose(Index rows, Index cols, Tile<const T> from, Tile<T> to) {
  if constexpr (side > 1) {
    if (rows < side || cols < side) return transpose<T, side / 2>(rows, cols, from, to);
  }
  for (Index next_i = 0; next_i < rows; next_i += side) {
    for (Index next_j = 0; next_j < cols; next_j += side) {
      const Index i = min(next_i, rows - side), j = min(next_j, cols - side);  // the last overlap
      transpose_square<side, T>(from.from(i, j), to.from(j, i));
    }
  }
}

}  // namespace dcpfast::DCPFAST_ISA
