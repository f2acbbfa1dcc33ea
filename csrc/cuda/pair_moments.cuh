// The sums over all pairs for a polynomial p of math/monomials.h, as matrix products:
//
//   values[i] += sum_j p(x_i . x_j)
//   pulls[i]  += sum_j w_j p'(x_i . x_j) x_j    (w = 1 without `weights`; only then are there
//   values)
//
// Write p(s) = p(0) + s q(s), and let Phi hold the monomials of q, whose degree p' has too. Then
// both sums follow from Phi (c Phi' W X), with a coefficient c for each monomial. At degree 2, Phi
// is X beside a column of ones. Phi is never stored: a block computes each tile as it stages it.
#pragma once

#include "cuda/band.cuh"
#include "cuda/tile.cuh"

namespace dcpfast::cuda {

// W Phi, for one band.
template <class T>
struct Monomials {
  Index rows, cols;
  Band<T> band;
  const T* weights;

  __device__ T operator()(Index i, Index m) const { return band.at(i, m, weights); }
};

// A block owns a tile of Phi times the scaled moments: first those for p', then those for q.
template <class T>
struct ApplyMoments : Tiled<T> {
  Monomials<T> phi;
  In<T> moments;
  Out<double> pulls;
  Out<T> by_q;

  __device__ void operator()(typename Tiled<T>::Shared& shared) const {
    const unsigned column_tiles = ceil_div(moments.cols, kTile);
    Tiled<T>::sum_tile(shared,
                       Lines<Monomials<T>, false>{phi, blockIdx.x / column_tiles * Index{kTile}},
                       ColumnsOf<T>{{moments}, blockIdx.x % column_tiles * Index{kTile}},
                       Product<T>{}, [&](Index i, Index c, T sum) {
                         if (c < pulls.cols) pulls[i][c] += sum;
                         else by_q[i][c - pulls.cols] = sum;
                       });
  }
};

// Only the moments pass between ranks.
template <class T>
void add_band_of_pairs(const Stream& stream, RowRange own, Band<T> band, double to_pull,
                       const T* weights, PairTotals totals) {
  const Points<T> x = band.x;
  const Index count = band.factors.rows;
  const Scratch<double> sum_scratch(stream, count, x.cols);
  const Out<double> sums = sum_scratch.view();
  sum_over_nodes<T>(stream, Monomials<T>{x.rows, count, band, weights}, In<T>(x), Product<T>{},
                    sums);
  if (own.ranks) own.ranks->sum(sums.data, count * x.cols);

  const Out<double> pulls = totals.pulls ? totals.pulls : Out<double>{};
  const Scratch<T> q_scratch(stream, x.rows, totals.values ? x.cols : 0);
  const Out<T> by_q = q_scratch.view();
  const Scratch<T> moment_scratch(stream, count, pulls.cols + by_q.cols);
  const Out<T> moments = moment_scratch.view();
  for_each(stream, count * moments.cols, [=] __device__(Index at) {
    const Index m = at / moments.cols, c = at % moments.cols;
    int power = 1;  // of s in the term of p that this monomial comes from
    for (int k = 0; k < band.factors.cols; ++k) power += band.factors[m][k] < x.d;
    moments[m][c] = (c < pulls.cols ? power * to_pull : 1) * band.weights[m] * sums[m][c % x.cols];
  });
  launch(stream, ceil_div(x.rows, kTile) * ceil_div(moments.cols, kTile),
         ApplyMoments<T>{{}, {x.rows, count, band, nullptr}, moments, pulls, by_q});
  for_each_team(stream, by_q ? x.rows : 0, team_shift_for(x.d), [=] __device__(Team team, Index i) {
    const double sum = team.sum_over(x.d, [&](Index c) { return double(x[i][c]) * by_q[i][c]; });
    if (team.lane == 0) totals.values[i] += sum;
  });
}

template <class T>
void sum_pair_moments(const Stream& stream, Points<T> x, math::Series<T> p, const T* weights,
                      PairTotals totals) {
  const math::Series<T> q{{p.coefficients.data + 1, 1, p.degree()}, p.d, p.tau};
  const T* const own_weights = weights ? weights + x.own.first : nullptr;
  for_each(stream, totals.values ? x.own.count : 0, [=] __device__(Index i) {
    totals.values[i] += double(p.coefficients.data[0]) * x.own.nodes;
  });
  const Index monomials = q.monomials();
  for_each_band(stream, x.own_points(), q, 0, monomials, least(4096, monomials), [&](Band<T> band) {
    add_band_of_pairs(stream, x.own, band, p.to_pull(), own_weights, totals);
  });
}

}  // namespace dcpfast::cuda
