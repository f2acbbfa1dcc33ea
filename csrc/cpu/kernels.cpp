// Gathers this instruction set's kernels into the tables that module.cpp binds.
#include "cpu/kernels.h"

#include "cpu/table.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
constexpr CpuKernels<T> kCpuTable{kTable<T>, matmul<T>,        link_lengths<T>, nearest<T>,
                                  lloyd<T>,  group_weights<T>, best_groups<T>,  linkage<T>};

// Plain data, so that reading it runs no instruction that this CPU may lack.
extern const CpuKernels<float> kFloat32 = kCpuTable<float>;
extern const CpuKernels<double> kFloat64 = kCpuTable<double>;

}  // namespace dcpfast::DCPFAST_ISA
