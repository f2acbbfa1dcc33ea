// Declares a backend's kernels; api/kernels.h names their arguments. The backend first names its
// namespace in DCPFAST_BACKEND, and defines `Launch` there.
#pragma once

#include "api/kernels.h"

namespace dcpfast::DCPFAST_BACKEND {

template <class T>
void spmm(Launch, Csr<T>, In<T>, Out<T>);
template <class T>
void sddmm(Launch, Csr<T>, In<T>, In<T>, Out<T>);
template <class T>
void student_t(Launch, In<T>, In<T>, double, Out<T>);
template <class T>
void target_distribution(Launch, In<T>, Out<T>);
template <class T>
void kl_divergence(Launch, In<T>, In<T>, Out<T>);
template <class T>
void kl_divergence_backward(Launch, In<T>, In<T>, In<T>, Out<T>, Out<T>);
template <class T>
void cluster_kl(Launch, RowRange, In<T>, In<T>, In<T>, double, Out<T>, Out<T>, Out<T>);
template <class T>
void cluster_kl_backward(Launch, In<T>, In<T>, In<T>, In<T>, In<T>, In<T>, double, Out<T>, Out<T>);
template <class T>
void adjacency_mse(Launch, RowRange, In<T>, Csr<T>, Csr<T>, bool, Out<T>, Out<T>);
template <class T>
void adjacency_bce(Launch, In<T>, Csr<T>, Csr<T>, double, Out<T>, Out<T>);
template <class T>
void dual_adjacency_mse(Launch, In<T>, In<T>, Csr<T>, Csr<T>, Out<T>, Out<T>, Out<T>);
template <class T>
void neighbor_contrast(Launch, RowRange, In<T>, Csr<T>, Csr<T>, double, Index, bool, In<T>, In<T>,
                       In<T>, In<T>, In<T>, Out<T>, Out<T>, Out<T>, Out<T>);

template <class T>
constexpr Kernels<T, Launch> kTable{
    spmm<T>,
    sddmm<T>,
    student_t<T>,
    target_distribution<T>,
    kl_divergence<T>,
    kl_divergence_backward<T>,
    cluster_kl<T>,
    cluster_kl_backward<T>,
    adjacency_mse<T>,
    adjacency_bce<T>,
    dual_adjacency_mse<T>,
    neighbor_contrast<T>,
};

}  // namespace dcpfast::DCPFAST_BACKEND

#define DCPFAST_INSTANTIATE(kernel)               \
  template decltype(kernel<float>) kernel<float>; \
  template decltype(kernel<double>) kernel<double>
