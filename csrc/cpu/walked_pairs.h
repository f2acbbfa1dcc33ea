// The sums of linked_pairs.h for G = a^hops, or a + ... + a^hops, without storing G.
//
// Powers of a sparse matrix fill up within a few hops, so rows of G are made as they are needed,
// one vector's worth at a time: a walk starts from each of those rows in its own lane, and spreads
// along the links. Only nodes that some lane has reached are visited, so the cost follows the size
// of the neighborhoods while they are small, and never passes that of a dense product.
#pragma once

#include "cpu/parallel.h"
#include "cpu/points.h"
#include "cpu/sparse_row.h"
#include "math/pairwise.h"

namespace dcpfast::DCPFAST_ISA {

// The nodes that a vector of walks has reached, and each walk's weight there. All others hold
// zeros.
template <class T>
struct Frontier {
  using V = Vec<T>;
  T* weights;     // (N, lanes)
  Column* nodes;  // N + 1: add() writes one past the end
  bool* reached;  // N
  Index size = 0;

  DCPFAST_INLINE void add(Column node, V weight) {
    add_to(weights + Index{node} * kLanes<T>, weight);
    nodes[size] = node;
    size += !reached[node];
    reached[node] = true;
  }

  // Returns a node's weights and forgets it. The caller takes every node, then resets `size`.
  DCPFAST_INLINE V take(Column node) {
    T* at = weights + Index{node} * kLanes<T>;
    const V weight = load<V>(at);
    store(at, V{});
    reached[node] = false;
    return weight;
  }
};

// Returns rows [first, first + count) of G in `here`, leaving `spare` empty.
template <class T>
void walk(Csr<T> a, Index first, Index count, Index hops, bool cumulative, Frontier<T>& here,
          Frontier<T>& spare) {
  for (Index hop = 0; hop < hops; ++hop) {
    Frontier<T> from = here, to = spare;  // copies, which the compiler can keep in registers
    // Starting anew before every hop is Horner's rule for the sum of powers.
    for (Index lane = 0; lane < count && (hop == 0 || cumulative); ++lane) {
      Vec<T> start{};
      start[lane] = 1;
      from.add(first + lane, start);
    }
    for (Index at = 0; at < from.size; ++at) {
      const Vec<T> weight = from.take(from.nodes[at]);
      const SparseRow<T> row = row_of(a, from.nodes[at]);
      for (Index e = 0; e < row.count; ++e) to.add(row.columns[e], row.values[e] * weight);
    }
    from.size = 0;
    here = to, spare = from;
  }
}

template <class T, class F>
void sum_walked_pairs(Launch launch, const Points<T>& x, Csr<T> a, Index hops, bool cumulative, F f,
                      const T* weights, PairTotals totals) {
  using V = Vec<T>;
  constexpr Index kWalks = kLanes<T>, kBatch = 48;
  constexpr Index kMaxWalkers = 32;  // each holds two vectors for every node
  const Index n = x.n, d = x.d;
  const RowRange own = x.own;
  const int threads = threads_for(launch, double(a.entries) * hops * (d + 16));
  const Index walkers = min(threads, kMaxWalkers);
  const Buffer<T> frontier_weights(n * kWalks, 2 * walkers);
  const Buffer<Column> frontier_nodes(n + 1, 2 * walkers);
  const Buffer<bool> frontier_reached(n, 2 * walkers);
  const Buffer<T> starts(d * kWalks, walkers), ends(kBatch * x.padded_d, walkers);
  const Buffer<T> batch_pulls(d * kWalks, walkers);
  const Buffer<double> walk_pulls(d * kWalks, walkers);

  parallel_for(threads, walkers, [&](Index walker, int) {
    const auto frontier = [&](Index part) {
      return Frontier<T>{frontier_weights.part(part), frontier_nodes.part(part),
                         frontier_reached.part(part)};
    };
    Frontier<T> g = frontier(2 * walker), spare = frontier(2 * walker + 1);
    const Tile<T> x_starts{starts.part(walker), kWalks}, x_ends{ends.part(walker), x.padded_d};
    const Tile<T> pulls{batch_pulls.part(walker), kWalks};
    double* pull_sums = walk_pulls.part(walker);
    alignas(kCacheLine) T batch[kBatch * kWalks];
    const Tile<T> products{batch, kWalks};

    for (Index row = walker * kWalks; row < own.count; row += walkers * kWalks) {
      const Index first = own.first + row, count = min(kWalks, own.count - row);
      walk(a, first, count, hops, cumulative, g, spare);
      transpose<T>(count, d, rows_from(x.matrix(), first), x_starts);
      double value_sums[kWalks] = {};
      memset(pull_sums, 0, d * kWalks * sizeof(double));
      for (Index lane = 0; F::kZeroDiagonal && lane < count; ++lane) {
        T& g_ii = g.weights[(first + lane) * kWalks + lane];
        value_sums[lane] = g_ii * f(T{0}).value;
        g_ii = 0;
      }

      for (Index start = 0; start < g.size; start += kBatch) {
        const Index size = min(kBatch, g.size - start);
        const Column* nodes = g.nodes + start;
        for (Index j = 0; j < size; ++j) {
          for (Index c = 0; c < x.padded_d; c += kLanes<T>)
            store(x_ends[j] + c, load<V>(x[nodes[j]] + c));
        }
        multiply<T>(size, kWalks, d, x_ends, x_starts, products, Write::kAssign);
        V sum{};
        for (Index j = 0; j < size; ++j) {
          const V g_ij = g.take(nodes[j]);
          const auto [value, slope] = f(load<V>(products[j]));
          sum += g_ij * value;
          store(products[j], g_ij * slope * (weights ? weights[nodes[j]] : 1));
        }
        for (Index lane = 0; lane < kWalks; ++lane) value_sums[lane] += sum[lane];
        if (!totals.pulls) continue;
        multiply<T, Left::kTransposed>(d, kWalks, size, x_ends, products, pulls, Write::kAssign);
        add_widened(pull_sums, pulls.data, d * kWalks);
      }
      g.size = 0;

      if (totals.values) add_widened(totals.values + row, value_sums, count);
      for (Index lane = 0; totals.pulls && lane < count; ++lane) {
        for (Index c = 0; c < d; ++c)
          totals.pulls[(row + lane) * d + c] += pull_sums[c * kWalks + lane];
      }
    }
  });
}

}  // namespace dcpfast::DCPFAST_ISA
