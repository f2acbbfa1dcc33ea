// Scratch memory. Allocate it outside parallel regions, which an exception must not leave.
#pragma once

#include <sys/mman.h>

#include <new>

#include "api/row_range.h"
#include "cpu/simd.h"

namespace dcpfast::DCPFAST_ISA {

constexpr Index kCacheLine = 64;
constexpr Index kCacheBytes = 768 << 10;  // what an array may take, and stay in a core's own cache

// For memory that is about to be written for the first time. With small pages, the faults can take
// longer than the kernel, and scattered reads miss the address cache. numpy gives the same advice.
template <class T>
DCPFAST_INLINE void prefer_huge_pages([[maybe_unused]] T* data, [[maybe_unused]] Index size) {
#if defined(MADV_HUGEPAGE)
  constexpr Index kHugePage = 2 << 20;
  const Index first = round_up(Index(data), kHugePage);
  const Index end = Index(data + size) / kHugePage * kHugePage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

enum class Start { kZeroed, kUnset };

// `parts` arrays of `size` elements, which lie a page apart: a core fetches past the end of what it
// reads, and would take lines from the core that writes the next part.
template <class T>
class Buffer {
 public:
  explicit Buffer(Index size, Index parts = 1, Start start = Start::kZeroed)
      : Buffer(size, parts, nullptr, start) {}
  // One that the ranks can exchange, if there are any.
  Buffer(Index size, Exchange* ranks, Start start = Start::kZeroed)
      : Buffer(size, 1, ranks, start) {}
  ~Buffer() {
    if (ranks_) ranks_->release(data_);
    else ::operator delete(data_, std::align_val_t{kCacheLine});
  }
  Buffer(const Buffer&) = delete;
  Buffer& operator=(const Buffer&) = delete;

  T* part(Index index = 0) const { return data_ + index * stride_; }
  T& operator[](Index at) const { return data_[at]; }

  // Element `at` summed over the parts, always in the same order.
  T total(Index at = 0) const {
    T sum = 0;
    for (Index index = 0; index < parts_; ++index) sum += part(index)[at];
    return sum;
  }

 private:
  Buffer(Index size, Index parts, Exchange* ranks, Start start)
      : parts_(parts),
        stride_(round_up(size, kCacheLine / sizeof(T)) + (parts > 1) * kGap),
        ranks_(ranks) {
    const std::size_t bytes = stride_ * parts * sizeof(T);
    data_ = static_cast<T*>(ranks ? ranks->allocate(bytes)
                                  : ::operator new(bytes, std::align_val_t{kCacheLine}));
    prefer_huge_pages(data_, stride_ * parts);
    if (start == Start::kZeroed) memset(data_, 0, bytes);
  }

  static constexpr Index kGap = 4096 / sizeof(T);
  Index parts_, stride_;
  Exchange* ranks_;
  T* data_;
};

}  // namespace dcpfast::DCPFAST_ISA
