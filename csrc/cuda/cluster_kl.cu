// Assignment, target and KL in one op. P is never stored: both passes rebuild a row of it from Q's
// column sums.
//
// The backward pass rebuilds Q too, and turns it into the pulls, for which
//
//   grad_z[i] = sum_k pulls[i][k] (z[i] - centers[k]),
//
// and grad_centers[k] is the sum over i of the same terms, negated. A block owns 64 rows of the
// pulls and of grad_z. A second kernel sums grad_centers.
#include "cuda/assignment.cuh"
#include "cuda/kernels.h"

namespace dcpfast::cuda {

template <class T>
struct PullNodes : Assigning<T> {
  In<T> given_target, frequencies, grad_loss, grad_q;
  Out<T> pulls, grad_z;

  __device__ void operator()(typename Assigning<T>::Shared& shared) const {
    this->assign_rows(shared, pulls, [&](Team team, Index i, auto q) { write_pulls(team, i, q); });
    for (Index first = 0; first < grad_z.cols; first += kTile) {
      Tiled<T>::sum_tile(shared, RowsOf<T>{{pulls}, this->first_node()},
                         ColumnsOf<T>{{this->centers}, first}, WeightedDifference<T>{this->z},
                         [&](Index i, Index c, T sum) { grad_z[i][c] = sum; });
    }
  }

  template <class Q>
  __device__ void write_pulls(Team team, Index i, Q q) const {
    const Index clusters = pulls.cols;
    const bool to_given = grad_loss && given_target, to_own = grad_loss && !given_target;
    const T scale = grad_loss ? *grad_loss.data / double(pulls.rows) : 0;
    const T mean =
        grad_q ? team.sum_over(clusters, [&](Index k) { return q(k) * grad_q[i][k]; }) : 0;
    const T mass =
        to_given ? team.sum_over(clusters, [&](Index k) { return given_target[i][k]; }) : 0;
    const TargetRow<T> target = to_own ? TargetRow<T>(team, frequencies, q) : TargetRow<T>();

    // Q is a softmax of log w. This is the gradient by log w, through q itself and through the KL.
    const auto by_log_weight = [&](Index k, T q_k) {
      T grad = grad_q ? q_k * (grad_q[i][k] - mean) : 0;
      if (to_given) grad += scale * (q_k * mass - given_target[i][k]);
      if (to_own) grad += scale * q_k * (1 - target.ratio(k, q_k));
      return grad;
    };
    // It sums to zero over a row. What is left is the rounding of Q's normalizer, which has one
    // sign for all clusters, and so would add up in grad_z.
    const T excess = team.sum_over(clusters, [&](Index k) { return by_log_weight(k, q(k)); });
    team.for_each(clusters, [&](Index k) {
      const T q_k = q(k), closeness = pulls[i][k];
      pulls[i][k] = (by_log_weight(k, q_k) - excess * q_k) * this->kernel.log_slope(closeness);
    });
  }
};

template <class T>
void cluster_kl(const Stream& stream, RowRange own, In<T> z, In<T> centers, In<T> given_target,
                double dof, Out<T> loss, Out<T> q, Out<T> frequencies) {
  assign(stream, own, z, centers, dof, q, frequencies.data);
  if (given_target) return kl_divergence<T>(stream, given_target, q, loss);
  const auto node_loss = [=] __device__(Team team, Index i) {
    const TargetRow<T> target(team, frequencies, [&](Index k) { return q[i][k]; });
    return team.sum_over(
        q.cols, [&](Index k) { return math::balanced_kl_term(q[i][k], target.ratio(k, q[i][k])); });
  };
  mean_over_teams(stream, q.rows, team_shift_for(q.cols), node_loss, loss.data);
}

template <class T>
void cluster_kl_backward(const Stream& stream, In<T> z, In<T> centers, In<T> given_target,
                         In<T> frequencies, In<T> grad_loss, In<T> grad_q, double dof,
                         Out<T> grad_z, Out<T> grad_centers) {
  const Scratch<T> pulls(stream, z.rows, centers.rows);
  const Assigning<T> nodes{{}, z, centers, {T(dof)}};
  launch(stream, ceil_div(z.rows, kTile),
         PullNodes<T>{nodes, given_target, frequencies, grad_loss, grad_q, pulls.view(), grad_z});
  sum_over_nodes<T>(stream, Stored<T>{pulls.view()}, z, WeightedDifference<T>{centers},
                    grad_centers);
}

DCPFAST_INSTANTIATE(cluster_kl);
DCPFAST_INSTANTIATE(cluster_kl_backward);

}  // namespace dcpfast::cuda
