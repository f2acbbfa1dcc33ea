// Sums over all N^2 pairs of points in time linear in N, for a polynomial p of math/monomials.h:
//
//   values[i] += sum_j w_j p(x_i . x_j)       (w = 1 without `weights`)
//   pulls[i]  += sum_j w_j p'(x_i . x_j) x_j
//
// One pass sums each monomial over the points, which gives the moments. They are the coefficients
// of a polynomial in x_i, which a second pass evaluates and differentiates. Only the
// moments pass between ranks.
//
// No monomial is ever stored. Each is a left half, a middle factor and a right half, and the halves
// are few: 66 a side for the 3,003 monomials of degree 5 in 10 coordinates. The monomials that
// share a middle factor form a matrix, so both passes are small matrix products. The middle factor
// joins the side that has fewer halves, and the vectors run along the other. A task owns a run of
// points, and holds a block of them with a vector lane for each.
#pragma once

#include "cpu/factors.h"
#include "cpu/halves.h"
#include "cpu/parallel.h"
#include "cpu/ranks.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
class PairMoments {
 public:
  PairMoments(Launch launch, const Points<T>& x, math::Series<T> p)
      : x_(x),
        p_(p),
        parts_(threads_for(launch, double(x.own.count) * p.monomials())),
        halves_{{x.d, (p.degree() - 1) / 2, false}, {x.d, p.degree() / 2, true}},
        groups_(x.d + 1),
        rows_(list_groups()),
        stride_(round_up(halves_[1].count, kLanes<T>)),
        weights_(rows_ * stride_),
        coefficients_(rows_ * stride_),
        factors_(x.d + 1, 2 * parts_),
        tables_(halves_[1].rows, 4 * parts_),
        joined_(rows_, parts_) {
    for (Index g = 0; g <= x.d; ++g) weigh(groups_[g]);
  }

  // `weights` needs room for a whole vector past the last point.
  void sum(const T* weights, PairTotals totals) const {
    sum_moments(weights ? weights + x_.own.first : nullptr);
    parallel_blocks(parts_, x_.own.count, kBlockNodes, [&](Index first, Index nodes, Index part) {
      const Block block = load_block(first, nodes, part);
      add_slopes<T>(p_, first, nodes, block.x, differentiate(block, nodes, part), totals);
    });
  }

 private:
  using V = Vec<T>;

  // The monomials of one middle factor: `rows` halves of its `side` by `cols` of the other, from
  // row `top` of the moments. The groups of a side follow each other as a staircase, each narrower
  // than the last: the columns from `step` on are in no later one.
  struct Group {
    Index middle, side, rows, cols, top, side_top, step;
  };

  struct Block {
    Tile<T> x, tables[2];
  };

  // Returns the rows of all groups.
  Index list_groups() const {
    const Index d = x_.d;
    Index top = 0, g = 0;
    for (int side = 0; side < 2; ++side) {
      for (Index at = 0, side_top = top; g <= d; ++at, ++g) {
        const Index rows = math::count_lists(at + 1, halves_[side].length);
        const Index cols = math::count_lists(d + 1 - at, halves_[1 - side].length);
        if (side == 0 && rows > cols) break;
        groups_[g] = {side ? d - at : at, side, rows, cols, top, side_top, 0};
        if (at > 0) groups_[g - 1].step = cols;
        top += rows;
      }
    }
    return top;
  }

  void weigh(const Group& group) const {
    Column factors[math::kMaxDegree];
    Column* const starts[] = {factors, factors + halves_[0].length + 1};
    factors[halves_[0].length] = group.middle;
    for (Index row = 0; row < group.rows; ++row) {
      halves_[group.side].list_factors(row, starts[group.side]);
      for (Index col = 0; col < group.cols; ++col) {
        halves_[1 - group.side].list_factors(col, starts[1 - group.side]);
        weights_[(group.top + row) * stride_ + col] = p_.weight(factors);
      }
    }
  }

  Tile<T> halves_in(const Tile<T>* tables, Index side) const {
    return tables[side].from(halves_[side].first, 0);
  }

  Block load_block(Index first, Index nodes, Index part) const {
    const Block block{factors_[2 * part], {tables_[4 * part], tables_[4 * part + 1]}};
    load_factors(x_, x_.own.first + first, nodes, block.x);
    for (int side = 0; side < 2; ++side)
      halves_[side].template fill<T>(nodes, block.x, block.tables[side]);
    return block;
  }

  // Leaves the weighted moments in `coefficients_`.
  void sum_moments(const T* weights) const {
    constexpr Index kRun = 8;  // blocks that are added up before their sum is widened
    const Index size = rows_ * stride_;
    const Buffer<T> turned_halves(kBlockNodes * stride_, parts_), runs(size, parts_);
    const Buffer<double> sums(size, parts_);
    const Index points = x_.own.count;
    parallel_blocks(parts_, points, kRun * kBlockNodes, [&](Index start, Index count, Index part) {
      const Tile<T> turned{turned_halves.part(part), stride_}, run{runs.part(part), stride_};
      const Tile<T> joined = joined_[part];
      for (Index first = start; first < start + count; first += kBlockNodes) {
        const Index nodes = min(kBlockNodes, start + count - first);
        const Block block = load_block(first, nodes, part);
        for (Index g = 0; g <= x_.d; ++g) {
          const Group group = groups_[g];
          const Tile<T> own = halves_in(block.tables, group.side);
          if (group.top == group.side_top)
            transpose<T>(group.cols, nodes, halves_in(block.tables, 1 - group.side), turned);
          for (Index i = 0; i < nodes; i += kLanes<T>) {
            V factor = load<V>(block.x[group.middle] + i);
            if (weights) factor *= load<V>(weights + first + i);
            for (Index row = 0; row < group.rows; ++row)
              store(joined[row] + i, factor * load<V>(own[row] + i));
          }
          multiply<T>(group.rows, group.cols, nodes, joined, turned, run.from(group.top, 0),
                      first == start ? Write::kAssign : Write::kAdd);
        }
      }
      add_widened(sums.part(part), run.data, size);
    });
    for (Index at = 0; at < size; ++at) sums[at] = sums.total(at);
    sum_over_ranks(x_.own, rows_, halves_[1].count, {sums.part(), stride_});
    for (Index at = 0; at < size; ++at) coefficients_[at] = weights_[at] * sums[at];
  }

  // Returns the slopes of the polynomial by each factor, the constant included.
  Tile<T> differentiate(const Block& block, Index nodes, Index part) const {
    const Tile<T> by_x = factors_[2 * part + 1];
    const Tile<T> by_tables[] = {tables_.zeroed(4 * part + 2), tables_.zeroed(4 * part + 3)};
    const Tile<const T> matrix{coefficients_.part(), stride_};
    for (Index g = 0; g <= x_.d; ++g) {
      const Group group = groups_[g];
      const Tile<T> own = halves_in(block.tables, group.side);
      const Tile<T> by_own = halves_in(by_tables, group.side);
      const Tile<T> joined = joined_[part].from(group.top - group.side_top, 0);
      multiply<T>(group.rows, nodes, group.cols, matrix.from(group.top, 0),
                  halves_in(block.tables, 1 - group.side), joined, Write::kAssign);
      for (Index i = 0; i < nodes; i += kLanes<T>) {
        const V middle = load<V>(block.x[group.middle] + i);
        V by_middle{};
        for (Index row = 0; row < group.rows; ++row) {
          const V by_joined = load<V>(joined[row] + i), half = load<V>(own[row] + i);
          by_middle += by_joined * half;
          add_to(by_own[row] + i, by_joined * middle);
          store(joined[row] + i, middle * half);
        }
        store(by_x[group.middle] + i, by_middle);
      }
      multiply<T, Left::kTransposed>(
          group.cols - group.step, nodes, group.top + group.rows - group.side_top,
          matrix.from(group.side_top, group.step), joined_[part],
          halves_in(by_tables, 1 - group.side).from(group.step, 0), Write::kAdd);
    }
    for (int side = 0; side < 2; ++side)
      halves_[side].template pass_back<T>(nodes, block.x, block.tables[side], by_tables[side],
                                          by_x);
    return by_x;
  }

  const Points<T>& x_;
  const math::Series<T> p_;
  const int parts_;
  const Halves halves_[2];  // left and right; the right ones are no fewer
  const Buffer<Group> groups_;
  const Index rows_, stride_;
  const Buffer<double> weights_;
  const Buffer<T> coefficients_;
  const Panels<T> factors_, tables_;  // for each part, values and then the slopes by them
  const Panels<T> joined_;            // halves times their middle factors
};

}  // namespace dcpfast::DCPFAST_ISA
