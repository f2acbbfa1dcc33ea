// Student's t kernel: w = closeness^((dof + 1) / 2), with closeness = 1 / (1 + distance^2 / dof).
#pragma once

#include "math/elementary.h"

namespace dcpfast::math {

template <class T>
struct StudentT {
  T dof;

  // With one degree of freedom the weight is the closeness itself.
  DCPFAST_INLINE bool is_cauchy() const { return dof == 1; }

  template <class V>
  DCPFAST_INLINE V closeness(V squared_distance) const {
    return dof / (dof + squared_distance);
  }

  // The weight relative to that of the row's nearest center, so that a row never underflows whole.
  template <class V>
  DCPFAST_INLINE V relative_weight(V closeness, V nearest) const {
    return exp2(log_ratio(closeness, nearest) * ((dof + 1) * T(kLog2E / 2)));
  }

  // The gradient of log w by z is this times (z - center).
  template <class V>
  DCPFAST_INLINE V log_slope(V closeness) const {
    return closeness * (-(dof + 1) / dof);
  }
};

}  // namespace dcpfast::math
