// KL(P || Q) / N and its gradients. Rows play no part, so both matrices are read as flat arrays.
#include "cuda/kernels.h"
#include "cuda/reduce.cuh"
#include "math/kl.h"

namespace dcpfast::cuda {

template <class T>
void kl_divergence(const Stream& stream, In<T> p, In<T> q, Out<T> loss) {
  sum_columns(
      stream, p.rows * p.cols, 1,
      [=] __device__(Index at, Index) { return math::kl_term(p.data[at], q.data[at]); },
      StoreTo<T>{loss.data, 1.0 / p.rows});
}

template <class T>
void kl_divergence_backward(const Stream& stream, In<T> p, In<T> q, In<T> grad_loss, Out<T> grad_p,
                            Out<T> grad_q) {
  const double per_row = 1.0 / p.rows;
  for_each(stream, p.rows * p.cols, [=] __device__(Index at) {
    const T scale = *grad_loss.data * per_row, p_at = p.data[at], q_at = q.data[at];
    grad_p.data[at] = scale * math::kl_term_by_p(p_at, q_at);
    grad_q.data[at] = scale * math::kl_term_by_q(p_at, q_at);
  });
}

DCPFAST_INSTANTIATE(kl_divergence);
DCPFAST_INSTANTIATE(kl_divergence_backward);

}  // namespace dcpfast::cuda
