// y = a x for a in CSR form. A task owns a run of rows of y, and writes each from registers.
// The backward pass is the same kernel on the transpose.
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/sparse_row.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
void spmm(Launch launch, Csr<T> a, In<T> x, Out<T> y) {
  const int threads = threads_for(launch, double(a.entries + a.rows) * (x.cols + 8));
  prefer_huge_pages(y.data, y.rows * y.cols);
  parallel_rows(threads, a, [&](Index first, Index end, int) {
    multiply_rows(a, first, end, x, y, [](auto sum, Index, Index) { return sum; });
  });
}

DCPFAST_INSTANTIATE(spmm);

}  // namespace dcpfast::DCPFAST_ISA
