// The sums of pair_moments.h with each pair weighted by G = a^hops, or a + ... + a^hops:
//
//   values[i] += sum_j G_ij w_j p(x_i . x_j)
//   pulls[i]  += sum_j G_ij w_j p'(x_i . x_j) x_j
//
// Node i has moments of its own, row i of G times the monomials of all points. That takes one
// sparse product for each hop and no power of a. A band of a few monomials is held at a time.
//
// Ranks share out the monomials, and each takes its own through all nodes. They then exchange the
// totals once, where a split by nodes would exchange every band at every hop.
#pragma once

#include "cpu/factors.h"
#include "cpu/parallel.h"
#include "cpu/sparse_row.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
class WalkedMoments {
 public:
  WalkedMoments(Launch launch, const Points<T>& x, math::Series<T> p)
      : x_(x),
        p_(p),
        first_monomial_(x.own.first_of(p.monomials())),
        monomials_(x.own.end_of(p.monomials()) - first_monomial_),
        blocks_(ceil_div(x.n, kBlockNodes)),
        threads_(threads_for(launch, double(x.n) * monomials_)),
        teams_(count_teams()),
        team_size_(threads_ / teams_),
        factors_(x.d + 1, blocks_),
        slopes_(x.d + 1, blocks_ * teams_),
        band_panels_(kBand, threads_),
        slope_panels_(x.d + 1, threads_),
        bands_(x.n * kBand, 3 * teams_),
        lists_(kBand * p.degree(), teams_) {}

  void sum(Csr<T> a, Index hops, bool cumulative, const T* weights, PairTotals totals) const {
    const RowRange own = x_.own;
    if (!own.ranks) return sum_own_monomials(a, hops, cumulative, weights, totals);
    const Index d = x_.d, size = x_.n * (1 + (totals.pulls ? d : 0));
    const Buffer<double> sums(size, own.ranks);
    const PairTotals all{sums.part(), totals.pulls ? sums.part() + x_.n : nullptr};
    sum_own_monomials(a, hops, cumulative, weights, all);
    own.ranks->sum(sums.part(), size);
    if (totals.values) add_widened(totals.values, all.values + own.first, own.count);
    if (totals.pulls) add_widened(totals.pulls, all.pulls + own.first * d, own.count * d);
  }

 private:
  using V = Vec<T>;
  static constexpr Index kBand = 2 * kCacheLine / sizeof(T);

  // These totals are for all nodes.
  void sum_own_monomials(Csr<T> a, Index hops, bool cumulative, const T* weights,
                         PairTotals totals) const {
    for_each_block(threads_, [&](Index block, Index first, Index nodes, Index) {
      load_factors(x_, first, nodes, factors_[block]);
    });
    parallel_blocks(teams_, monomials_, kBand, [&](Index start, Index width, Index team) {
      fill(team, first_monomial_ + start, width, weights);
      Out<T> from = band(team, 0);
      for (Index done = 0; done < hops; ++done) {
        const Out<T> to = band(team, 1 + done % 2);
        hop(team, a, from, to, cumulative && done + 1 < hops);
        from = to;
      }
      differentiate(team, width, from);
    });
    for_each_block(threads_, [&](Index block, Index first, Index nodes, Index) {
      for (Index team = 0; team < teams_; ++team)
        add_slopes<T>(p_, first, nodes, factors_[block], slopes(team, block), totals);
    });
  }

  // A thread that has bands of its own never waits, and reads no row from another core's cache.
  // Where those would crowd each other out of the last cache, all threads share each band.
  int count_teams() const {
    constexpr Index kMostBytes = 48 << 20;
    const bool fits = threads_ * 3 * x_.n * kBand * Index(sizeof(T)) <= kMostBytes;
    return fits && monomials_ >= threads_ * kBand ? threads_ : 1;
  }

  Out<T> band(Index team, Index which) const {
    return {bands_.part(3 * team + which), x_.n, kBand};
  }
  Column* list(Index team, Index m) const { return lists_.part(team) + m * p_.degree(); }
  Tile<T> slopes(Index team, Index block) const { return slopes_[team * blocks_ + block]; }

  template <class Body>
  void for_each_block(int threads, const Body& body) const {
    parallel_blocks(threads, x_.n, kBlockNodes, [&](Index first, Index nodes, Index part) {
      body(first / kBlockNodes, first, nodes, part);
    });
  }

  // Writes the weighted monomials of every point to band 0.
  void fill(Index team, Index start, Index width, const T* weights) const {
    T monomial_weights[kBand];
    for (Index m = 0; m < width; ++m) {
      p_.list_factors(start + m, list(team, m));
      monomial_weights[m] = p_.weight(list(team, m));
    }
    for_each_block(team_size_, [&](Index block, Index first, Index nodes, Index part) {
      const Tile<T> x = factors_[block], panel = band_panels_[team + part];
      const int degree = p_.degree();
      for (Index m = 0; m < width; ++m) {
        const Column* factors = list(team, m);
        for (Index i = 0; i < nodes; i += kLanes<T>) {
          V product = splat<V>(monomial_weights[m]);
          if (weights) product *= load<V>(weights + first + i);
          for (int k = 0; k < degree; ++k) product *= load<V>(x[factors[k]] + i);
          store(panel[m] + i, product);
        }
      }
      transpose<T>(width, nodes, panel, rows_from(band(team, 0), first));
    });
  }

  // Starting anew before every hop is Horner's rule for the sum of powers.
  void hop(Index team, Csr<T> a, In<T> from, Out<T> to, bool restart) const {
    const In<T> start = band(team, 0);
    parallel_rows(team_size_, a, [&](Index first, Index end, int) {
      multiply_rows(a, first, end, from, rows_from(to, first), [&](auto sum, Index i, Index c) {
        return restart ? sum + load<decltype(sum)>(start[i] + c) : sum;
      });
    });
  }

  // Adds the slopes of sum_m moments[i][m] m(x_i) by the factors of x_i.
  void differentiate(Index team, Index width, In<T> moments) const {
    for_each_block(team_size_, [&](Index block, Index first, Index nodes, Index part) {
      const Tile<T> x = factors_[block], panel = band_panels_[team + part];
      const Tile<T> sums =
          slope_panels_.zeroed(team + part);  // a band is one run, which rounds less
      const int degree = p_.degree();
      transpose<T>(nodes, width, rows_from(moments, first), panel);
      for (Index m = 0; m < width; ++m) {
        const Column* factors = list(team, m);
        for (Index i = 0; i < nodes; i += kLanes<T>) {
          V before[math::kMaxDegree], product = load<V>(panel[m] + i), after = splat<V>(1);
          for (int k = 0; k < degree; ++k)
            before[k] = product, product *= load<V>(x[factors[k]] + i);
          for (int k = degree - 1; k >= 0; --k) {
            add_to(sums[factors[k]] + i, before[k] * after);
            after *= load<V>(x[factors[k]] + i);
          }
        }
      }
      for (Index c = 0; c <= x_.d; ++c)
        for (Index i = 0; i < nodes; i += kLanes<T>)
          add_to(slopes(team, block)[c] + i, load<V>(sums[c] + i));
    });
  }

  const Points<T>& x_;
  const math::Series<T> p_;
  const Index first_monomial_, monomials_, blocks_;
  const int threads_, teams_, team_size_;
  const Panels<T> factors_, slopes_, band_panels_, slope_panels_;
  const Buffer<T> bands_;
  const Buffer<Column> lists_;
};

}  // namespace dcpfast::DCPFAST_ISA
