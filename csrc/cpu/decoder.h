// What the inner-product decoders share. Each sums over all pairs as if there were no links, and
// corrects that on the links. A sum that is returned covers the own rows.
#pragma once

#include "cpu/all_pairs.h"
#include "cpu/linked_pairs.h"

namespace dcpfast::DCPFAST_ISA {

// An embedding as points, and the pulls that make its gradient, unless that is left out.
template <class T>
class Embedding {
 public:
  Embedding(RowRange own, In<T> z, Out<T> grad)
      : x_(own, z.cols), grad_(grad), pulls_(grad ? z.rows * z.cols : 0) {
    for (Index i = 0; i < z.rows; ++i) memcpy(x_[own.first + i], z[i], x_.d * sizeof(T));
    x_.gather();
  }
  Embedding(In<T> z, Out<T> grad) : Embedding(RowRange::all(z.rows), z, grad) {}

  PointSet<T> set() const { return {x_, grad_ ? pulls_.part() : nullptr}; }

  // Returns factor sum_ij a_ij f(z_i . z_j), and adds its gradient to the pulls.
  template <class F>
  double sum_links(Launch launch, Csr<T> a, Csr<T> a_t, F f, T factor) const {
    const Buffer<T> weights(x_.n);
    for (Index i = 0; i < x_.n; ++i) weights[i] = factor;
    const Buffer<double> sums(a.rows);
    sum_linked_pairs<T>(launch, x_, a, f, weights.part(), {sums.part(), set().pulls});
    if (grad_) sum_linked_pairs<T>(launch, x_, a_t, f, weights.part(), {nullptr, set().pulls});
    return factor * sum_widened(sums.part(), a.rows);
  }

  void store_gradient(double scale) const {
    for (Index at = 0; grad_ && at < grad_.rows * x_.d; ++at) grad_.data[at] = scale * pulls_[at];
  }

 private:
  const Points<T> x_;
  const Out<T> grad_;
  const Buffer<double> pulls_;
};

// Returns the sum of f over all pairs, and adds its gradient to the pulls of each set.
template <class T, int kSets, class F>
double sum_pairs(Launch launch, const PointSet<T> (&sets)[kSets], F f) {
  const RowRange own = sets[0].x.own;
  const Buffer<T> ones(own.nodes + kLanes<T>);
  for (Index i = 0; i < own.nodes; ++i) ones[i] = 1;
  const Buffer<double> sums(own.count);
  if (sets[0].pulls)
    AllPairs<true, true, kSets, T, F>(launch, sets, f, ones.part(), sums.part()).run();
  else AllPairs<true, false, kSets, T, F>(launch, sets, f, nullptr, sums.part()).run();
  return sum_widened(sums.part(), own.count);
}

}  // namespace dcpfast::DCPFAST_ISA
