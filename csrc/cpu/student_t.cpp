// Student's t assignment: z (N, d), centers (K, d) -> q (N, K). A task owns a run of nodes.
// The backward pass is in cluster_kl.cpp.
#include "cpu/assignment.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/ranks.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
void assign(Launch launch, RowRange own, In<T> z, In<T> centers, double dof, Out<T> q,
            T* frequencies) {
  const Index clusters = centers.rows;
  const int parts = threads_for(launch, double(z.rows) * clusters * (z.cols + 8));
  const Panels<T> z_panels(z.cols, parts), closeness(clusters, parts), q_panels(clusters, parts);
  const Buffer<double> sums(clusters, parts);
  prefer_huge_pages(q.data, q.rows * q.cols);
  parallel_blocks(parts, z.rows, kBlockNodes, [&](Index first, Index count, Index part) {
    measure_block(z, first, count, centers, q, z_panels[part], closeness[part]);
    assign_block<T>(count, clusters, {T(dof)}, closeness[part], q_panels[part]);
    transpose<T>(clusters, count, q_panels[part], rows_from(q, first));
    if (frequencies) add_frequencies<T>(q, first, count, sums.part(part));
  });
  if (!frequencies) return;
  for (Index k = 0; k < clusters; ++k) sums[k] = sums.total(k);
  sum_over_ranks(own, clusters, sums.part());
  for (Index k = 0; k < clusters; ++k) frequencies[k] = sums[k];
}

template <class T>
void student_t(Launch launch, In<T> z, In<T> centers, double dof, Out<T> q) {
  assign<T>(launch, RowRange::all(z.rows), z, centers, dof, q, nullptr);
}

DCPFAST_INSTANTIATE(assign);
DCPFAST_INSTANTIATE(student_t);

}  // namespace dcpfast::DCPFAST_ISA
