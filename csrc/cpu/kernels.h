// This instruction set's kernels.
#pragma once

#include "cpu/parallel.h"

#define DCPFAST_BACKEND DCPFAST_ISA
#include "api/backend.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
void matmul(Launch, Operand<T>, Operand<T>, In<T>, bool, bool, Out<T>);

}  // namespace dcpfast::DCPFAST_ISA
