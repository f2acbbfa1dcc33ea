// Gathers this instruction set's kernels into the tables that module.cpp binds.
#include "cpu/kernels.h"

namespace dcpfast::DCPFAST_ISA {

// Plain data, so that reading it runs no instruction that this CPU may lack.
extern const Kernels<float, Launch> kFloat32 = kTable<float>;
extern const Kernels<double, Launch> kFloat64 = kTable<double>;

}  // namespace dcpfast::DCPFAST_ISA
