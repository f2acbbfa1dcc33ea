// y = a x. A task owns what it writes of y.
//
// Where the rows of a large x are each read many times, a band of its columns is taken at a time.
// The band is first copied, so that it fills its cache lines, cache sets and pages evenly.
#include "cpu/kernels.h"
#include "cpu/parallel.h"
#include "cpu/sparse_row.h"

namespace dcpfast::DCPFAST_ISA {
namespace {

// Whether a core reaches only a part of the last cache. Intel's cores share all of it, and read a
// band that misses their own cache no faster than whole rows.
bool has_split_cache() {
#if defined(__x86_64__)
  return __builtin_cpu_is("amd");
#else
  return false;
#endif
}

// The widest that fits the cache, from eight cache lines down to two.
template <class T>
Index band_width(Csr<T> a, In<T> x) {
  const Index row_bytes = x.cols * sizeof(T);
  if (a.entries < 8 * x.rows || x.rows * row_bytes <= kCacheBytes) return x.cols;
  Index bytes = 8 * kCacheLine;
  while (bytes > 2 * kCacheLine && x.rows * bytes > kCacheBytes) bytes /= 2;
  const bool repays_a_copy = x.rows * bytes <= kCacheBytes || has_split_cache();
  return 2 * bytes > row_bytes || !repays_a_copy ? x.cols : bytes / sizeof(T);
}

template <class T>
void copy_band(In<T> x, Index column, Index first, Index end, Out<T> band) {
  for (Index j = first; j < end; ++j) {
    for_each_vector<T>(0, band.cols, [&](auto v, Index c) {
      store(band[j] + c, load<decltype(v)>(x[j] + column + c));
    });
  }
}

// For bands that fit a core's cache. Each thread makes its own copy, and reads no other core's.
template <class T>
void multiply_own_bands(int threads, Csr<T> a, In<T> x, Index width, Out<T> y) {
  const Index bands = ceil_div(x.cols, width), runs = ceil_div(threads, bands);
  const Buffer<T> copies(x.rows * width, threads, Start::kUnset);
  parallel_for(threads, bands * runs, [&](Index task, int thread) {
    const Index column = task / runs * width, run = task % runs, first = first_row(a, run, runs);
    const Out<T> band{copies.part(thread), x.rows, min(width, x.cols - column)};
    copy_band(x, column, 0, x.rows, band);
    multiply_rows<T>(a, first, first_row(a, run + 1, runs), band,
                     rows_from(y, first).from(0, column));
  });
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
  if (x.rows * width * Index(sizeof(T)) <= kCacheBytes)
    return multiply_own_bands(threads, a, x, width, y);

  const Buffer<T> copy(x.rows * width, 1, Start::kUnset);
  for (Index column = 0; column < x.cols; column += width) {
    const Out<T> band{copy.part(), x.rows, min(width, x.cols - column)};
    parallel_blocks(threads, x.rows, 64, [&](Index first, Index count, Index) {
      copy_band(x, column, first, first + count, band);
    });
    multiply_into(column, band);
  }
}

DCPFAST_INSTANTIATE(spmm);

}  // namespace dcpfast::DCPFAST_ISA
