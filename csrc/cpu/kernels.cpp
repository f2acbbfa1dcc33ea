// Gathers this instruction set's kernels into the tables that module.cpp binds.
#include "cpu/kernels.h"

#include "cpu/table.h"

namespace dcpfast::DCPFAST_ISA {

// Plain data, so that reading it runs no instruction that this CPU may lack.
extern const CpuKernels<float> kFloat32{kTable<float>, matmul<float>};
extern const CpuKernels<double> kFloat64{kTable<double>, matmul<double>};

}  // namespace dcpfast::DCPFAST_ISA
