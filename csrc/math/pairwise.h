// Formulas for the losses that sum a function f of the inner product s = x_i . x_j over pairs.
//
// A functor returns f(s) and f'(s). With kZeroDiagonal, s_ii is the constant 0. A functor for two
// sets of points takes the inner product in each, and returns a slope for each.
#pragma once

#include <cmath>

#include "math/elementary.h"

namespace dcpfast::math {

template <class V>
struct Pair {
  V value, slope;
};

template <class V>
struct DualPair {
  V value, slopes[2];
};

struct Sigmoid {
  static constexpr bool kZeroDiagonal = false;

  template <class V>
  DCPFAST_INLINE Pair<V> operator()(V s) const {
    const V e = exp2(s * Scalar<V>(-kLog2E)), sigmoid = reciprocal_in_range(1 + e);
    return {sigmoid, e * sigmoid * sigmoid};  // e * sigmoid is 1 - sigmoid without the cancellation
  }
};

struct SquaredSigmoid {
  static constexpr bool kZeroDiagonal = false;

  template <class V>
  DCPFAST_INLINE Pair<V> operator()(V s) const {
    const Pair<V> sigmoid = Sigmoid{}(s);
    return {sigmoid.value * sigmoid.value, (sigmoid.value + sigmoid.value) * sigmoid.slope};
  }
};

// (sigmoid(s) + sigmoid(t))^2.
struct SquaredSigmoidSum {
  static constexpr bool kZeroDiagonal = false;

  template <class V>
  DCPFAST_INLINE DualPair<V> operator()(V s, V t) const {
    const Pair<V> first = Sigmoid{}(s), second = Sigmoid{}(t);
    const V sum = first.value + second.value;
    return {sum * sum, {(sum + sum) * first.slope, (sum + sum) * second.slope}};
  }
};

// log(1 + e^s), the cross-entropy of a pair without a link. Only e^-|s| is formed, so nothing
// overflows, and a small result keeps its relative accuracy.
struct Softplus {
  static constexpr bool kZeroDiagonal = false;

  template <class V>
  DCPFAST_INLINE Pair<V> operator()(V s) const {
    const V e = exp2((s < 0 ? -s : s) * Scalar<V>(-kLog2E));
    return {(s < 0 ? V{} : s) + log1p_to_one(e),
            (s < 0 ? e : splat<V>(1)) * reciprocal_in_range(1 + e)};
  }
};

// What a link of value 1 adds to that: w softplus(-s) - softplus(s). The shorter
// (w - 1) softplus(s) - w s would cancel where the link is predicted well, and w magnifies that.
template <class T>
struct LinkEntropy {
  static constexpr bool kZeroDiagonal = false;
  T pos_weight;

  template <class V>
  DCPFAST_INLINE Pair<V> operator()(V s) const {
    const Pair<V> linked = Softplus{}(-s), unlinked = Softplus{}(s);
    return {pos_weight * linked.value - unlinked.value,
            -pos_weight * linked.slope - unlinked.slope};
  }
};

// e^(tau s) for a cosine s. The slope leaves out the constant factor tau. The op limits tau so that
// the exponent stays in range.
template <class T>
struct Similarity {
  static constexpr bool kZeroDiagonal = true;
  T tau_log2e;

  template <class V>
  DCPFAST_INLINE Pair<V> operator()(V s) const {
    const V e = exp2_in_range(s * tau_log2e);
    return {e, e};
  }
};

// One node's contrastive loss, -log(numerator / denominator + 1e-8), and the two derivatives of
// `weight` times that.
struct ContrastRow {
  double loss, by_numerator, by_denominator;
};

DCPFAST_INLINE ContrastRow contrast_row(double numerator, double denominator, double weight) {
  const double share = numerator / denominator, guarded = share + 1e-8;
  const double by_numerator = -weight / (guarded * denominator);
  return {-::log(guarded), by_numerator, -share * by_numerator};
}

}  // namespace dcpfast::math
