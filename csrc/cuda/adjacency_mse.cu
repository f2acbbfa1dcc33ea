// The inner-product decoder's loss, |link(Z Z') - A|^2 / N^2, and its gradient.
//
// The square expands into a sum over all pairs that ignores the links, a sum over the links, and
// |A|^2. The three cancel as the fit improves, so they are added up in double.
#include "cuda/decoder.cuh"
#include "cuda/kernels.h"
#include "cuda/tile.cuh"

namespace dcpfast::cuda {

// The identity link's gradient, 4 Z (Z'Z) - 2 (A + A') Z, in the columns from `column` on that
// `neighbors` has. A block owns a tile of it.
template <class T>
struct GramGradient : Tiled<T> {
  In<T> z;
  In<double> gram, neighbors;
  Index column;
  double scale;
  Out<T> grad;

  __device__ void operator()(typename Tiled<T>::Shared& shared) const {
    const unsigned column_tiles = ceil_div(neighbors.cols, kTile);
    Tiled<T>::sum_tile(shared, RowsOf<T>{{z}, Index{blockIdx.x / column_tiles} * kTile},
                       ColumnsOf<double>{{gram}, column + Index{blockIdx.x % column_tiles} * kTile},
                       Product<T>{}, [&](Index i, Index c, T sum) {
                         if (c - column < neighbors.cols)
                           grad[i][c] = 2 * scale * (2 * sum - neighbors[i][c - column]);
                       });
  }
};

// The terms of a band of columns: those of -2 <Z, A Z>, and then those of |Z'Z|^2.
template <class T>
struct BandTerms {
  In<T> z;
  In<double> gram, neighbors;
  Index column;

  __device__ double operator()(Index at, Index) const {
    const Index width = neighbors.cols, links = z.rows * width;
    if (at >= links) return gram[column][at - links] * gram[column][at - links];  // it is symmetric
    const Index in_z = width == z.cols ? at : at / width * z.cols + column + at % width;
    return -2 * neighbors.data[at] * z.data[in_z];
  }
};

// Writes the loss so far, and carries a band's sum on to the next band.
template <class T>
struct AddBand {
  double* carried;  // what `store` takes for |A|^2
  StoreLoss<T> store;

  __device__ void operator()(Index at, double sum) const {
    store(at, sum);
    *carried += sum;
  }
};

// With the identity link, the sum over all pairs is |Z Z'|^2 = |Z'Z|^2, which is linear in N.
template <class T>
void identity_error(const Stream& stream, RowRange own, In<T> z, Csr<T> a, Csr<T> a_t,
                    AddBand<T> add, double scale, Out<T> grad) {
  const Index n = z.rows, d = z.cols;
  const Scratch<double> gram_scratch(stream, d, d);
  const Out<double> gram = gram_scratch.view();
  sum_over_nodes<double>(stream, Stored<T>{z}, z, Product<double>{}, gram);
  if (own.ranks) own.ranks->sum(gram.data, d * d);
  for_each_gathered_band(stream, own, z, [&](Index column, In<T> band) {
    const Scratch<double> scratch(stream, n, band.cols);
    const Out<double> neighbors = scratch.view();
    multiply<double>(stream, a, band, neighbors, Write::kAssign);
    const Index gram_rows = own.first == 0 ? d : 0;  // it is counted once
    sum_columns_of_ranks(stream, own, (n + gram_rows) * band.cols, 1,
                         BandTerms<T>{z, gram, neighbors, column}, add);
    if (!grad) return;
    multiply<T>(stream, a_t, band, neighbors, Write::kAdd);
    launch(stream, ceil_div(n, kTile) * ceil_div(band.cols, kTile),
           GramGradient<T>{{}, z, gram, neighbors, column, scale, grad});
  });
}

// The sigmoid link needs every pair. Those are computed in Work.
template <class Work, class T>
void sigmoid_error(const Stream& stream, RowRange own, In<T> z, Csr<T> a, Csr<T> a_t,
                   StoreLoss<T> store, double scale, Out<T> grad) {
  const Embedding<Work, T> x(stream, own, z, grad);
  double *const link_sums = x.link_values(), *const pair_sums = x.pair_values();
  const PairTotals totals{pair_sums, x.pulls()};
  x.sum_links(stream, a, a_t, math::Sigmoid{}, -2);
  const math::SquaredSigmoid f{};
  if (grad) sum_all_pairs<true, true, Work>(stream, x.points(), f, nullptr, totals);
  else sum_all_pairs<true, false, Work>(stream, x.points(), f, nullptr, totals);
  x.store_gradient(stream, scale);
  sum_columns_of_ranks(
      stream, own, z.rows, 1,
      [=] __device__(Index i, Index) { return pair_sums[i] - 2 * link_sums[i]; }, store);
}

template <class T>
void adjacency_mse(const Stream& stream, RowRange own, In<T> z, Csr<T> a, Csr<T> a_t, bool sigmoid,
                   Out<T> loss, Out<T> grad) {
  const Scratch<double> a_squared(stream, 1);
  sum_squared_entries(stream, own, a, a_squared.data());
  StoreLoss<T> store{a_squared.data(), 1 / (double(own.nodes) * own.nodes), loss.data, nullptr};
  const double scale = 1 / (double(own.nodes) * own.count);
  if (!sigmoid)
    return identity_error(stream, own, z, a, a_t, {a_squared.data(), store}, scale, grad);
  with_enough_digits<T>(stream, own, [&](auto work, const Stream& gated, bool* is_close_fit) {
    store.is_close_fit = is_close_fit;
    sigmoid_error<decltype(work)>(gated, own, z, a, a_t, store, scale, grad);
  });
}

DCPFAST_INSTANTIATE(adjacency_mse);

}  // namespace dcpfast::cuda
