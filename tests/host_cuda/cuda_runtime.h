// Stands in for CUDA's own header, so that a host compiler takes csrc/cuda/ as it is.
// fibers.cpp runs the threads.
#pragma once

#include <cmath>
#include <cstddef>
#include <cstring>

#define __global__ static
#define __device__
#define __shared__
#define __align__(bytes) __attribute__((aligned(bytes)))
#define __launch_bounds__(threads)

struct dim3 {
  unsigned x;
  dim3(unsigned x = 1) : x(x) {}
};
extern dim3 threadIdx, blockIdx;

enum cudaError_t { cudaSuccess, cudaErrorInvalidValue, cudaErrorInvalidDevice };
using cudaStream_t = struct CUstream_st*;

struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t);
cudaError_t cudaSetDevice(int device);

namespace fibers {
cudaError_t run_grid(const cudaLaunchConfig_t&, void (*thread)(const void*), const void* argument);
unsigned long long shuffle_xor(unsigned mask, unsigned long long bits, int step, int line);
}  // namespace fibers

void __syncthreads(int line = __builtin_LINE());

template <class T>
T __shfl_xor_sync(unsigned mask, T value, int step, int line = __builtin_LINE()) {
  unsigned long long bits = 0;
  std::memcpy(&bits, &value, sizeof value);
  bits = fibers::shuffle_xor(mask, bits, step, line);
  std::memcpy(&value, &bits, sizeof value);
  return value;
}

template <class... Parameters, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, void (*kernel)(Parameters...),
                               const Arguments&... arguments) {
  static_assert((sizeof(Parameters) + ...) <= 4096, "CUDA's limit on a kernel's parameters");
  const auto thread = [&] { kernel(arguments...); };
  return fibers::run_grid(
      *config, [](const void* call) { (*static_cast<decltype(&thread)>(call))(); }, &thread);
}
