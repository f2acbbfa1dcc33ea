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
template <class T, int n = kPack<T>>
__device__ T dot_packs(const T* a, const T* b, Index first, Index end, Index step) {
  Pack<T, n> sums{};
#pragma unroll 1
  for (Index c = first; c < end; c += step) {
    const Pack<T, n> a_c = Pack<T, n>::load(a + c), b_c = Pack<T, n>::load(b + c);
#pragma unroll
    for (int at = 0; at < n; ++at) sums[at] += a_c[at] * b_c[at];
  }
#pragma unroll
  for (int at = 1; at < n; ++at) sums[0] += sums[at];
  return sums[0];
}

template <class T>
void fill_from(const Stream& stream, const T* from, Out<T> to) {
  for_each(stream, to.rows * to.cols, [=] __device__(Index at) { to.data[at] = from[at]; });
}

// A matrix whose rows are whole packs, at an address from which they can be loaded as such. A view
// may start anywhere. Single loads would change the order of the sums, so it is then copied.
template <class T>
class Aligned {
 public:
  Aligned(const Stream& stream, In<T> x)
      : x_(x), copy_(stream, Pack<T>::is_aligned(x.data) ? 0 : x.rows, x.cols) {
    fill_from(stream, x.data, copy_.view());
  }

  In<T> view() const { return Pack<T>::is_aligned(x_.data) ? x_ : In<T>(copy_.view()); }

 private:
  In<T> x_;
  Scratch<T> copy_;
};

}  // namespace dcpfast::cuda
