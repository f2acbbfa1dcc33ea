// What the inner-product decoders share. Each sums over all pairs as if there were no links, and
// corrects that on the links.
#pragma once

#include "cuda/all_pairs.cuh"
#include "cuda/linked_pairs.cuh"
#include "cuda/ranks.cuh"

namespace dcpfast::cuda {

// An embedding as points in Work, with their totals. The gradient may be left out.
template <class Work, class T>
struct Embedding : PairMemory<Work> {
  const Out<T> grad;

  Embedding(const Stream& stream, RowRange own, In<T> z, Out<T> grad)
      : PairMemory<Work>(stream, own, z.cols, bool(grad)), grad(grad) {
    this->start(stream, Entries<T>{z});
  }

  // Sums a_ij f(z_i . z_j) into the link values, and `factor` times its gradient into the pulls.
  // It comes before any other sum.
  template <class F>
  void sum_links(const Stream& stream, Csr<T> a, Csr<T> a_t, F f, double factor) const {
    const Out<double> pulls = this->pulls();
    sum_linked_pairs<Work>(stream, this->points(), a, f, nullptr, {this->link_values(), pulls});
    if (!grad) return;
    sum_linked_pairs<Work>(stream, this->points(), a_t, f, nullptr, {nullptr, pulls});
    if (factor == 1) return;
    for_each(stream, pulls.rows * pulls.cols,
             [=] __device__(Index at) { pulls.data[at] *= factor; });
  }

  void store_gradient(const Stream& stream, double scale) const {
    const Out<double> pulls = this->pulls();
    const Out<T> out = grad;  // a lambda would capture the member through a host pointer
    for_each(stream, out.rows * out.cols, [=] __device__(Index at) {
      out.data[at] = scale * pulls[at / out.cols][at % out.cols];
    });
  }
};

template <class T>
void sum_squared_entries(const Stream& stream, RowRange own, Csr<T> a, double* sum) {
  sum_columns_of_ranks(
      stream, own, a.entries, 1,
      [=] __device__(Index entry, Index) { return double(a.values[entry]) * a.values[entry]; },
      StoreTo<double>{sum});
}

// Takes the squared error less |A|^2, and writes the loss.
template <class T>
struct StoreLoss {
  const double* a_squared;
  double scale;
  T* loss;
  bool* is_close_fit;  // or null

  __device__ void operator()(Index, double sum) const {
    const double error = sum + *a_squared;
    *loss = error < 0 ? 0 : scale * error;  // a perfect fit can round to just below zero
    if (is_close_fit) *is_close_fit = error < *a_squared / 2;
  }
};

// Calls run(a number of the type to work in, stream, is_close_fit).
//
// Terms are rounded before they are summed, which shows in a close fit. Only the device knows if
// this is one, so in float32 a run in double is always queued, and nearly always returns at once.
// Ranks wait for the answer instead, since that run would gather all points again.
template <class T, class Run>
void with_enough_digits(const Stream& stream, RowRange own, Run run) {
  if constexpr (sizeof(T) == sizeof(double)) {
    run(T{}, stream, nullptr);
  } else {
    const Scratch<bool> is_close_fit(stream, 1);
    run(T{}, stream, is_close_fit.data());
    if (own.ranks && !own.ranks->read(is_close_fit.data())) return;
    run(double{}, stream.only_if(is_close_fit.data()), nullptr);
  }
}

}  // namespace dcpfast::cuda
