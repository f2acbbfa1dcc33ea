// The monomials of math/monomials.h, a band at a time, so that memory does not grow with their
// number.
#pragma once

#include "cuda/points.cuh"
#include "math/monomials.h"

namespace dcpfast::cuda {

// Some consecutive monomials, with a row of factors and a weight for each.
template <class T>
struct Band {
  Points<T> x;
  math::Series<T> p;
  Out<Column> factors;
  T* weights;

  __device__ T factor(Index i, Column c) const { return c < x.d ? x[i][c] : 1; }

  // Monomial m of point i, times the point's weight if there are any.
  __device__ T at(Index i, Index m, const T* node_weights) const {
    T product = node_weights ? node_weights[i] : 1;
#pragma unroll 1
    for (int k = 0; k < factors.cols; ++k) product *= factor(i, factors[m][k]);
    return product;
  }
};

template <class T>
void list_band(const Stream& stream, Band<T> band, Index first) {
  for_each(stream, band.factors.rows, [=] __device__(Index m) {
    band.p.list_factors(first + m, band.factors[m]);
    band.weights[m] = band.p.weight(band.factors[m]);
  });
}

// Calls body(band) for bands of up to `width` monomials that cover those from `first` to `end`.
template <class T, class Body>
void for_each_band(const Stream& stream, Points<T> x, math::Series<T> p, Index first, Index end,
                   Index width, Body body) {
  const Scratch<Column> factors(stream, width, p.degree());
  const Scratch<T> weights(stream, width);
  for (; first < end; first += width) {
    const Band<T> band{
        x, p, {factors.data(), least(width, end - first), p.degree()}, weights.data()};
    list_band(stream, band, first);
    body(band);
  }
}

}  // namespace dcpfast::cuda
