// Assignment, target and KL in one op. P is never stored: both passes rebuild a block of it from
// Q's column sums. The backward pass also rebuilds Q, so it reads nothing of size N x K that the
// caller did not supply.
//
// A task owns a run of nodes: their rows of grad_z, and a partial sum of grad_centers.
#include "cpu/assignment.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"

namespace dcpfast::DCPFAST_ISA {
namespace {

// With c = the panel `pull`: grad_z[i] = sum_k c[k][i] (z[i] - centers[k]), and the same terms
// are added to by_center[k]. Differences are formed first, so a far origin costs no digits.
template <int rows, class T>
DCPFAST_INLINE void spread_rows(Tile<const T> z, In<T> centers, Tile<const T> pull, Tile<T> grad_z,
                                Tile<T> by_center) {
  constexpr Index kRun = 16;  // summing many clusters in runs keeps the rounding error small
  for_each_vector<T>(0, centers.cols, [&](auto v, Index c) {
    using V = decltype(v);
    V z_i[rows], total_i[rows];
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) z_i[i] = load<V>(z[i] + c), total_i[i] = V{};
    for (Index k = 0; k < centers.rows;) {
      V run_i[rows] = {};
      for (const Index end = min(k + kRun, centers.rows); k < end; ++k) {
        const V center = load<V>(centers[k] + c);
        V sum_k = load<V>(by_center[k] + c);
#pragma GCC unroll 8
        for (int i = 0; i < rows; ++i) {
          const V difference = z_i[i] - center;
          run_i[i] += pull[k][i] * difference;
          sum_k += pull[k][i] * difference;
        }
        store(by_center[k] + c, sum_k);
      }
#pragma GCC unroll 8
      for (int i = 0; i < rows; ++i) total_i[i] += run_i[i];
    }
#pragma GCC unroll 8
    for (int i = 0; i < rows; ++i) store(grad_z[i] + c, total_i[i]);
  });
}

template <class T>
void spread(Index count, Tile<const T> z, In<T> centers, Tile<const T> pull, Tile<T> grad_z,
            Tile<T> by_center) {
  constexpr int kRows = kVectorBytes == 64 ? 8 : 4;
  for (Index i = 0; i < count; i += kRows) {
    with_constant<kRows>(count - i, [&](auto rows) {
      spread_rows<rows.value>(z.from(i, 0), centers, pull.from(0, i), grad_z.from(i, 0), by_center);
    });
  }
}

// Q is a softmax of log w. These three add to the panel `grad`, the gradient by log w, what comes
// through q itself, through KL to a given target, and through KL to Q's own target.
template <class T>
void add_grad_through_q(Index count, Index clusters, Tile<const T> q, Tile<const T> grad_q,
                        Tile<T> grad) {
  using V = Vec<T>;
  for (Index i = 0; i < count; i += kLanes<T>) {
    const V mean =
        sum_over<V>(clusters, [&](Index k) { return load<V>(q[k] + i) * load<V>(grad_q[k] + i); });
    for (Index k = 0; k < clusters; ++k)
      add_to(grad[k] + i, load<V>(q[k] + i) * (load<V>(grad_q[k] + i) - mean));
  }
}

template <class T>
void add_grad_to_given_target(Index count, Index clusters, Tile<const T> q, Tile<const T> p,
                              T scale, Tile<T> grad) {
  using V = Vec<T>;
  for (Index i = 0; i < count; i += kLanes<T>) {
    const V mass = sum_over<V>(clusters, [&](Index k) { return load<V>(p[k] + i); });
    for (Index k = 0; k < clusters; ++k)
      add_to(grad[k] + i, scale * (load<V>(q[k] + i) * mass - load<V>(p[k] + i)));
  }
}

template <class T>
void add_grad_to_own_target(Index count, Tile<const T> q, const Target<T>& target, T scale,
                            Tile<T> grad) {
  for (Index i = 0; i < count; i += kLanes<T>) {
    target.for_each_ratio(
        q, i, [&](Index k, auto q_k, auto r_k) { add_to(grad[k] + i, scale * q_k * (1 - r_k)); });
  }
}

}  // namespace

template <class T>
void cluster_kl(Launch launch, RowRange own, In<T> z, In<T> centers, In<T> given_target, double dof,
                Out<T> loss, Out<T> q, Out<T> frequencies) {
  assign(launch, own, z, centers, dof, q, frequencies.data);
  if (given_target) return kl_divergence<T>(launch, given_target, q, loss);

  const int parts = threads_for(launch, 8.0 * q.rows * q.cols);
  const Target<T> target(frequencies.data, q.cols);
  const Panels<T> panels(q.cols, parts);
  const Buffer<double> sums(1, parts);
  parallel_blocks(parts, q.rows, kBlockNodes, [&](Index first, Index count, Index part) {
    const Tile<T> panel = panels.load(part, q, first, count);
    Lookahead reads(q, first + count, count, q.cols * ceil_div(count, kLanes<T>));
    T node_losses[kBlockNodes];
    for (Index i = 0; i < count; i += kLanes<T>) {
      Vec<T> sum{};
      target.for_each_ratio(panel, i, [&](Index, auto q_k, auto r_k) {
        reads.step();
        sum += math::balanced_kl_term(q_k, r_k);
      });
      store(node_losses + i, sum);
    }
    *sums.part(part) += sum_widened(node_losses, count);
  });
  *loss.data = sums.total() / q.rows;
}

template <class T>
void cluster_kl_backward(Launch launch, In<T> z, In<T> centers, In<T> given_target,
                         In<T> frequencies, In<T> grad_loss, In<T> grad_q, double dof,
                         Out<T> grad_z, Out<T> grad_centers) {
  using V = Vec<T>;
  const Index clusters = centers.rows, d = z.cols;
  const int parts = threads_for(launch, 2.0 * z.rows * clusters * (d + 8));
  const math::StudentT<T> kernel{T(dof)};
  const T scale = grad_loss ? *grad_loss.data / double(z.rows) : 0;
  const Target<T> target(frequencies.data, frequencies.cols);
  const Panels<T> z_panels(d, parts), closeness(clusters, parts), q(clusters, parts);
  const Panels<T> incoming(clusters, parts), grads(clusters, parts);
  const Buffer<T> block_sums(clusters * d, parts);
  const Buffer<double> sums(clusters * d, parts);

  prefer_huge_pages(grad_z.data, z.rows * d);
  parallel_blocks(parts, z.rows, kBlockNodes, [&](Index first, Index count, Index part) {
    measure_block(z, first, count, centers, grad_z, z_panels[part], closeness[part]);
    assign_block<T>(count, clusters, kernel, closeness[part], q[part]);
    const Tile<T> grad = grads.zeroed(part);
    if (grad_q) {
      add_grad_through_q<T>(count, clusters, q[part], incoming.load(part, grad_q, first, count),
                            grad);
    }
    if (grad_loss && given_target) {
      add_grad_to_given_target<T>(count, clusters, q[part],
                                  incoming.load(part, given_target, first, count), scale, grad);
    } else if (grad_loss) {
      add_grad_to_own_target<T>(count, q[part], target, scale, grad);
    }
    for (Index i = 0; i < count; i += kLanes<T>) {
      // A node's gradient by log w sums to zero. What is left is the rounding of Q's normalizer,
      // which has one sign for all clusters, and so would add up in grad_z.
      const V excess = sum_over<V>(clusters, [&](Index k) { return load<V>(grad[k] + i); });
      for (Index k = 0; k < clusters; ++k) {
        const V balanced = load<V>(grad[k] + i) - excess * load<V>(q[part][k] + i);
        store(grad[k] + i, balanced * kernel.log_slope(load<V>(closeness[part][k] + i)));
      }
    }
    T* block_sum = block_sums.part(part);
    memset(block_sum, 0, clusters * d * sizeof(T));
    spread<T>(count, rows_from(z, first), centers, grad, rows_from(grad_z, first), {block_sum, d});
    add_widened(sums.part(part), block_sum, clusters * d);
  });
  for (Index at = 0; at < clusters * d; ++at) grad_centers.data[at] = -sums.total(at);
}

DCPFAST_INSTANTIATE(cluster_kl);
DCPFAST_INSTANTIATE(cluster_kl_backward);

}  // namespace dcpfast::DCPFAST_ISA
