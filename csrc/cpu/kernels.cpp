// Gathers this instruction set's kernels into the tables that module.cpp binds.
#include "cpu/kernels.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
constexpr Kernels<T> kTable{
    spmm<T>,
    student_t<T>,
    target_distribution<T>,
    kl_divergence<T>,
    kl_divergence_backward<T>,
    cluster_kl<T>,
    cluster_kl_backward<T>,
    adjacency_mse<T>,
    neighbor_contrast<T>,
};

// Plain data, so that reading it runs no instruction that this CPU may lack.
extern const Kernels<float> kFloat32 = kTable<float>;
extern const Kernels<double> kFloat64 = kTable<double>;

}  // namespace dcpfast::DCPFAST_ISA
