// DEC's target: one pass over q for its column sums, and one to write p.
#include "cpu/assignment.h"
#include "cpu/kernels.h"
#include "cpu/parallel.h"

namespace dcpfast::DCPFAST_ISA {
namespace {

// There is too little arithmetic here to pay for transposing rows of this length or more.
constexpr Index kLongRow = 12;

template <class T>
void write_row(Index clusters, const T* q, const T* inverse_frequencies, T* p) {
  const auto weights = [&](auto v, Index k) {
    using V = decltype(v);
    return load<V>(q + k) * (load<V>(q + k) * load<V>(inverse_frequencies + k));
  };
  double total = 0;
  for_each_vector<T>(0, clusters, [&](auto v, Index k) { total += sum_lanes(weights(v, k)); });
  for_each_vector<T>(0, clusters, [&](auto v, Index k) { store(p + k, weights(v, k) / T(total)); });
}

}  // namespace

template <class T>
void target_distribution(Launch launch, In<T> q, Out<T> p) {
  const Index clusters = q.cols;
  const int parts = threads_for(launch, 4.0 * q.rows * clusters);
  const Buffer<double> sums(clusters, parts);
  parallel_blocks(parts, q.rows, kBlockNodes, [&](Index first, Index count, Index part) {
    add_frequencies(q, first, count, sums.part(part));
  });
  const Buffer<T> frequencies(clusters);
  for (Index k = 0; k < clusters; ++k) frequencies[k] = sums.total(k);
  const Target<T> target(frequencies.part(), clusters);

  prefer_huge_pages(p.data, p.rows * p.cols);
  if (clusters >= kLongRow) {
    return parallel_blocks(parts, q.rows, kBlockNodes, [&](Index first, Index count, Index) {
      for (Index i = first; i < first + count; ++i)
        write_row(clusters, q[i], target.inverse_frequencies(), p[i]);
    });
  }
  const Panels<T> panels(clusters, parts);
  parallel_blocks(parts, q.rows, kBlockNodes, [&](Index first, Index count, Index part) {
    const Tile<T> panel = panels.load(part, q, first, count);
    for (Index i = 0; i < count; i += kLanes<T>) {
      target.for_each_ratio(panel, i,
                            [&](Index k, auto q_k, auto r_k) { store(panel[k] + i, q_k * r_k); });
    }
    transpose<T>(clusters, count, panel, rows_from(p, first));
  });
}

DCPFAST_INSTANTIATE(target_distribution);

}  // namespace dcpfast::DCPFAST_ISA
