// SCGC's contrastive loss and its gradient.
//
// With unit rows u and e_ij = exp(tau u_i . u_j), node i has a numerator sum_j G_ij e_ij and a
// denominator sum_j e_ij. If the loss changes with them at rates a_i and b_i, its gradient by u_i
// is
//
//   tau sum_j (a_i G_ij + a_j G_ji + b_i + b_j) e_ij u_j.
//
// The rates need the finished sums, so links and pairs are each swept twice. Where a polynomial is
// given for e, a sweep goes by moments instead, and the pairs (i, i) are put right afterwards.
//
// A node's weight scales its two rates. The loss depends on tau only through tau u_i . u_j, so its
// gradient by tau is half the sum of the pulls along the u_i, less the pairs (i, i) among them.
//
// Ranks gather the points and the rates. Each returns the mean loss of its own nodes.
#include <optional>

#include "cpu/all_pairs.h"
#include "cpu/kernels.h"
#include "cpu/linked_pairs.h"
#include "cpu/pair_moments.h"
#include "cpu/walked_moments.h"
#include "cpu/walked_pairs.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
void neighbor_contrast(Launch launch, RowRange own, In<T> z, Csr<T> a, Csr<T> a_t, double tau,
                       Index hops, bool cumulative, In<T> pair_series, In<T> link_series,
                       In<T> g_diagonal, In<T> tau_series, In<T> weights, Out<T> losses,
                       Out<T> loss, Out<T> grad, Out<T> grad_tau) {
  const Index n = z.rows, d = z.cols;
  const int parts = threads_for(launch, 4.0 * n * (d + 8));
  const auto for_each_node = [&](const auto& body) {
    parallel_blocks(parts, n, 64, [&](Index first, Index count, Index part) {
      for (Index i = first; i < first + count; ++i) body(i, part);
    });
  };

  const Points<T> x(own, d);
  const Tile<T> u{x[own.first], x.padded_d};
  const Buffer<double> inverse_lengths(n);  // 0 for a zero row: no cosine, and no gradient
  for_each_node([&](Index i, Index) {
    const double length = __builtin_sqrt(dot_widened(z[i], z[i], d));
    if (length == 0) return;
    inverse_lengths[i] = 1 / length;
    for (Index c = 0; c < d; ++c) u[i][c] = z[i][c] * inverse_lengths[i];
  });
  x.gather();

  const math::Similarity<T> similarity{T(tau * math::kLog2E)};
  const math::Series<T> pair_p{pair_series, d, tau}, link_p{link_series, d, tau};
  const auto sum_neighbors = [&](Csr<T> links, const T* rates, PairTotals totals) {
    if (link_p) WalkedMoments<T>(launch, x, link_p).sum(links, hops, cumulative, rates, totals);
    else if (hops == 1) sum_linked_pairs(launch, x, links, similarity, rates, totals);
    else sum_walked_pairs(launch, x, links, hops, cumulative, similarity, rates, totals);
  };
  const Buffer<double> numerators(n), denominators(n), pull_buffer(grad ? n * d : 0);
  double* pulls = grad ? pull_buffer.part() : nullptr;
  sum_neighbors(a, nullptr, {numerators.part(), pulls});
  const Buffer<double> pair_pull_buffer(grad && pair_p ? n * d : 0);  // the term in b_i, less b_i
  double* pair_pulls = grad && pair_p ? pair_pull_buffer.part() : nullptr;
  const PairTotals pair_totals{denominators.part(), pair_pulls};
  std::optional<PairMoments<T>> moments;
  if (pair_p) moments.emplace(launch, x, pair_p).sum(nullptr, pair_totals);
  else sum_all_pairs<true, false, T>(launch, x, similarity, nullptr, pair_totals);
  const math::Series<T> tau_p{tau_series, d, tau};
  const Buffer<double> tau_sums(tau_p ? n : 0);
  if (tau_p) PairMoments<T>(launch, x, tau_p).sum(nullptr, {tau_sums.part(), nullptr});

  const Buffer<T> by_numerator(x.n, own.ranks), by_denominator(x.n + kLanes<T>, own.ranks);
  const Buffer<double> loss_sum(1, parts), by_tau(1, parts);
  for_each_node([&](Index i, Index part) {
    const double own_cosine = pair_p || link_p ? dot_widened(u[i], u[i], d) : 0;
    if (link_p) numerators[i] += g_diagonal.data[i] * link_p.diagonal_gap(own_cosine);
    if (pair_p) denominators[i] += pair_p.diagonal_gap(own_cosine);
    const math::ContrastRow row =
        math::contrast_row(numerators[i], denominators[i], weights ? weights.data[i] : 1);
    *loss_sum.part(part) += row.loss;
    if (losses) losses.data[i] = row.loss;
    if (grad_tau) {
      double& sum = *by_tau.part(part);
      if (link_p) sum -= row.by_numerator * g_diagonal.data[i] * link_p.pull_along(own_cosine);
      if (pair_p) sum -= row.by_denominator * pair_p.pull_along(own_cosine);
      if (tau_p) sum += row.by_denominator * (tau_sums[i] - tau_p.at(own_cosine));
    }
    by_numerator[own.first + i] = row.by_numerator;
    by_denominator[own.first + i] = row.by_denominator;
    for (Index c = 0; pulls && c < d; ++c) pulls[i * d + c] *= row.by_numerator;
    for (Index c = 0; pair_pulls && c < d; ++c)
      pulls[i * d + c] += row.by_denominator * pair_pulls[i * d + c];
  });
  *loss.data = loss_sum.total() / n;
  if (!grad) return;

  if (own.ranks) own.ranks->gather(by_numerator.part(), sizeof(T));
  if (own.ranks && !pair_p) own.ranks->gather(by_denominator.part(), sizeof(T));
  sum_neighbors(a_t, by_numerator.part(), {nullptr, pulls});
  if (pair_p) moments->sum(by_denominator.part(), {nullptr, pulls});
  else
    sum_all_pairs<false, true, T>(launch, x, similarity, by_denominator.part(), {nullptr, pulls});
  for_each_node([&](Index i, Index part) {
    // Scaling a row changes no cosine, so only the part of the pull across u_i reaches z_i.
    const double* pull = pulls + i * d;
    const double along = dot_widened(pull, u[i], d), scale = tau / n * inverse_lengths[i];
    for (Index c = 0; c < d; ++c) grad[i][c] = scale * (pull[c] - along * u[i][c]);
    if (grad_tau) *by_tau.part(part) += along / 2;
  });
  if (grad_tau) *grad_tau.data = by_tau.total() / n;
}

DCPFAST_INSTANTIATE(neighbor_contrast);

}  // namespace dcpfast::DCPFAST_ISA
