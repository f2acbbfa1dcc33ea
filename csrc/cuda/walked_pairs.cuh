// The sums of linked_pairs.cuh for G = a^hops, or a + ... + a^hops, without storing G.
//
// Powers of a sparse matrix fill up within a few hops, so G is made 512 rows at a time: a walk
// starts from each of those rows, and every hop is a sparse product with an N x 512 panel. A flag
// for each pack says whether a walk has reached it, which spares loading and storing zeros while
// the neighborhoods are small. The sweep then weights its pairs by the finished panel.
// A rank's panels are as much narrower as its share of the nodes is smaller.
#pragma once

#include "cuda/sparse_rows.cuh"
#include "cuda/sweep.cuh"

namespace dcpfast::cuda {

// weights[node][walk], of which only the packs that are marked in `reached` have been written.
template <class T>
struct Panel {
  Out<T> weights;
  Out<bool> reached;
};

template <class T>
struct Walked {
  In<T> panel;
  Index first_row;
  const T* weights;  // null stands for ones

  __device__ T column(Index j) const { return weights ? weights[j] : 1; }
  __device__ T row(Index) const { return 0; }
  __device__ math::Pair<T> pair(Index i, Index j, T, T w_j) const {
    const T g_ij = panel[j][i - first_row];
    return {g_ij, g_ij * w_j};
  }
};

// One hop of the walks from rows first, first + 1, ... With `start`, they also start anew, which
// before every hop is Horner's rule for the sum of powers. The last hop writes its zeros too.
template <class T>
void hop(const Stream& stream, Csr<T> a_t, Index first, Index count, bool start, bool is_last,
         Panel<T> from, Panel<T> to) {
  sum_rows<Pack<T>>(
      stream, a_t, ceil_div(count, kPack<T>),
      [=] __device__(Index, Index entry, Index pack) {
        const Index node = a_t.columns[entry], walk = pack * kPack<T>;
        const bool is_reached = from.reached && from.reached[node][pack];
        Pack<T> weights = is_reached ? Pack<T>::load(from.weights[node] + walk) : Pack<T>{};
        const Column own = start ? node - first - walk : -1;
#pragma unroll
        for (int at = 0; at < kPack<T>; ++at) weights[at] += at == own;
        return weights.times(a_t.values[entry]);
      },
      [=] __device__(Index node, Index pack, Pack<T> sum) {
        bool is_reached = false;
#pragma unroll
        for (int at = 0; at < kPack<T>; ++at) is_reached |= sum[at] != 0;
        to.reached[node][pack] = is_reached;
        if (is_reached || is_last) sum.store(to.weights[node] + pack * kPack<T>);
      });
}

// Takes the transpose of a, whose rows list where a walk can come from.
template <class T, class F>
void sum_walked_pairs(const Stream& stream, Points<T> x, Csr<T> a_t, Index hops, bool cumulative,
                      F f, const T* weights, PairTotals totals) {
  const RowRange own = x.own;
  const Index n = x.rows, most = round_up(ceil_div(512 * own.count, n), kWarp);
  const Index walks = least(most, round_up(own.count, kPack<T>));
  const Scratch<T> panels(stream, 2 * n, walks);
  const Scratch<bool> flags(stream, 2 * n, walks / kPack<T>);
  const auto panel_after = [&](Index hops_done) {
    const Index top = hops_done % 2 * n;
    return Panel<T>{{panels.view()[top], n, walks}, {flags.view()[top], n, walks / kPack<T>}};
  };
  for (Index first = own.first; first < own.end(); first += walks) {
    const Index count = least(walks, own.end() - first);
    for (Index done = 0; done < hops; ++done) {
      hop(stream, a_t, first, count, done == 0 || cumulative, done + 1 == hops,
          done == 0 ? Panel<T>{} : panel_after(done), panel_after(done + 1));
    }
    sweep<true, true>(stream, x, first, count, f,
                      Walked<T>{panel_after(hops).weights, first, weights},
                      totals.from(first - own.first));
  }
}

}  // namespace dcpfast::cuda
