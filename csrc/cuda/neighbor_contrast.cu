// SCGC's contrastive loss and its gradient, in the steps that cpu/neighbor_contrast.cpp derives:
// links and pairs are swept once for each node's two sums, and again for the gradient.
#include "cuda/all_pairs.cuh"
#include "cuda/kernels.h"
#include "cuda/linked_pairs.cuh"
#include "cuda/pair_moments.cuh"
#include "cuda/walked_moments.cuh"
#include "cuda/walked_pairs.cuh"

namespace dcpfast::cuda {

template <class T>
void neighbor_contrast(const Stream& stream, RowRange own, In<T> z, Csr<T> a, Csr<T> a_t,
                       double tau, Index hops, bool cumulative, In<T> pair_series,
                       In<T> link_series, In<T> g_diagonal, In<T> tau_series, In<T> weights,
                       Out<T> losses, Out<T> loss, Out<T> grad, Out<T> grad_tau) {
  const Index n = z.rows, d = z.cols;
  const int shift = team_shift_for(d);
  const Scratch<double> length_scratch(stream, n);
  double* const lengths = length_scratch.data();
  for_each_team(stream, n, shift, [=] __device__(Team team, Index i) {
    const double squared = team.sum_over(d, [&](Index c) { return double(z[i][c]) * z[i][c]; });
    // A zero row has no cosine and no gradient, as dividing by infinity gives.
    if (team.lane == 0)
      lengths[i] = squared == 0 ? math::Format<double>::kInfinity : ::sqrt(squared);
  });
  const PairMemory<T> memory(stream, own, d, bool(grad));
  memory.start(stream, [=] __device__(Index i, Index c) { return z[i][c] / lengths[i]; });
  const Points<T> x = memory.points();
  const In<T> u = x.own_points();
  double *const numerators = memory.link_values(), *const denominators = memory.pair_values();
  const Out<double> pulls = memory.pulls();

  const math::Similarity<T> similarity{T(tau * math::kLog2E)};
  const math::Series<T> pair_p{pair_series, d, tau}, link_p{link_series, d, tau};
  const auto sum_neighbors = [&](Csr<T> links, Csr<T> reversed, const T* rates, PairTotals totals) {
    if (link_p) sum_walked_moments(stream, x, links, hops, cumulative, link_p, rates, totals);
    else if (hops == 1) sum_linked_pairs(stream, x, links, similarity, rates, totals);
    else sum_walked_pairs(stream, x, reversed, hops, cumulative, similarity, rates, totals);
  };
  sum_neighbors(a, a_t, nullptr, {numerators, pulls});
  const Scratch<double> pair_scratch(stream, pair_p ? pulls.rows : 0, pulls.cols);
  const Out<double> pair_pulls = pair_scratch.view();  // the term in b_i, less b_i
  for_each(stream, pair_pulls.rows * pair_pulls.cols,
           [=] __device__(Index at) { pair_pulls.data[at] = 0; });
  if (pair_p) sum_pair_moments<T>(stream, x, pair_p, nullptr, {denominators, pair_pulls});
  else sum_all_pairs<true, false, T>(stream, x, similarity, nullptr, {denominators, {}});
  const math::Series<T> tau_p{tau_series, d, tau};
  const Scratch<double> tau_scratch(stream, tau_p ? n : 0);
  double* const tau_sums = tau_scratch.data();
  for_each(stream, tau_p ? n : 0, [=] __device__(Index i) { tau_sums[i] = 0; });
  if (tau_p) sum_pair_moments<T>(stream, x, tau_p, nullptr, {tau_sums, {}});

  const Scratch<T> rates(stream, 2, own.nodes);
  T *const by_numerator = rates.view()[0], *const by_denominator = rates.view()[1];
  const auto node_loss = [=] __device__(Team team, Index i) {
    const double own_cosine = team.sum_over(d, [&](Index c) { return double(u[i][c]) * u[i][c]; });
    const math::ContrastRow row = math::contrast_row(
        numerators[i] + (link_p ? g_diagonal.data[i] * link_p.diagonal_gap(own_cosine) : 0),
        denominators[i] + (pair_p ? pair_p.diagonal_gap(own_cosine) : 0),
        weights ? weights.data[i] : 1);
    if (team.lane == 0) {
      if (losses) losses.data[i] = row.loss;
      by_numerator[own.first + i] = row.by_numerator;
      by_denominator[own.first + i] = row.by_denominator;
    }
    if (pulls) team.for_each(d, [&](Index c) { pulls[i][c] *= row.by_numerator; });
    if (pair_pulls)
      team.for_each(d, [&](Index c) { pulls[i][c] += row.by_denominator * pair_pulls[i][c]; });
    return row.loss;
  };
  mean_over_teams(stream, n, shift, node_loss, loss.data);
  if (!grad) return;

  if (own.ranks) own.ranks->gather(by_numerator, sizeof(T));
  if (own.ranks && !pair_p) own.ranks->gather(by_denominator, sizeof(T));
  sum_neighbors(a_t, a, by_numerator, {nullptr, pulls});
  if (pair_p) sum_pair_moments<T>(stream, x, pair_p, by_denominator, {nullptr, pulls});
  else sum_all_pairs<false, true, T>(stream, x, similarity, by_denominator, {nullptr, pulls});
  for_each_team(stream, n, shift, [=] __device__(Team team, Index i) {
    // Scaling a row changes no cosine, so only the part of the pull across u_i reaches z_i.
    const double along = team.sum_over(d, [&](Index c) { return pulls[i][c] * u[i][c]; });
    const double scale = tau / n / lengths[i];
    team.for_each(d, [&](Index c) { grad[i][c] = scale * (pulls[i][c] - along * u[i][c]); });
  });
  if (!grad_tau) return;

  const auto by_tau = [=] __device__(Team team, Index i) {
    const double own_cosine = team.sum_over(d, [&](Index c) { return double(u[i][c]) * u[i][c]; });
    const double a_i = by_numerator[own.first + i], b_i = by_denominator[own.first + i];
    double sum = team.sum_over(d, [&](Index c) { return pulls[i][c] * u[i][c]; }) / 2;
    if (link_p) sum -= a_i * g_diagonal.data[i] * link_p.pull_along(own_cosine);
    if (pair_p) sum -= b_i * pair_p.pull_along(own_cosine);
    if (tau_p) sum += b_i * (tau_sums[i] - tau_p.at(own_cosine));
    return sum;
  };
  mean_over_teams(stream, n, shift, by_tau, grad_tau.data);
}

DCPFAST_INSTANTIATE(neighbor_contrast);

}  // namespace dcpfast::cuda
