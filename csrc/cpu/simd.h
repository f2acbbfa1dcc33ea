// Vectors, written once with the compiler's extensions.
//
// Every file in this folder but module.cpp is compiled once for each instruction set, into the
// namespace DCPFAST_ISA. They use no standard containers or algorithms, whose out-of-line copies
// the linker would share between instruction sets.
#pragma once

#include <utility>

#include "api/types.h"
#include "math/elementary.h"

namespace dcpfast::DCPFAST_ISA {

using math::splat;

constexpr int kVectorBytes = DCPFAST_VECTOR_BYTES;

template <class T>
constexpr int kLanes = kVectorBytes / sizeof(T);

template <class T, int lanes>
struct VectorOf {
  typedef T type __attribute__((vector_size(lanes * sizeof(T))));
  typedef T unaligned __attribute__((vector_size(lanes * sizeof(T)), aligned(sizeof(T))));
};

template <class T, int lanes = kLanes<T>>
using Vec = typename VectorOf<T, lanes>::type;

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(math::Scalar<V>);

template <int n>
struct Int {
  static constexpr int value = n;
};

constexpr Index min(Index a, Index b) { return a < b ? a : b; }
constexpr Index max(Index a, Index b) { return a < b ? b : a; }

template <class V, class T>
DCPFAST_INLINE V load(const T* from) {
  return *reinterpret_cast<const typename VectorOf<T, kLanesOf<V>>::unaligned*>(from);
}

template <class V, class T>
DCPFAST_INLINE void store(T* to, V v) {
  *reinterpret_cast<typename VectorOf<T, kLanesOf<V>>::unaligned*>(to) = v;
}

template <class V, class T>
DCPFAST_INLINE void add_to(T* to, V v) {
  store(to, load<V>(to) + v);
}

// Loads as many T as the double vector D has lanes.
template <class D, class T>
DCPFAST_INLINE D load_widened(const T* from) {
  D wide;
  for (int lane = 0; lane < kLanesOf<D>; ++lane) wide[lane] = from[lane];
  return wide;
}

template <class V>
DCPFAST_INLINE math::Scalar<V> sum_lanes(V v) {
  if constexpr (kLanesOf<V> == 1) {
    return v[0];
  } else if constexpr (kLanesOf<V> == 2) {
    return v[0] + v[1];
  } else {
    using Half = Vec<math::Scalar<V>, kLanesOf<V> / 2>;
    Half halves[2];
    memcpy(halves, &v, sizeof v);
    return sum_lanes(halves[0] + halves[1]);
  }
}

// Every other lane of a and then of b, starting from lane `odd`.
template <int odd, class V, int... lanes>
DCPFAST_INLINE V every_other(V a, V b, std::integer_sequence<int, lanes...>) {
#if defined(__clang__)
  return __builtin_shufflevector(a, b, (2 * lanes + odd)...);
#else
  return __builtin_shuffle(a, b, typename math::Lanes<V>::Bits{(2 * lanes + odd)...});
#endif
}

template <int odd, class V>
DCPFAST_INLINE V every_other(V a, V b) {
  return every_other<odd>(a, b, std::make_integer_sequence<int, kLanesOf<V>>{});
}

// Lane i of the result is the sum of the lanes of vector(i).
template <class V, int count = kLanesOf<V>, class Vector>
DCPFAST_INLINE V sum_each(const Vector& vector, int first = 0) {
  if constexpr (count == 1) {
    return vector(first);
  } else {
    const V a = sum_each<V, count / 2>(vector, first);
    const V b = sum_each<V, count / 2>(vector, first + count / 2);
    return every_other<0>(a, b) + every_other<1>(a, b);
  }
}

// Zeroes the lanes from `count` on, whatever they hold.
template <class V>
DCPFAST_INLINE V first_lanes(V v, Index count) {
  V lane;
  for (int i = 0; i < kLanesOf<V>; ++i) lane[i] = i;
  return lane < math::Scalar<V>(count) ? v : V{};
}

// Covers [at, end) with the widest vectors that fit, calling body(vector of that type, position).
template <class T, int lanes = kLanes<T>, class Body>
DCPFAST_INLINE void for_each_vector(Index at, Index end, const Body& body) {
  for (; at + lanes <= end; at += lanes) body(Vec<T, lanes>{}, at);
  if constexpr (lanes > 1) for_each_vector<T, lanes / 2>(at, end, body);
}

// Calls body(Int<n>) for a run-time n in [1, most].
template <int most, class Body>
DCPFAST_INLINE void with_constant(Index n, const Body& body) {
  if constexpr (most > 1) {
    if (n < most) return with_constant<most - 1>(n, body);
  }
  body(Int<most>{});
}

// Long sums are kept in double, and fed short partial sums in the working precision.
template <class T>
DCPFAST_INLINE void add_widened(double* __restrict totals, const T* __restrict part, Index count) {
  for (Index i = 0; i < count; ++i) totals[i] += part[i];
}

template <class T>
DCPFAST_INLINE double sum_widened(const T* terms, Index count) {
  using D = Vec<double>;
  D sums{};
  Index i = 0;
  for (; i + kLanesOf<D> <= count; i += kLanesOf<D>) sums += load_widened<D>(terms + i);
  for (; i < count; ++i) sums[0] += terms[i];
  return sum_lanes(sums);
}

template <class A, class B>
DCPFAST_INLINE double dot_widened(const A* a, const B* b, Index count) {
  using D = Vec<double>;
  constexpr int lanes = kLanesOf<D>;
  const auto product = [&](Index i) { return load_widened<D>(a + i) * load_widened<D>(b + i); };
  D even{}, odd{};
  Index i = 0;
  for (; i + 2 * lanes <= count; i += 2 * lanes) even += product(i), odd += product(i + lanes);
  double sum = sum_lanes(even + odd);
  for (; i < count; ++i) sum += double(a[i]) * b[i];
  return sum;
}

}  // namespace dcpfast::DCPFAST_ISA
