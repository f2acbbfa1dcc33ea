// What the Student's t, target and fused KL kernels do to one block of nodes.
//
// Panels have a row for each cluster, so sums over clusters are plain vector additions, and a small
// K wastes no lanes.
#pragma once

#include "cpu/lookahead.h"
#include "cpu/panels.h"
#include "cpu/parallel.h"
#include "math/kl.h"
#include "math/student_t.h"

namespace dcpfast::DCPFAST_ISA {

// The sum of term(k) over k < count, in runs so that a large K stays accurate.
template <class V, class Term>
DCPFAST_INLINE V sum_over(Index count, const Term& term) {
  V total{};
  for (Index k = 0; k < count;) {
    V run{};
    for (const Index end = min(k + 8, count); k < end; ++k) run += term(k);
    total += run;
  }
  return total;
}

// Fills a panel with the squared distances of `count` nodes from `first`. Meanwhile it fetches the
// next block of z, and this block's rows of `output`, which the caller is about to write.
template <class T>
void measure_block(In<T> z, Index first, Index count, In<T> centers, Out<T> output, Tile<T> z_panel,
                   Tile<T> distances) {
  const Index clusters = centers.rows, d = z.cols;
  transpose<T>(count, d, rows_from(z, first), z_panel);
  // We subtract before squaring: |z|^2 - 2 z.c + |c|^2 cancels when a node nears its center.
  // Runs of about sqrt(d) coordinates round least.
  Index run = 16;
  while (run * run < d) run *= 2;
  const Index steps = ceil_div(d, run) * ceil_div(clusters, kTileRows);
  Lookahead reads(z, first + count, count, steps), writes(output, first, count, steps);
  for (Index k = 0; k < clusters; k += kTileRows) {
    for (Index c = 0; c < d; c += run) {
      reads.step(), writes.step();
      multiply<T, Left::kAsIs, SquaredDifference>(
          min(kTileRows, clusters - k), count, min(run, d - c), rows_from(centers, k).from(0, c),
          z_panel.from(c, 0), distances.from(k, 0), c == 0 ? Write::kAssign : Write::kAdd);
    }
  }
}

// Turns the squared distances in the panel `closeness` into just that, and fills the panel q.
template <class T>
void assign_block(Index count, Index clusters, math::StudentT<T> kernel, Tile<T> closeness,
                  Tile<T> q) {
  using V = Vec<T>;
  for (Index i = 0; i < count; i += kLanes<T>) {
    V nearest{};
    for (Index k = 0; k < clusters; ++k) {
      const V t = kernel.closeness(load<V>(closeness[k] + i));
      store(closeness[k] + i, t);
      nearest = nearest > t ? nearest : t;
    }
    const V total = sum_over<V>(clusters, [&](Index k) {
      const V t = load<V>(closeness[k] + i);
      const V weight = kernel.is_cauchy() ? t : kernel.relative_weight(t, nearest);
      store(q[k] + i, weight);
      return weight;
    });
    const V share = 1 / total;
    for (Index k = 0; k < clusters; ++k) store(q[k] + i, load<V>(q[k] + i) * share);
  }
}

// Adds the column sums of a block of rows of q to `frequencies`.
template <class T>
void add_frequencies(In<T> q, Index first, Index count, double* frequencies) {
  for_each_vector<double>(0, q.cols, [&](auto sum, Index k) {
    for (Index i = first; i < first + count; ++i) sum += load_widened<decltype(sum)>(q[i] + k);
    add_to(frequencies + k, sum);
  });
}

// DEC's target distribution, for known column sums of Q.
template <class T>
class Target {
 public:
  using V = Vec<T>;

  Target(const T* frequencies, Index clusters) : clusters_(clusters), inverse_(clusters) {
    for (Index k = 0; k < clusters; ++k) inverse_[k] = math::inverse_frequency(frequencies[k]);
  }

  const T* inverse_frequencies() const { return inverse_.part(); }

  // Calls body(k, q_k, p_k / q_k) for the vector of nodes at column i of the panel q.
  template <class Body>
  DCPFAST_INLINE void for_each_ratio(Tile<const T> q, Index i, const Body& body) const {
    const auto q_at = [&](Index k) { return load<V>(q[k] + i); };
    const V share =
        1 / sum_over<V>(clusters_, [&](Index k) { return q_at(k) * (q_at(k) * inverse_[k]); });
    for (Index k = 0; k < clusters_; ++k) body(k, q_at(k), q_at(k) * inverse_[k] * share);
  }

 private:
  Index clusters_;
  Buffer<T> inverse_;
};

// Writes Q, and its column sums over all ranks unless `frequencies` is null.
template <class T>
void assign(Launch launch, RowRange own, In<T> z, In<T> centers, double dof, Out<T> q,
            T* frequencies);

}  // namespace dcpfast::DCPFAST_ISA
