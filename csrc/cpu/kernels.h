// This instruction set's kernels.
#pragma once

#include "cpu/parallel.h"

#define DCPFAST_BACKEND DCPFAST_ISA
#include "api/backend.h"

namespace dcpfast::DCPFAST_ISA {

template <class T>
void matmul(Launch, Operand<T>, Operand<T>, In<T>, bool, bool, Out<T>);
template <class T>
void link_lengths(Launch, Csr<T>, In<T>, In<T>, Out<T>);
template <class T>
void nearest(Launch, In<T>, In<T>, In<T>, Out<Column>, Out<T>);
template <class T>
void lloyd(Launch, In<T>, In<T>, Index, Index, double, Out<T>, Out<double>);
template <class T>
void group_weights(Launch, Csr<T>, In<Column>, In<Column>, Out<T>);
template <class T>
void best_groups(Launch, Csr<T>, In<Column>, In<T>, double, Out<Column>);
template <class T>
void linkage(Launch, Out<T>, Out<T>, double, double, Out<Column>);

}  // namespace dcpfast::DCPFAST_ISA
