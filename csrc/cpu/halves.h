// The halves that pair_moments.h builds its monomials from.
#pragma once

#include "cpu/buffer.h"
#include "cpu/dense.h"
#include "math/monomials.h"

namespace dcpfast::DCPFAST_ISA {

// All products of `length` factors, each made from a shorter one by one multiplication. Those that
// use only the first few factors come first; with `reversed`, only the last few.
class Halves {
 public:
  Halves(Index d, int length, bool reversed)
      : length(length),
        rows(math::count_lists(d + 2, length)),
        count(math::count_lists(d + 1, length)),
        first(rows - count),
        reversed_(reversed),
        parents_(rows),
        factors_(rows) {
    for (Index k = 1, row = 1, shorter = 0; k <= length; ++k) {
      const Index start = row;
      for (Index c = 0; c <= d; ++c) {
        for (Index at = 0, end = math::count_lists(c + 1, k - 1); at < end; ++at, ++row)
          parents_[row] = shorter + at, factors_[row] = reversed ? d - c : c;
      }
      shorter = start;
    }
  }

  // Writes a half's factors in ascending order.
  void list_factors(Index half, Column* factors) const {
    Index row = first + half;
    for (int k = 0; k < length; ++k, row = parents_[row])
      factors[reversed_ ? k : length - 1 - k] = factors_[row];
  }

  template <class T>
  void fill(Index nodes, Tile<const T> x, Tile<T> table) const {
    using V = Vec<T>;
    for (Index i = 0; i < nodes; i += kLanes<T>) store(table[0] + i, splat<V>(1));
    for (Index row = 1; row < rows; ++row) {
      const T *parent = table[parents_[row]], *factor = x[factors_[row]];
      for (Index i = 0; i < nodes; i += kLanes<T>)
        store(table[row] + i, load<V>(parent + i) * load<V>(factor + i));
    }
  }

  // The chain rule for `fill`: passes the slopes by the table's rows on to those by x.
  template <class T>
  void pass_back(Index nodes, Tile<const T> x, Tile<const T> table, Tile<T> by_table,
                 Tile<T> by_x) const {
    using V = Vec<T>;
    for (Index row = rows - 1; row > 0; --row) {
      const Index parent = parents_[row], factor = factors_[row];
      for (Index i = 0; i < nodes; i += kLanes<T>) {
        const V slope = load<V>(by_table[row] + i);
        add_to(by_table[parent] + i, slope * load<V>(x[factor] + i));
        add_to(by_x[factor] + i, slope * load<V>(table[parent] + i));
      }
    }
  }

  const int length;
  const Index rows, count, first;  // a table has the shorter products, then `count` halves

 private:
  const bool reversed_;
  const Buffer<Column> parents_, factors_;
};

}  // namespace dcpfast::DCPFAST_ISA
