// Student's t assignment: z (N, d), centers (K, d) -> q (N, K). A block owns 64 rows of q, and
// their share of its column sums. The backward pass is in cluster_kl.cu.
#include "cuda/assignment.cuh"
#include "cuda/kernels.h"
#include "cuda/ranks.cuh"

namespace dcpfast::cuda {

template <class T>
struct Assign : Assigning<T> {
  Out<T> q;
  Out<double> column_sums;  // a row for each block, or left out

  __device__ void operator()(typename Assigning<T>::Shared& shared) const {
    this->assign_rows(shared, q, [&](Team team, Index i, auto q_at) {
      team.for_each(q.cols, [&](Index k) { q[i][k] = q_at(k); });
    });
    if (!column_sums) return;
    const Index first = this->first_node();
    const int count = least(kTile, q.rows - first);
    for (Index k = threadIdx.x; k < q.cols; k += Assigning<T>::kThreads) {
      double sum = 0;
#pragma unroll 16
      for (int i = 0; i < count; ++i) sum += q[first + i][k];
      column_sums[blockIdx.x][k] = sum;
    }
  }
};

template <class T>
void assign(const Stream& stream, RowRange own, In<T> z, In<T> centers, double dof, Out<T> q,
            T* frequencies) {
  const Index blocks = ceil_div(z.rows, kTile);
  const Scratch<double> column_sums(stream, frequencies ? blocks : 0, q.cols);
  launch(stream, blocks, Assign<T>{{{}, z, centers, {T(dof)}}, q, column_sums.view()});
  if (!frequencies) return;
  sum_columns_of_ranks(stream, own, blocks, q.cols, Entries<double>{column_sums.view()},
                       StoreTo<T>{frequencies});
}

template <class T>
void student_t(const Stream& stream, In<T> z, In<T> centers, double dof, Out<T> q) {
  assign<T>(stream, RowRange::all(z.rows), z, centers, dof, q, nullptr);
}

DCPFAST_INSTANTIATE(assign);
DCPFAST_INSTANTIATE(student_t);

}  // namespace dcpfast::cuda
