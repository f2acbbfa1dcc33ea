// A few neighboring numbers that move in one 16-byte access.
#pragma once

#include <cassert>
#include <cstdint>

#include "cuda/launch.cuh"

namespace dcpfast::cuda {

template <class T>
constexpr int kPack = 16 / sizeof(T);

template <class T, int n = kPack<T>>
struct alignas(least(16, n * sizeof(T))) Pack {
  T items[n];

  __device__ T& operator[](int at) { return items[at]; }
  __device__ T operator[](int at) const { return items[at]; }

  static __device__ Pack load(const T* from) {
    assert(is_aligned(from));
    return *reinterpret_cast<const Pack*>(from);
  }

  __device__ void store(T* to) const {
    assert(is_aligned(to));
    *reinterpret_cast<Pack*>(to) = *this;
  }

  // A GPU faults on any other address. The assertions make the host run do the same.
  static DCPFAST_INLINE bool is_aligned(const T* address) {
    return reinterpret_cast<std::uintptr_t>(address) % alignof(Pack) == 0;
  }

  template <class U>
  __device__ void operator+=(Pack<U, n> other) {
#pragma unroll
    for (int at = 0; at < n; ++at) items[at] += other[at];
  }

  template <class Body>
  __device__ void for_each(Body body) {
#pragma unroll
    for (int at = 0; at < n; ++at) body(items[at]);
  }

  // The products are formed in the type of the factor.
  template <class U>
  __device__ Pack<U, n> times(U factor) const {
    Pack<U, n> products;
#pragma unroll
    for (int at = 0; at < n; ++at) products[at] = factor * items[at];
    return products;
  }
};

// The sum of a[c] b[c] over the packs that start at first, first + step, ... below `end`.
template <class T>
__device__ T dot_packs(const T* a, const T* b, Index first, Index end, Index step) {
  Pack<T> sums{};
#pragma unroll 1
  for (Index c = first; c < end; c += step) {
    const Pack<T> a_c = Pack<T>::load(a + c), b_c = Pack<T>::load(b + c);
#pragma unroll
    for (int at = 0; at < kPack<T>; ++at) sums[at] += a_c[at] * b_c[at];
  }
#pragma unroll
  for (int at = 1; at < kPack<T>; ++at) sums[0] += sums[at];
  return sums[0];
}

}  // namespace dcpfast::cuda
