// One entry's share of KL(P || Q), and DEC's target distribution.
#pragma once

#include "math/elementary.h"

namespace dcpfast::math {

// log(p / q) for p > 0: infinite at q = 0, and NaN where either is negative.
template <class V>
DCPFAST_INLINE V log_odds(V p, V q) {
  using F = Format<Scalar<V>>;
  constexpr Scalar<V> lift = 4 * F::kIntegerScale;  // makes every denormal a normal number
  const V result = q == 0 ? splat<V>(F::kInfinity) : log_ratio(p * lift, q * lift);
  return (p >= 0) & (q >= 0) ? result : splat<V>(F::kNan);
}

// p log(p / q), with 0 log 0 = 0.
template <class V>
DCPFAST_INLINE V kl_term(V p, V q) {
  return p == 0 ? q * 0 : p * log_odds(p, q);
}

// Its derivatives. An entry with p = 0 is absent from the sum and has none.
template <class V>
DCPFAST_INLINE V kl_term_by_p(V p, V q) {
  return p == 0 ? V{} : log_odds(p, q) + 1;
}

template <class V>
DCPFAST_INLINE V kl_term_by_q(V p, V q) {
  return p == 0 ? V{} : -p / q;
}

// The target is p_k = q_k r_k, where r_k is q_k / frequency_k over a normalizer for the row.
// A cluster that nothing is assigned to gets p = 0.
template <class T>
DCPFAST_INLINE T inverse_frequency(T frequency) {
  return frequency < Format<T>::kSmallest ? 0 : 1 / frequency;
}

// p log(p / q) - p + q for p = q r. The extra terms sum to zero over a row; they cancel the
// rounding of the two normalizers, which would otherwise swamp a small divergence.
template <class V>
DCPFAST_INLINE V balanced_kl_term(V q, V r) {
  const V r_log_r = r < 2 * Format<Scalar<V>>::kSmallest ? V{} : r * log_ratio(r, splat<V>(1));
  return q * (r_log_r - (r - 1));
}

}  // namespace dcpfast::math
