// DEC's target: one pass over q for its column sums, and one in which a team writes each row of p.
#include "cuda/assignment.cuh"
#include "cuda/kernels.h"

namespace dcpfast::cuda {

template <class T>
void target_distribution(const Stream& stream, In<T> q, Out<T> p) {
  const Scratch<T> scratch(stream, 1, q.cols);
  const In<T> frequencies = scratch.view();
  sum_columns(stream, q, StoreTo<T>{scratch.data()});
  for_each_team(stream, q.rows, team_shift_for(q.cols), [=] __device__(Team team, Index i) {
    const TargetRow<T> target(team, frequencies, [&](Index k) { return q[i][k]; });
    team.for_each(q.cols, [&](Index k) { p[i][k] = q[i][k] * target.ratio(k, q[i][k]); });
  });
}

DCPFAST_INSTANTIATE(target_distribution);

}  // namespace dcpfast::cuda
