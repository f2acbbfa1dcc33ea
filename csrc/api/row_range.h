// The rows that a kernel works on, and how it reaches the ranks that hold the others.
//
// Its dense arguments, its outputs and its totals have only those rows, counted from 0. Points,
// weights and the columns of a sparse matrix are numbered among all nodes.
#pragma once

#include "api/types.h"

namespace dcpfast {

// Calls back into Python, which may throw, so no parallel region may use it. All ranks must make
// the same calls, with layouts that depend on neither the instruction set nor the threads.
//
// The memory must be torch's: from `allocate` on the CPU, and scratch memory on a GPU.
class Exchange {
 public:
  virtual void* allocate(Index bytes) = 0;
  virtual void release(void* memory) = 0;

  // Fills in the other ranks' rows of an array that has one for every node.
  virtual void gather(void* rows, Index row_bytes) = 0;
  virtual void sum(double* values, Index count) = 0;
  virtual bool read(const bool* flag) = 0;  // waits for the device

 protected:
  ~Exchange() = default;
};

constexpr Index kGatheredColumns = 32;  // at a time, where a kernel can do with some of them

// Nodes first, ..., first + count - 1. Every rank has at least one.
struct RowRange {
  Index first, count, nodes;
  Exchange* ranks;  // null if these are all nodes

  static DCPFAST_INLINE RowRange all(Index nodes) { return {0, nodes, nodes, nullptr}; }

  DCPFAST_INLINE Index end() const { return first + count; }

  // Cuts other work among the ranks as the nodes are cut.
  DCPFAST_INLINE Index first_of(Index items) const { return items * first / nodes; }
  DCPFAST_INLINE Index end_of(Index items) const { return items * end() / nodes; }
};

}  // namespace dcpfast
