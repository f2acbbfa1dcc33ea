// Formulas for the losses that sum a function f of the inner product s = x_i . x_j over pairs.
//
// A functor returns f(s) and f'(s). With kZeroDiagonal, s_ii is the constant 0.
#pragma once

#include <cmath>

#include "math/elementary.h"

namespace dcpfast::math {

template <class V>
struct Pair {
  V value, slope;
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

// One node's contrastive loss, -log(numerator / denominator + 1e-8), and its two derivatives.
struct ContrastRow {
  double loss, by_numerator, by_denominator;
};

DCPFAST_INLINE ContrastRow contrast_row(double numerator, double denominator) {
  const double share = numerator / denominator, guarded = share + 1e-8;
  const double by_numerator = -1 / (guarded * denominator);
  return {-::log(guarded), by_numerator, -share * by_numerator};
}

}  // namespace dcpfast::math
