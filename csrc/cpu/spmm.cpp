// y = a x. A task owns a run of rows of y.
//
// Where the rows of a large x are each read many times, a band of its columns is taken at a time.
// The band is first copied, so that it fills its cache lines, cache sets and pages evenly.
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/sparse_row.h"

namespace dcpfast::DCPFAST_ISA {
namespace {

// The widest that fits the cache, from eight cache lines down to two.
template <class T>
Index band_width(Csr<T> a, In<T> x) {
  const Index row_bytes = x.cols * sizeof(T);
  if (a.entries < 8 * x.rows || x.rows * row_bytes <= kCacheBytes) return x.cols;
  Index bytes = 8 * kCacheLine;
  while (bytes > 2 * kCacheLine && x.rows * bytes > kCacheBytes) bytes /= 2;
  return 2 * bytes > row_bytes ? x.cols : bytes / sizeof(T);
}

}  // namespace

template <class T>
void spmm(Launch launch, Csr<T> a, In<T> x, Out<T> y) {
  const int threads = threads_for(launch, double(a.entries + a.rows) * (x.cols + 8));
  const auto multiply_into = [&](Index column, In<T> band) {
    parallel_rows(threads, a, [&](Index first, Index end, int) {
      multiply_rows(a, first, end, band, rows_from(y, first).from(0, column));
    });
  };
  prefer_huge_pages(y.data, y.rows * y.cols);
  const Index width = band_width(a, x);
  if (width == x.cols) return multiply_into(0, x);

  const Buffer<T> copy(x.rows * width, 1, Start::kUnset);
  for (Index column = 0; column < x.cols; column += width) {
    const Out<T> band{copy.part(), x.rows, min(width, x.cols - column)};
    parallel_blocks(threads, x.rows, 64, [&](Index first, Index count, Index) {
      for (Index j = first; j < first + count; ++j) {
        for_each_vector<T>(0, band.cols, [&](auto v, Index c) {
          store(band[j] + c, load<decltype(v)>(x[j] + column + c));
        });
      }
    });
    multiply_into(column, band);
  }
}

DCPFAST_INSTANTIATE(spmm);

}  // namespace dcpfast::DCPFAST_ISA
