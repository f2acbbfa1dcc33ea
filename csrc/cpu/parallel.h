// Work sharing, on the OpenMP pool that torch already runs.
//
// Which thread takes a task never affects a result: a task owns what it writes, and partial sums
// belong to tasks, not threads. The same input and thread count thus give the same bits.
#pragma once

#include <omp.h>

#if defined(__x86_64__)
#include <xmmintrin.h>
#endif

#include "cpu/simd.h"

namespace dcpfast::DCPFAST_ISA {

using Launch = Threads;

// Flushes denormal results, which cost x86 a hundred cycles each, until it goes out of scope.
class FlushDenormals {
#if defined(__x86_64__)
 public:
  FlushDenormals() { _mm_setcsr(saved_ | _MM_FLUSH_ZERO_ON); }
  ~FlushDenormals() { _mm_setcsr(saved_); }

 private:
  unsigned saved_ = _mm_getcsr();
#endif
};

// Waking the pool takes microseconds, so a job of few operations stays on the calling thread.
inline int threads_for(Launch launch, double operations) {
  return operations < 50'000 ? 1 : launch.threads;
}

// Calls body(task, thread) for every task; `thread` only picks scratch memory.
template <class Body>
void parallel_for(int threads, Index tasks, const Body& body) {
  const auto run = [&](Index task, int thread) __attribute__((noinline)) {
    [[maybe_unused]] const FlushDenormals flush;
    body(task, thread);
  };
  if (threads == 1 || tasks == 1) {  // outside any region, so that the body may start one
    for (Index task = 0; task < tasks; ++task) run(task, 0);
    return;
  }
#pragma omp parallel num_threads(threads)
#pragma omp for schedule(dynamic) nowait
  for (Index task = 0; task < tasks; ++task) run(task, omp_get_thread_num());
}

// Cuts [0, size) into blocks and gives each of `parts` tasks an equal run of them, in order.
// Calls body(first, count, part).
template <class Body>
void parallel_blocks(int parts, Index size, Index block, const Body& body) {
  const Index blocks = ceil_div(size, block);
  parallel_for(parts, parts, [&](Index part, int) {
    for (Index b = blocks * part / parts; b < blocks * (part + 1) / parts; ++b)
      body(b * block, min(block, size - b * block), part);
  });
}

// Where run `run` begins, if the rows of `a` are cut into `runs` of equal work.
template <class T>
Index first_row(Csr<T> a, Index run, Index runs) {
  const auto work_before = [&](Index row) { return a.offsets[row] + 4 * row; };
  Index low = 0, high = a.rows;
  while (low < high) {
    const Index middle = (low + high) / 2;
    if (work_before(middle) * runs < work_before(a.rows) * run) low = middle + 1;
    else high = middle;
  }
  return low;
}

// Shares out such runs, so that hubs do not stall one thread. Calls body(first, end, thread).
template <class T, class Body>
void parallel_rows(int threads, Csr<T> a, const Body& body) {
  const Index runs = threads == 1 ? 1 : 8 * threads;
  parallel_for(threads, runs, [&](Index run, int thread) {
    body(first_row(a, run, runs), first_row(a, run + 1, runs), thread);
  });
}

}  // namespace dcpfast::DCPFAST_ISA
