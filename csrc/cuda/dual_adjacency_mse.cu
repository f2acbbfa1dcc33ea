// The loss of a sum of decoders, |sigmoid(Z Z') + sigmoid(W W') - A|^2 / N^2, and its gradients.
//
// One sweep takes Z and W side by side. The sum over the links is linear in the sigmoids, so each
// embedding has its own.
#include "cuda/decoder.cuh"
#include "cuda/kernels.h"

namespace dcpfast::cuda {

template <class Work, class T>
void dual_error(const Stream& stream, In<T> z, In<T> w, Csr<T> a, Csr<T> a_t, StoreLoss<T> store,
                Out<T> grad_z, Out<T> grad_w) {
  // In float32 the first two hold 64 and 128 coordinates, and in float64 the first holds 64.
  using Sizes = std::conditional_t<sizeof(Work) == 4, Teams<4, 8, kWarp>, Teams<8, kWarp>>;
  const RowRange all = RowRange::all(z.rows);
  const Embedding<Work, T> x(stream, all, z, grad_z), y(stream, all, w, grad_w);
  const double *const z_links = x.link_values(), *const w_links = y.link_values();
  double* const pairs = x.pair_values();
  x.sum_links(stream, a, a_t, math::Sigmoid{}, -2);
  y.sum_links(stream, a, a_t, math::Sigmoid{}, -2);
  sum_all_pairs_among<Work>(Sizes{}, stream, SideBySide<Work>(x.points(), y.points()),
                            math::SquaredSigmoidSum{}, bool(grad_z),
                            DualTotals{pairs, {x.pulls(), y.pulls()}});
  x.store_gradient(stream, store.scale);
  y.store_gradient(stream, store.scale);
  sum_columns(
      stream, z.rows, 1,
      [=] __device__(Index i, Index) { return pairs[i] - 2 * (z_links[i] + w_links[i]); }, store);
}

template <class T>
void dual_adjacency_mse(const Stream& stream, In<T> z, In<T> w, Csr<T> a, Csr<T> a_t, Out<T> loss,
                        Out<T> grad_z, Out<T> grad_w) {
  const RowRange all = RowRange::all(z.rows);
  const Scratch<double> a_squared(stream, 1);
  sum_squared_entries(stream, all, a, a_squared.data());
  const double scale = 1 / (double(z.rows) * z.rows);
  with_enough_digits<T>(stream, all, [&](auto work, const Stream& gated, bool* is_close_fit) {
    const StoreLoss<T> store{a_squared.data(), scale, loss.data, is_close_fit};
    dual_error<decltype(work)>(gated, z, w, a, a_t, store, grad_z, grad_w);
  });
}

DCPFAST_INSTANTIATE(dual_adjacency_mse);

}  // namespace dcpfast::cuda
