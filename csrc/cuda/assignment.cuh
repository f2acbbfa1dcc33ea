// What the Student's t, target and fused KL kernels share.
//
// A block owns 64 nodes. It writes their closeness to every center, a tile at a time, to rows of an
// N x K array. Then a team of four lanes takes each row back from the cache and rewrites it, so K
// is not limited by shared memory.
#pragma once

#include "api/row_range.h"
#include "cuda/tile.cuh"
#include "math/kl.h"
#include "math/student_t.h"

namespace dcpfast::cuda {

// The base of kernels that assign nodes.
template <class T>
struct Assigning : Tiled<T> {
  using Shared = typename Tiled<T>::Shared;
  static constexpr int kTeam = Tiled<T>::kThreads / kTile;
  In<T> z, centers;
  math::StudentT<T> kernel;

  __device__ Index first_node() const { return Index{blockIdx.x} * kTile; }

  // Fills the block's rows with the closeness, and calls rewrite(team, node, q) for each, where
  // q(k) follows from entry k alone. On return, the whole block sees the rewritten rows.
  template <class Rewrite>
  __device__ void assign_rows(Shared& shared, Out<T> rows, Rewrite rewrite) const {
    for (Index first = 0; first < centers.rows; first += kTile) {
      Tiled<T>::sum_tile(shared, RowsOf<T>{{z}, first_node()}, RowsOf<T>{{centers}, first},
                         SquaredDifference<T>{},
                         [&](Index i, Index k, T sum) { rows[i][k] = kernel.closeness(sum); });
    }
    __syncthreads();
    const Index node = first_node() + threadIdx.x / kTeam;
    if (node < z.rows) {
      const Team team(kTeam);
      const T* closeness = rows[node];
      T nearest = 0;
      if (!kernel.is_cauchy()) {
        team.for_each(rows.cols,
                      [&](Index k) { nearest = nearest > closeness[k] ? nearest : closeness[k]; });
        nearest = team.max(nearest);
      }
      const auto weight = [&](Index k) {
        return kernel.is_cauchy() ? closeness[k] : kernel.relative_weight(closeness[k], nearest);
      };
      const T total = team.sum_over(rows.cols, weight);
      rewrite(team, node, [&](Index k) { return weight(k) / total; });
    }
    __syncthreads();
  }
};

// One row of DEC's target distribution, for known column sums of Q.
template <class T>
class TargetRow {
 public:
  TargetRow() = default;

  template <class Q>
  __device__ TargetRow(Team team, In<T> frequencies, Q q) : frequencies_(frequencies.data) {
    total_ = team.sum_over(frequencies.cols, [&](Index k) {
      const T q_k = q(k);
      return q_k * weighted(k, q_k);
    });
  }

  // p_k / q_k
  __device__ T ratio(Index k, T q_k) const { return weighted(k, q_k) / total_; }

 private:
  __device__ T weighted(Index k, T q_k) const {
    return q_k * math::inverse_frequency(frequencies_[k]);
  }

  const T* frequencies_ = nullptr;
  T total_ = 0;
};

// Writes Q, and its column sums over all ranks unless `frequencies` is null.
template <class T>
void assign(const Stream& stream, RowRange own, In<T> z, In<T> centers, double dof, Out<T> q,
            T* frequencies);

}  // namespace dcpfast::cuda
