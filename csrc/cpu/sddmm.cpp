// The sampled dense product: products[e] = left[i] . right[j] for each entry e = (i, j) of a.
// Likewise the squared distance between those two rows.
//
// A task owns a run of rows, and so a run of the products. A stripe of left[i] stays in registers
// while the scattered rows of right pass by, each asked for ahead of its turn.
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/sparse_row.h"

namespace dcpfast::DCPFAST_ISA {
namespace {

// Adds one stripe's share to the products of the rows [first, end). The first stripe starts them.
template <class Term, class T, class V, int vectors>
void add_stripe(Stripe<V, vectors> stripe, Csr<T> a, Index first, Index end, In<T> left,
                In<T> right, T* products) {
  constexpr Index kAhead = 24;
  const bool is_cached = right.rows * right.cols * Index(sizeof(T)) <= kCacheBytes;
  const Index ahead_until = is_cached ? 0 : a.entries - kAhead;
  // The final vector may overlap its neighbor, which has already counted those lanes.
  const Index overlap = stripe.first + (vectors - 1) * kLanesOf<V> - stripe.last;
  const V is_counted = first_lanes(splat<V>(1), overlap);
  for (Index i = first; i < end; ++i) {
    V left_i[vectors];
#pragma GCC unroll 8
    for (int v = 0; v < vectors; ++v) left_i[v] = load<V>(left[i] + stripe.at(v));
    for (Index e = a.offsets[i], row_end = a.offsets[i + 1]; e < row_end; ++e) {
      if (e < ahead_until) stripe.prefetch(right[a.columns[e + kAhead]]);
      const T* right_j = right[a.columns[e]];
      V sum = Term::add(V{}, left_i[vectors - 1], load<V>(right_j + stripe.last));
      sum = is_counted > 0 ? V{} : sum;
#pragma GCC unroll 8
      for (int v = 0; v < vectors - 1; ++v)
        sum = Term::add(sum, left_i[v], load<V>(right_j + stripe.at(v)));
      products[e] = stripe.first == 0 ? sum_lanes(sum) : products[e] + sum_lanes(sum);
    }
  }
}

template <class Term, class T>
void sum_terms(Launch launch, Csr<T> a, In<T> left, In<T> right, Out<T> products) {
  const int threads = threads_for(launch, double(a.entries + a.rows) * (left.cols + 8));
  prefer_huge_pages(products.data, a.entries);
  parallel_rows(threads, a, [&](Index first, Index end, int) {
    for_each_stripe<T>(left.cols, [&](auto stripe) {
      add_stripe<Term>(stripe, a, first, end, left, right, products.data);
    });
  });
}

}  // namespace

template <class T>
void sddmm(Launch launch, Csr<T> a, In<T> left, In<T> right, Out<T> products) {
  sum_terms<Product>(launch, a, left, right, products);
}

template <class T>
void link_lengths(Launch launch, Csr<T> a, In<T> left, In<T> right, Out<T> squares) {
  sum_terms<SquaredDifference>(launch, a, left, right, squares);
}

DCPFAST_INSTANTIATE(sddmm);
DCPFAST_INSTANTIATE(link_lengths);

}  // namespace dcpfast::DCPFAST_ISA
