// The sampled dense product: products[e] = left[i] . right[j] for each entry e = (i, j) of a.
//
// A team owns a few consecutive entries, wherever the rows end, so a hub stalls nothing and each
// product has one writer. Its lanes lie across the two rows, so that their loads coalesce.
#include "cuda/kernels.h"
#include "cuda/sparse_rows.cuh"

namespace dcpfast::cuda {

template <int n, class T>
void sample_packs(const Stream& stream, Csr<T> a, In<T> left, In<T> right, T* products) {
  constexpr Index kRun = 16;  // entries that share one search for their first row
  const auto sample_run = [=] __device__(Team team, Index run) {
    Index row = row_of_entry(a, run * kRun);
#pragma unroll 1
    for (Index entry = run * kRun; entry < least(a.entries, (run + 1) * kRun); ++entry) {
      if (entry >= a.offsets[row + 1])  // it steps to the next row, but searches past empty ones
        row = entry < a.offsets[row + 2] ? row + 1 : row_of_entry(a, entry);
      const T share = dot_packs<T, n>(left[row], right[a.columns[entry]], team.lane * n, left.cols,
                                      team.size * n);
      const T product = team.sum(share);
      if (team.lane == 0) products[entry] = product;
    }
  };
  for_each_team(stream, ceil_div(a.entries, kRun), team_shift_for(left.cols), sample_run);
}

template <class T>
void sddmm(const Stream& stream, Csr<T> a, In<T> left, In<T> right, Out<T> products) {
  if (left.cols % kPack<T> != 0) return sample_packs<1>(stream, a, left, right, products.data);
  const Aligned<T> aligned_left(stream, left), aligned_right(stream, right);
  sample_packs<kPack<T>>(stream, a, aligned_left.view(), aligned_right.view(), products.data);
}

DCPFAST_INSTANTIATE(sddmm);

}  // namespace dcpfast::cuda
