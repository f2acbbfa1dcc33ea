// The cross-entropy of sigmoid(Z Z') against A, and its gradient, as cpu/adjacency_bce.cpp splits
// it: softplus over all pairs, and a correction on the links.
#include "cuda/decoder.cuh"
#include "cuda/kernels.h"

namespace dcpfast::cuda {

// Takes the sum over the links, and writes the loss.
template <class T>
struct StoreEntropy {
  const double* pairs;
  double scale;
  T* loss;
  bool* is_close_fit;  // or null

  __device__ void operator()(Index, double links) const {
    *loss = scale * (*pairs + links);
    if (is_close_fit) *is_close_fit = ::fabs(*pairs + links) < *pairs / 2;
  }
};

template <class T>
void adjacency_bce(const Stream& stream, In<T> z, Csr<T> a, Csr<T> a_t, double pos_weight,
                   Out<T> loss, Out<T> grad) {
  const Index n = z.rows;
  const RowRange all = RowRange::all(n);
  const double scale = 1 / (double(n) * n);
  const Scratch<double> pairs(stream, 1);
  with_enough_digits<T>(stream, all, [&](auto work, const Stream& gated, bool* is_close_fit) {
    using Work = decltype(work);
    // In float32 the first two hold 16 and 64 coordinates, and in float64 the first holds 16.
    using Sizes = std::conditional_t<sizeof(Work) == 4, Teams<1, 4, kWarp>, Teams<2, kWarp>>;
    const Embedding<Work, T> x(gated, all, z, grad);
    x.sum_links(gated, a, a_t, math::LinkEntropy<Work>{Work(pos_weight)}, 1);
    sum_all_pairs_among<Work>(Sizes{}, gated, In<Work>(x.points()), math::Softplus{}, bool(grad),
                              PairTotals{x.pair_values(), x.pulls()});
    x.store_gradient(gated, scale);
    sum_columns(gated, In<double>{x.pair_values(), n, 1}, StoreTo<double>{pairs.data()});
    sum_columns(gated, In<double>{x.link_values(), n, 1},
                StoreEntropy<T>{pairs.data(), scale, loss.data, is_close_fit});
  });
}

DCPFAST_INSTANTIATE(adjacency_bce);

}  // namespace dcpfast::cuda
