// y = a x for a in CSR form. A task owns a run of rows of y, and writes each from registers.
// The backward pass is the same kernel on the transpose.
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/sparse_row.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
void spmm(Launch launch, Csr<T> a, In<T> x, Out<T> y) {
  const int threads = threads_for(launch, double(a.entries + a.rows) * (x.cols + 8));
  parallel_rows(threads, a, [&](Index first, Index end, int) {
    for (Index i = first; i < end; ++i) combine_rows(row_of(a, i), x, y[i]);
  });
}

DCPFAST_INSTANTIATE(spmm);

}  // namespace dcpfast::DCPFAST_ISA
