// The one place that launches kernels.
//
// A kernel is a struct: its members are the arguments, `kThreads` is the size of a block, `Shared`
// is its shared memory, and the call operator is what each thread runs. Grids follow from the sizes
// alone, never from the card, so sums are taken in the same order everywhere.
#pragma once

#include <algorithm>
#include <type_traits>

#include "cuda/stream.h"

namespace dcpfast::cuda {

constexpr int kWarp = 32;
constexpr unsigned kWholeWarp = 0xffffffff;

DCPFAST_INLINE constexpr Index least(Index a, Index b) { return a < b ? a : b; }

// The exponent of the smallest power of two that is not below n.
constexpr int ceil_log2(Index n) { return n <= 1 ? 0 : 1 + ceil_log2(ceil_div(n, 2)); }

// That power of two, or `limit` if that is less.
constexpr int power_of_two_for(Index n, int limit) { return 1 << ceil_log2(least(n, limit)); }

extern __shared__ __align__(16) unsigned char shared_memory[];

template <class Kernel>
__global__ void __launch_bounds__(Kernel::kThreads) run_block(Kernel kernel, const bool* gate) {
  if (gate && !*gate) return;
  kernel(*reinterpret_cast<typename Kernel::Shared*>(shared_memory));
}

template <class Kernel>
void launch(const Stream& stream, Index blocks, const Kernel& kernel) {
  using Shared = typename Kernel::Shared;
  static_assert(sizeof(Shared) <= 48 * 1024, "more than every GPU grants a block");
  if (blocks == 0) return;
  if (blocks > 0x7fffffff) throw std::length_error("the input is too large for a CUDA grid");
  cudaLaunchConfig_t config{};
  config.gridDim = dim3(blocks);
  config.blockDim = dim3(Kernel::kThreads);
  config.dynamicSmemBytes = std::is_empty_v<Shared> ? 0 : sizeof(Shared);
  config.stream = stream.handle;
  check(cudaLaunchKernelEx(&config, run_block<Kernel>, kernel, stream.gate));
}

template <class Body>
struct ForEach {
  static constexpr int kThreads = 256;
  struct Shared {};
  Index count;
  Body body;

  __device__ void operator()(Shared&) const {
    const Index at = Index{blockIdx.x} * kThreads + threadIdx.x;
    if (at < count) body(at);
  }
};

// Calls body(at) for every at < count, each on a thread of its own.
template <class Body>
void for_each(const Stream& stream, Index count, Body body) {
  launch(stream, ceil_div(count, ForEach<Body>::kThreads), ForEach<Body>{count, body});
}

}  // namespace dcpfast::cuda
