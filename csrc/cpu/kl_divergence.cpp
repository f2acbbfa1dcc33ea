// KL(P || Q) / N and its gradients. Rows play no part, so both matrices are read as flat arrays.
#include "cpu/buffer.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "math/kl.h"

namespace dcpfast::DCPFAST_ISA {
namespace {

constexpr Index kBlock = 256;

}  // namespace

template <class T>
void kl_divergence(Launch launch, In<T> p, In<T> q, Out<T> loss) {
  const Index size = p.rows * p.cols;
  const int parts = threads_for(launch, 8.0 * size);
  const Buffer<double> sums(1, parts);
  parallel_blocks(parts, size, kBlock, [&](Index first, Index count, Index part) {
    T terms[kBlock];
    for_each_vector<T>(0, count, [&](auto v, Index at) {
      using V = decltype(v);
      store(terms + at, math::kl_term(load<V>(p.data + first + at), load<V>(q.data + first + at)));
    });
    *sums.part(part) += sum_widened(terms, count);  // terms of both signs, which mostly cancel
  });
  *loss.data = sums.total() / p.rows;
}

template <class T>
void kl_divergence_backward(Launch launch, In<T> p, In<T> q, In<T> grad_loss, Out<T> grad_p,
                            Out<T> grad_q) {
  const Index size = p.rows * p.cols;
  const T scale = *grad_loss.data / double(p.rows);
  const int parts = threads_for(launch, 8.0 * size);
  prefer_huge_pages(grad_p.data, size);
  prefer_huge_pages(grad_q.data, size);
  parallel_blocks(parts, size, kBlock, [&](Index first, Index count, Index) {
    for_each_vector<T>(first, first + count, [&](auto v, Index at) {
      using V = decltype(v);
      const V p_at = load<V>(p.data + at), q_at = load<V>(q.data + at);
      store(grad_p.data + at, scale * math::kl_term_by_p(p_at, q_at));
      store(grad_q.data + at, scale * math::kl_term_by_q(p_at, q_at));
    });
  });
}

DCPFAST_INSTANTIATE(kl_divergence);
DCPFAST_INSTANTIATE(kl_divergence_backward);

}  // namespace dcpfast::DCPFAST_ISA
