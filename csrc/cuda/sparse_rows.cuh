// Sums over the entries of each row of a sparse matrix: SpMM, and all that is shaped like it.
//
// A team owns up to 32 packs of one output row. Its lanes lie across those packs and, where the
// output is narrow, also along the entries. So that a hub cannot stall a team, the entries are cut
// into chunks of equal size, wherever the rows end. A row's owner sums less than two chunks' worth.
// Each further chunk of that row has a team of its own, in an earlier kernel, and the owner adds up
// their results.
#pragma once

#include "cuda/pack.cuh"
#include "cuda/team.cuh"

namespace dcpfast::cuda {

template <class T>
__device__ Index row_of_entry(Csr<T> a, Index entry) {
  Index low = 0, high = a.rows - 1;
  while (low < high) {
    const Index middle = (low + high) / 2;
    if (a.offsets[middle + 1] <= entry) low = middle + 1;
    else high = middle;
  }
  return low;
}

// How the work on a matrix is cut up. Sizes are powers of two, given by their exponents.
struct RowPlan {
  Index packs, slabs;  // a slab is the packs that one team owns
  int across, along, chunk;

  RowPlan(Index rows, Index entries, Index packs)
      : packs(packs),
        slabs(ceil_div(packs, kWarp)),
        across(ceil_log2(least(packs, kWarp))),
        along(std::min(team_shift_for(entries / rows), ceil_log2(kWarp) - across)),
        // No more chunks than rows, so that their sums take no more memory than the output, unless
        // the rows alone are too few to fill a GPU.
        chunk(std::max(6, ceil_log2(ceil_div(entries, std::max<Index>(rows, 16384))))) {}

  __device__ Index pack_of(Team team, Index task) const {
    return task % slabs * kWarp + (team.lane & ((1 << across) - 1));
  }

  // Whether this lane stores the total for its pack.
  __device__ bool writes(Team team, Index pack) const {
    return pack < packs && team.lane >> across == 0;
  }

  // The first chunk that the owner of a row leaves to others, if the row reaches that far.
  __device__ Index first_spare_chunk(Index row_start) const { return chunks_before(row_start) + 1; }
  DCPFAST_INLINE Index chunks_before(Index entry) const {
    return (entry + (Index{1} << chunk) - 1) >> chunk;
  }

  // Adds this lane's share of term(at) for first <= at < end.
  template <class Sum, class Term>
  __device__ void add(Sum& total, Team team, Index pack, Index first, Index end, Term term) const {
    constexpr int kRun = 32;  // summing in runs keeps the rounding error small
    [[maybe_unused]] constexpr int kUnroll = sizeof(Sum) > 16 ? 1 : 4;  // as registers allow
    if (pack >= packs) return;
    for (Index at = first + (team.lane >> across); at < end; at += kRun << along) {
      const int steps = least(kRun, ((end - at - 1) >> along) + 1);
      Sum run{};
#pragma unroll kUnroll
      for (int step = 0; step < steps; ++step) run += term(at + (step << along));
      total += run;
    }
  }

  template <class Sum>
  __device__ void join_lanes(Team team, Sum& total) const {
    total.for_each([&](auto& number) { number = team.sum(number, 1 << across); });
  }
};

// Calls sink(row, pack, the sum over the row's entries of term(row, entry, pack)) once for every
// row and pack. `Sum` is what the term returns: a Pack, or any type with its += and for_each.
template <class Sum, class T, class Term, class Sink>
void sum_rows(const Stream& stream, Csr<T> a, Index packs, Term term, Sink sink) {
  const RowPlan plan(a.rows, a.entries, packs);
  const int shift = plan.across + plan.along;
  const Scratch<Sum> scratch(stream, plan.chunks_before(a.entries), packs);
  const Out<Sum> chunk_sums = scratch.view();

  for_each_team(stream, chunk_sums.rows * plan.slabs, shift, [=] __device__(Team team, Index task) {
    const Index chunk = task / plan.slabs, pack = plan.pack_of(team, task);
    const Index first = chunk << plan.chunk, row = row_of_entry(a, first);
    if (chunk < plan.first_spare_chunk(a.offsets[row])) return;
    Sum total{};
    plan.add(total, team, pack, first, least(a.offsets[row + 1], (chunk + 1) << plan.chunk),
             [&](Index entry) { return term(row, entry, pack); });
    plan.join_lanes(team, total);
    if (plan.writes(team, pack)) chunk_sums[chunk][pack] = total;
  });

  for_each_team(stream, a.rows * plan.slabs, shift, [=] __device__(Team team, Index task) {
    const Index row = task / plan.slabs, pack = plan.pack_of(team, task);
    const Index first = a.offsets[row], end = a.offsets[row + 1];
    const Index spare = plan.first_spare_chunk(first);
    Sum total{};
    plan.add(total, team, pack, first, least(end, spare << plan.chunk),
             [&](Index entry) { return term(row, entry, pack); });
    plan.add(total, team, pack, spare, plan.chunks_before(end),
             [&](Index chunk) { return chunk_sums[chunk][pack]; });
    plan.join_lanes(team, total);
    if (plan.writes(team, pack)) sink(row, pack, total);
  });
}

enum class Write { kAssign, kAdd };

template <class Work, int n, class T, class Y>
void multiply_packs(const Stream& stream, Csr<T> a, In<T> x, Out<Y> y, Write write) {
  using Sum = Pack<Work, n>;
  sum_rows<Sum>(
      stream, a, x.cols / n,
      [=] __device__(Index, Index entry, Index pack) {
        return Pack<T, n>::load(x[a.columns[entry]] + pack * n).times(Work(a.values[entry]));
      },
      [=] __device__(Index row, Index pack, Sum sum) {
        Y* out = y[row] + pack * n;
        Pack<Y, n> result = write == Write::kAdd ? Pack<Y, n>::load(out) : Pack<Y, n>{};
        result += sum;
        result.store(out);
      });
}

// y = a x or y += a x, with products and sums in Work. y must be aligned for packs.
template <class Work, class T, class Y>
void multiply(const Stream& stream, Csr<T> a, In<T> x, Out<Y> y, Write write) {
  if (x.cols % kPack<T> != 0) return multiply_packs<Work, 1>(stream, a, x, y, write);
  const Aligned<T> aligned(stream, x);
  multiply_packs<Work, kPack<T>>(stream, a, aligned.view(), y, write);
}

}  // namespace dcpfast::cuda
