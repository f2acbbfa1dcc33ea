// Stands in for CUDA's copies to shared memory, as unkindly as they allow: the target turns to NaN
// at once, and gets its values only when the thread waits for them.
#pragma once

#include <cuda_runtime.h>

#include <cassert>
#include <cstdint>

namespace fibers {

struct Copies {
  struct Copy {
    void* to;
    const void* from;
    std::size_t bytes;
  } started[16];
  int count, committed;
};

inline Copies copies[1024];  // by thread

}  // namespace fibers

inline void __pipeline_memcpy_async(void* to, const void* from, std::size_t bytes) {
  assert((std::uintptr_t(to) | std::uintptr_t(from)) % bytes == 0);
  fibers::Copies& own = fibers::copies[threadIdx.x];
  own.started[own.count++] = {std::memset(to, 0xff, bytes), from, bytes};
}

inline void __pipeline_commit() {
  fibers::copies[threadIdx.x].committed = fibers::copies[threadIdx.x].count;
}

inline void __pipeline_wait_prior(std::size_t groups) {
  fibers::Copies& own = fibers::copies[threadIdx.x];
  assert(groups == 0 && own.committed == own.count);
  for (int at = 0; at < own.count; ++at)
    std::memcpy(own.started[at].to, own.started[at].from, own.started[at].bytes);
  own.count = own.committed = 0;
}
