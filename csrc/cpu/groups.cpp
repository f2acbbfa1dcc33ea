// The links between groups of nodes, the moves that raise their modularity, and their linkage.
#include "cpu/buffer.h"
#include "cpu/kernels.h"

namespace dcpfast::DCPFAST_ISA {
namespace {

// Each group knows its densest partner, so a merge rescans only the rows that lose theirs.
template <class T>
class Linkage {
 public:
  Linkage(Out<T> links, Out<T> sums, double power, double free_links)
      : n_(links.rows),
        links_(links),
        sums_(sums),
        power_(power),
        free_links_(free_links),
        volumes_(n_),
        scales_(n_),
        inverse_lengths_(n_),
        densities_(n_ * n_, 1, Start::kUnset),
        partners_(n_),
        is_gone_(n_) {
    for (Index g = 0; g < n_; ++g) volumes_[g] = sum_widened(links[g], n_) + 1e-9, measure(g);
    for (Index g = 0; g < n_; ++g) weigh(g, g);
    for (Index g = 0; g < n_; ++g) find_partner(g);
  }

  // Joins the densest pair, or the first such. The lower number stays.
  void merge(Column* pair) {
    Index best = -1;
    for (Index g = 0; g < n_; ++g)
      if (!is_gone_[g] && (best < 0 || densest(g) > densest(best))) best = g;
    const Index kept = pair[0] = min(best, partners_[best]);
    const Index gone = pair[1] = max(best, partners_[best]);
    is_gone_[gone] = true;
    volumes_[kept] += volumes_[gone];
    for (Index c = 0; c < sums_.cols; ++c) sums_[kept][c] += sums_[gone][c];
    for (Index g = 0; g < n_; ++g)
      if (!is_gone_[g]) links_[g][kept] = links_[kept][g] += links_[gone][g];
    measure(kept);
    weigh(kept, n_);
    for (Index g = 0; g < n_; ++g) {
      if (is_gone_[g]) continue;
      if (g == kept || partners_[g] == kept || partners_[g] == gone) find_partner(g);
      else if (density(kept, g) > densest(g)) partners_[g] = kept;
    }
  }

 private:
  double& density(Index g, Index other) const { return densities_[g * n_ + other]; }
  double densest(Index g) const { return density(g, partners_[g]); }

  void measure(Index g) {
    const double length = __builtin_sqrt(dot_widened(sums_[g], sums_[g], sums_.cols));
    inverse_lengths_[g] = length > 0 ? 1 / length : 0;
    scales_[g] = __builtin_pow(volumes_[g], -power_);
  }

  // The densities between g and the groups before `end`.
  void weigh(Index g, Index end) {
    for (Index other = 0; other < end; ++other) {
      if (is_gone_[other]) continue;
      const double product = dot_widened(sums_[g], sums_[other], sums_.cols);
      const double likeness = (1 + product * inverse_lengths_[g] * inverse_lengths_[other]) / 2;
      density(g, other) = density(other, g) =
          (links_[g][other] + free_links_ * likeness * likeness) * scales_[g] * scales_[other];
    }
  }

  void find_partner(Index g) {
    Index best = g;
    for (Index other = 0; other < n_; ++other) {
      if (other == g || is_gone_[other]) continue;
      if (best == g || density(g, other) > density(g, best)) best = other;
    }
    partners_[g] = best;
  }

  const Index n_;
  const Out<T> links_, sums_;
  const double power_, free_links_;
  const Buffer<double> volumes_, scales_, inverse_lengths_, densities_;
  const Buffer<Index> partners_;
  const Buffer<bool> is_gone_;
};

}  // namespace

// A task owns a run of the rows, and a table of its own. The runs do not depend on the threads.
template <class T>
void group_weights(Launch launch, Csr<T> a, In<Column> row_groups, In<Column> column_groups,
                   Out<T> table) {
  const Index size = table.rows * table.cols;
  const Index runs = min(1 + a.entries / (16 * size + (1 << 14)), 16);
  const Buffer<double> partial(size, runs);
  parallel_for(threads_for(launch, a.entries), runs, [&](Index run, int) {
    for (Index i = first_row(a, run, runs), end = first_row(a, run + 1, runs); i < end; ++i) {
      double* const sums = partial.part(run) + row_groups.data[i] * table.cols;
      for (Index e = a.offsets[i]; e < a.offsets[i + 1]; ++e)
        sums[column_groups.data[a.columns[e]]] += a.values[e];
    }
  });
  for (Index at = 0; at < size; ++at) table.data[at] = partial.total(at);
}

template <class T>
void best_groups(Launch, Csr<T> a, In<Column> groups, In<T> volumes, double resolution,
                 Out<Column> best) {
  const Buffer<double> totals(a.rows), weights(a.rows);
  for (Index i = 0; i < a.rows; ++i) totals[groups.data[i]] += volumes.data[i];
  for (Index i = 0; i < a.rows; ++i) {
    const Index begin = a.offsets[i], end = a.offsets[i + 1], own = groups.data[i];
    for (Index e = begin; e < end; ++e)
      if (a.columns[e] != i) weights[groups.data[a.columns[e]]] += a.values[e];
    const double chance = resolution * volumes.data[i];
    double most = weights[own] - chance * (totals[own] - volumes.data[i]);
    weights[best.data[i] = own] = 0;
    for (Index e = begin; e < end; ++e) {
      const Column group = groups.data[a.columns[e]];
      const double gain = weights[group] - chance * totals[group];
      if (weights[group] > 0 && gain > most) most = gain, best.data[i] = group;
      weights[group] = 0;
    }
  }
}

template <class T>
void linkage(Launch, Out<T> links, Out<T> sums, double power, double free_links,
             Out<Column> merges) {
  Linkage<T> groups(links, sums, power, free_links);
  for (Index step = 0; step < merges.rows; ++step) groups.merge(merges[step]);
}

DCPFAST_INSTANTIATE(group_weights);
DCPFAST_INSTANTIATE(best_groups);
DCPFAST_INSTANTIATE(linkage);

}  // namespace dcpfast::DCPFAST_ISA
