// Where CUDA kernels run, and where their scratch memory comes from.
//
// Python picks the device and the stream, and torch owns every byte. Nothing in this folder calls
// cudaMalloc or waits for the device, so a CUDA graph can capture any op.
#pragma once

#include <cuda_runtime.h>

#include <functional>
#include <memory>
#include <stdexcept>
#include <string>

#include "api/types.h"

namespace dcpfast::cuda {

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  throw std::runtime_error(std::string("dcpfast cannot launch a CUDA kernel: ") +
                           cudaGetErrorString(status));
}

struct Stream {
  cudaStream_t handle;
  std::function<std::shared_ptr<void>(Index bytes)> allocate;
  const bool* gate = nullptr;  // on the device; kernels do nothing where it holds false

  // A branch on a value that the host may not wait for.
  Stream only_if(const bool* condition) const { return {handle, allocate, condition}; }
};

// Uninitialized device memory, aligned for packs. It may go out of scope while kernels that use it
// are still queued: torch hands it out again only to later work on the same stream.
template <class T>
class Scratch {
 public:
  Scratch(const Stream& stream, Index rows, Index cols = 1)
      : memory_(rows * cols > 0 ? stream.allocate(rows * cols * sizeof(T)) : nullptr),
        view_{static_cast<T*>(memory_.get()), rows, cols} {}

  Matrix<T> view() const { return view_; }
  T* data() const { return view_.data; }

 private:
  std::shared_ptr<void> memory_;
  Matrix<T> view_;
};

}  // namespace dcpfast::cuda
