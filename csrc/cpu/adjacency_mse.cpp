// The inner-product decoder's loss, |link(Z Z') - A|^2 / N^2, and its gradient.
//
// The square expands into a sum over all pairs that ignores the links, a sum over the links, and
// |A|^2. The three cancel as the fit improves, so they are added up in double.
#include "cpu/decoder.h"
#include "cpu/in_double.h"
#include "cpu/kernels.h"
#include "cpu/ranks.h"

namespace dcpfast::DCPFAST_ISA {
namespace {

constexpr Index kBlock = 48;

// Z'Z, as d rows of `stride`. A task sums the upper triangle for a run of nodes, and widens it to
// double after every few blocks.
template <class T>
void gram_matrix(int parts, In<T> z, Tile<double> gram) {
  const Index d = z.cols, stride = gram.stride;
  const Buffer<T> blocks(kBlock * stride, parts), runs(d * stride, parts);
  const Buffer<double> sums(d * stride, parts);
  parallel_blocks(parts, z.rows, 4 * kBlock, [&](Index start, Index nodes, Index part) {
    const Tile<T> block{blocks.part(part), stride}, run{runs.part(part), stride};
    for (Index first = start; first < start + nodes; first += kBlock) {
      const Index count = min(kBlock, start + nodes - first);
      for (Index i = 0; i < count; ++i) memcpy(block[i], z[first + i], d * sizeof(T));
      for (Index top = 0; top < d; top += kTileRows) {
        const Index left = top - top % kLanes<T>;
        multiply<T, Left::kTransposed>(min(kTileRows, d - top), d - left, count, block.from(0, top),
                                       block.from(0, left), run.from(top, left),
                                       first == start ? Write::kAssign : Write::kAdd);
      }
    }
    add_widened(sums.part(part), run.data, d * stride);
  });
  for (Index r = 0; r < d; ++r)
    for (Index c = r; c < d; ++c) gram[r][c] = gram[c][r] = sums.total(r * stride + c);
}

// With the identity link, the sum over all pairs is |Z Z'|^2 = |Z'Z|^2, which is linear in N.
// Returns this rank's part of the squared error less |A|^2, whose gradient is
// 4 Z (Z'Z) - 2 (A + A') Z.
template <class T>
double identity_error(Launch launch, RowRange own, In<T> z, Csr<T> a, Csr<T> a_t, double scale,
                      Out<T> grad) {
  const Index n = z.rows, d = z.cols, stride = round_up(d, kLanes<T>) + kLanes<T>;
  const int threads = threads_for(launch, double(d) * (n * d + a.entries));
  const Buffer<double> gram(d * stride), link_sums(n);
  gram_matrix(threads, z, {gram.part(), stride});
  sum_over_ranks(own, d, d, {gram.part(), stride});

  const Buffer<T> rounded_gram(d * stride), blocks(3 * kBlock * stride, threads);
  for (Index at = 0; at < d * stride; ++at) rounded_gram[at] = gram[at];
  if (grad) prefer_huge_pages(grad.data, n * d);
  for_each_gathered_band(own, z, [&](Index column, In<T> band) {
    parallel_rows(threads, a, [&](Index begin, Index end, int thread) {
      const Index width = band.cols;
      const Tile<T> z_gram{blocks.part(thread), stride};
      const Tile<T> outgoing = z_gram.from(kBlock, 0), incoming = outgoing.from(kBlock, 0);
      for (Index first = begin; first < end; first += kBlock) {
        const Index count = min(kBlock, end - first);
        multiply_rows(a, first, first + count, band, outgoing);
        for (Index i = 0; i < count; ++i)
          link_sums[first + i] += dot_widened(z[first + i] + column, outgoing[i], width);
        if (!grad) continue;
        multiply_rows(a_t, first, first + count, band, incoming);
        multiply<T>(count, width, d, rows_from(z, first), {rounded_gram.part() + column, stride},
                    z_gram, Write::kAssign);
        for (Index i = 0; i < count; ++i) {
          T* const out = grad[first + i] + column;
          for (Index c = 0; c < width; ++c)
            out[c] = T(2 * scale) * (2 * z_gram[i][c] - (outgoing[i][c] + incoming[i][c]));
        }
      }
    });
  });
  const double pairs = own.first == 0 ? dot_widened(gram.part(), gram.part(), d * stride) : 0;
  return pairs - 2 * sum_widened(link_sums.part(), n);
}

// The same for the sigmoid link, which needs every pair.
template <class T>
double sigmoid_error(Launch launch, RowRange own, In<T> z, Csr<T> a, Csr<T> a_t, double scale,
                     Out<T> grad) {
  const Embedding<T> x(own, z, grad);
  const double links = x.sum_links(launch, a, a_t, math::Sigmoid{}, -2);
  const double pairs = sum_pairs<T>(launch, {x.set()}, math::SquaredSigmoid{});
  x.store_gradient(scale);
  return pairs + links;
}

}  // namespace

template <class T>
void adjacency_mse(Launch launch, RowRange own, In<T> z, Csr<T> a, Csr<T> a_t, bool sigmoid,
                   Out<T> loss, Out<T> grad) {
  const double scale = 1 / (double(own.nodes) * own.count);
  double sums[] = {
      dot_widened(a.values, a.values, a.entries),
      (sigmoid ? sigmoid_error<T> : identity_error<T>)(launch, own, z, a, a_t, scale, grad)};
  sum_over_ranks(own, 2, sums);
  const double a_squared = sums[0], error = sums[1] + a_squared;
  // Terms are rounded before they are summed, which shows in a fit this good. It is rare on a
  // sparse graph: it takes nearly as many coordinates as nodes, or sigmoids that are nearly all
  // zero.
  if (sizeof(T) < sizeof(double) && error < a_squared / 2)
    return in_double(adjacency_mse<double>, launch, own, z, a, a_t, sigmoid, loss, grad);
  // A perfect fit can round to just below zero.
  *loss.data = error < 0 ? 0 : error / (double(own.nodes) * own.nodes);
}

DCPFAST_INSTANTIATE(adjacency_mse);

}  // namespace dcpfast::DCPFAST_ISA
