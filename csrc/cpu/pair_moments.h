// Sums over all N^2 pairs of points in time linear in N, for a polynomial p of math/monomials.h:
//
//   values[i] += sum_j w_j p(x_i . x_j)       (w = 1 without `weights`)
//   pulls[i]  += sum_j w_j p'(x_i . x_j) x_j
//
// One pass sums each monomial over the points, which gives the moments. They are the coefficients
// of a polynomial in x_i, which a second pass evaluates and differentiates.
//
// No monomial is ever stored. Each is a left half, a middle factor and a right half, and the halves
// are few: 66 a side for the 3,003 monomials of degree 5 in 10 coordinates. The monomials that
// share a middle factor form a matrix, left halves by right halves, so both passes are small matrix
// products. A task owns a run of points, and holds a block of them with a vector lane for each.
#pragma once

#include "cpu/factors.h"
#include "cpu/parallel.h"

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

template <class T>
class PairMoments {
 public:
  PairMoments(Launch launch, const Points<T>& x, math::Series<T> p)
      : x_(x),
        p_(p),
        parts_(threads_for(launch, double(x.n) * p.monomials())),
        left_(x.d, (p.degree() - 1) / 2, false),
        right_(x.d, p.degree() / 2, true),
        size_(for_each_group([](const Group&) {})),
        coefficients_(size_),
        factors_(x.d + 1, 2 * parts_),
        lefts_(left_.rows, 2 * parts_),
        rights_(right_.rows, 2 * parts_),
        products_(right_.count, parts_) {}

  void sum(const T* weights, PairTotals totals) const {
    sum_moments(weights);
    parallel_blocks(parts_, x_.n, kBlockNodes, [&](Index first, Index nodes, Index part) {
      const Block block = load_block(first, nodes, part);
      const Tile<T> by_x = differentiate(block, nodes, part);
      add_slopes<T>(p_, first, nodes, block.x, by_x, totals);
    });
  }

 private:
  using V = Vec<T>;

  // The monomials of one middle factor: a matrix at `offset` among the moments.
  struct Group {
    Index middle, lefts, rights, stride, offset;
  };

  struct Block {
    Tile<T> x, left, right;
  };

  // Returns the room that all groups take.
  template <class Body>
  Index for_each_group(const Body& body) const {
    Index offset = 0;
    for (Index middle = 0; middle <= x_.d; ++middle) {
      const Index lefts = math::count_lists(middle + 1, left_.length);
      const Index rights = math::count_lists(x_.d + 1 - middle, right_.length);
      const Group group{middle, lefts, rights, round_up(rights, kLanes<T>), offset};
      body(group);
      offset += lefts * group.stride;
    }
    return offset;
  }

  Block load_block(Index first, Index nodes, Index part) const {
    const Block block{factors_[part], lefts_[part], rights_[part]};
    load_factors(x_, first, nodes, block.x);
    left_.fill<T>(nodes, block.x, block.left);
    right_.fill<T>(nodes, block.x, block.right);
    return block;
  }

  // Leaves the weighted moments in `coefficients_`.
  void sum_moments(const T* weights) const {
    constexpr Index kRun = 8;  // blocks that are added up before their sum is widened
    const Index stride = round_up(right_.count, kLanes<T>);
    const Buffer<T> turned(kBlockNodes * stride, parts_), runs(size_, parts_);
    const Buffer<double> sums(size_, parts_);
    parallel_blocks(parts_, x_.n, kRun * kBlockNodes, [&](Index start, Index count, Index part) {
      const Tile<T> right{turned.part(part), stride}, left = products_[part];
      for (Index first = start; first < start + count; first += kBlockNodes) {
        const Index nodes = min(kBlockNodes, start + count - first);
        const Block block = load_block(first, nodes, part);
        transpose<T>(right_.count, nodes, block.right.from(right_.first, 0), right);
        for_each_group([&](const Group& group) {
          for (Index i = 0; i < nodes; i += kLanes<T>) {
            V factor = load<V>(block.x[group.middle] + i);
            if (weights) factor *= load<V>(weights + first + i);
            for (Index a = 0; a < group.lefts; ++a)
              store(left[a] + i, factor * load<V>(block.left[left_.first + a] + i));
          }
          multiply<T>(group.lefts, group.rights, nodes, left, right,
                      {runs.part(part) + group.offset, group.stride},
                      first == start ? Write::kAssign : Write::kAdd);
        });
      }
      add_widened(sums.part(part), runs.part(part), size_);
    });

    for_each_group([&](const Group& group) {
      Column factors[math::kMaxDegree];
      factors[left_.length] = group.middle;
      for (Index a = 0; a < group.lefts; ++a) {
        left_.list_factors(a, factors);
        for (Index b = 0; b < group.rights; ++b) {
          right_.list_factors(b, factors + left_.length + 1);
          const Index at = group.offset + a * group.stride + b;
          coefficients_[at] = p_.weight(factors) * sums.total(at);
        }
      }
    });
  }

  // Returns the slopes of the polynomial by each factor, the constant included.
  Tile<T> differentiate(Block block, Index nodes, Index part) const {
    const Tile<T> by_x = factors_.zeroed(parts_ + part), product = products_[part];
    const Tile<T> by_left = lefts_.zeroed(parts_ + part), by_right = rights_.zeroed(parts_ + part);
    const Tile<T> left = block.left.from(left_.first, 0), right = block.right.from(right_.first, 0);
    for_each_group([&](const Group& group) {
      const Tile<const T> matrix{coefficients_.part() + group.offset, group.stride};
      multiply<T>(group.lefts, nodes, group.rights, matrix, right, product, Write::kAssign);
      for (Index i = 0; i < nodes; i += kLanes<T>) {
        const V middle = load<V>(block.x[group.middle] + i);
        V by_middle{};
        for (Index a = 0; a < group.lefts; ++a) {
          const V sum = load<V>(product[a] + i);
          by_middle += sum * load<V>(left[a] + i);
          add_to(by_left[left_.first + a] + i, sum * middle);
          store(product[a] + i, middle * load<V>(left[a] + i));
        }
        store(by_x[group.middle] + i, by_middle);
      }
      multiply<T, Left::kTransposed>(group.rights, nodes, group.lefts, matrix, product,
                                     by_right.from(right_.first, 0), Write::kAdd);
    });
    left_.pass_back<T>(nodes, block.x, block.left, by_left, by_x);
    right_.pass_back<T>(nodes, block.x, block.right, by_right, by_x);
    return by_x;
  }

  const Points<T>& x_;
  const math::Series<T> p_;
  const int parts_;
  const Halves left_, right_;
  const Index size_;
  const Buffer<T> coefficients_;
  const Panels<T> factors_, lefts_, rights_;  // for each part, values and then the slopes by them
  const Panels<T> products_;
};

}  // namespace dcpfast::DCPFAST_ISA
