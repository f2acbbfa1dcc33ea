// y = a x for a in CSR form. The backward pass is the same kernel on the transpose.
#include "cuda/kernels.h"
#include "cuda/sparse_rows.cuh"

namespace dcpfast::cuda {

template <class T>
void spmm(const Stream& stream, Csr<T> a, In<T> x, Out<T> y) {
  multiply<T>(stream, a, x, y, Write::kAssign);
}

DCPFAST_INSTANTIATE(spmm);

}  // namespace dcpfast::cuda
