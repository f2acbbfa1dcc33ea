// Each row's nearest center, and the steps of k-means. No table of distances is stored.
//
// A lane holds one row, and subtracts before it squares. So a row's result is the same in any
// batch, and a far origin costs no digits.
#include "cpu/kernels.h"
#include "cpu/panels.h"

namespace dcpfast::DCPFAST_ISA {
namespace {

template <class T>
struct Nearest {
  T squares[kBlockNodes], centers[kBlockNodes];  // T holds a center's number exactly
};

// For the `count` rows of a panel. A tie goes to the first center.
template <class T>
Nearest<T> nearest_in_block(Tile<const T> panel, Index count, In<T> centers, const T* scales) {
  using V = Vec<T>;
  Nearest<T> best;
  for (Index i = 0; i < kBlockNodes; ++i)
    best.squares[i] = math::Format<T>::kInfinity, best.centers[i] = 0;
  alignas(kCacheLine) T table[kTileRows * kBlockNodes];
  const Tile<T> squares{table, kBlockNodes};
  for (Index first = 0; first < centers.rows; first += kTileRows) {
    const Index some = min(kTileRows, centers.rows - first);
    multiply<T, Left::kAsIs, SquaredDifference>(
        some, count, centers.cols, rows_from(centers, first), panel, squares, Write::kAssign);
    for (Index i = 0; i < count; i += kLanes<T>) {
      V least = load<V>(best.squares + i), center = load<V>(best.centers + i);
      for (Index k = 0; k < some; ++k) {
        const V square = load<V>(squares[k] + i) * (scales ? scales[first + k] : 1);
        center = square < least ? splat<V>(first + k) : center;
        least = square < least ? square : least;
      }
      store(best.squares + i, least);
      store(best.centers + i, center);
    }
  }
  return best;
}

}  // namespace

template <class T>
void nearest(Launch launch, In<T> rows, In<T> centers, In<T> scales, Out<Column> found,
             Out<T> squares) {
  const int parts = threads_for(launch, double(rows.rows) * rows.cols * centers.rows / kLanes<T>);
  const Panels<T> panels(rows.cols, parts);
  parallel_blocks(parts, rows.rows, kBlockNodes, [&](Index first, Index count, Index part) {
    const Nearest<T> best =
        nearest_in_block<T>(panels.load(part, rows, first, count), count, centers, scales.data);
    for (Index i = 0; i < count; ++i)
      found.data[first + i] = best.centers[i], squares.data[first + i] = best.squares[i];
  });
}

// A task owns a share of the rows, and sums of its own. The shares do not depend on the threads.
template <class T>
void lloyd(Launch launch, In<T> rows, In<T> weights, Index runs, Index steps, double tolerance,
           Out<T> centers, Out<double> sums) {
  const Index k = centers.rows / runs, width = rows.cols, blocks = ceil_div(rows.rows, kBlockNodes);
  const int threads = threads_for(launch, double(rows.rows) * width * centers.rows / kLanes<T>);
  const Index shares = min(min(ceil_div(blocks, 8), ceil_div(rows.rows, 4 * k)), 64);
  const Index groups = min(runs, ceil_div(threads, shares));  // of runs, to keep the threads busy
  const Panels<T> panels(width, threads);
  const Buffer<double> partial(sums.rows * width, shares, Start::kUnset);
  const Buffer<bool> has_ended(runs);

  const auto sum_share = [&](Index task, int thread) {
    const Index share = task / groups, group = task % groups;
    const Out<double> own{partial.part(share), sums.rows, width};
    for (Index run = group; run < runs; run += groups)
      memset(own[run * k], 0, k * width * sizeof(double));
    for (Index block = blocks * share / shares; block < blocks * (share + 1) / shares; ++block) {
      const Index first = block * kBlockNodes, count = min(kBlockNodes, rows.rows - first);
      const Tile<T> panel = panels.load(thread, rows, first, count);
      for (Index run = group; run < runs; run += groups) {
        if (has_ended[run]) continue;
        const Nearest<T> best =
            nearest_in_block<T>(panel, count, {centers[run * k], k, centers.cols}, nullptr);
        for (Index i = 0; i < count; ++i) {
          double* const sum = own[run * k + Index(best.centers[i])];
          const double weight = weights.data[first + i];
          for_each_vector<double>(0, width, [&](auto v, Index c) {
            add_to(sum + c, weight * load_widened<decltype(v)>(rows[first + i] + c));
          });
        }
      }
    }
  };
  const auto move_centers = [&](Index run) {
    double moved = 0;
    for (Index center = run * k; center < (run + 1) * k; ++center) {
      for (Index c = 0; c < width; ++c) sums[center][c] = partial.total(center * width + c);
      const double mass = sums[center][centers.cols];
      for (Index c = 0; mass > 0 && c < centers.cols; ++c) {
        const double mean = sums[center][c] / mass, step = mean - centers[center][c];
        centers[center][c] = mean, moved += step * step;
      }
    }
    return moved;
  };
  for (Index step = 0, ended = 0; step < steps && ended < runs; ++step) {
    parallel_for(threads, shares * groups, sum_share);
    for (Index run = 0; run < runs; ++run)
      if (!has_ended[run]) ended += has_ended[run] = !(move_centers(run) > tolerance);
  }
}

DCPFAST_INSTANTIATE(nearest);
DCPFAST_INSTANTIATE(lloyd);

}  // namespace dcpfast::DCPFAST_ISA
