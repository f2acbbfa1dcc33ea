// A team is 1, 2, 4, ... or 32 neighboring lanes of a warp that share a task, such as a row. They
// stride over it, so that their loads coalesce, and combine their results by shuffles.
#pragma once

#include "cuda/launch.cuh"

namespace dcpfast::cuda {

struct Team {
  int size, lane;
  unsigned mask;  // of its own lanes, so that other teams may have left or branched

  __device__ explicit Team(int size)
      : size(size),
        lane(threadIdx.x & (size - 1)),
        mask(kWholeWarp >> (kWarp - size) << (threadIdx.x % kWarp - lane)) {}

  // Every lane gets the same bits. With `apart`, only lanes that far apart are added up.
  template <class T>
  __device__ T sum(T value, int apart = 1) const {
    for (int step = size / 2; step >= apart; step /= 2) value += __shfl_xor_sync(mask, value, step);
    return value;
  }

  template <class T>
  __device__ T max(T value) const {
    for (int step = size / 2; step > 0; step /= 2) {
      const T other = __shfl_xor_sync(mask, value, step);
      value = other > value ? other : value;
    }
    return value;
  }

  template <class Body>
  __device__ void for_each(Index count, Body body) const {
    for (Index at = lane; at < count; at += size) body(at);
  }

  template <class Term>
  __device__ double sum_over(Index count, Term term) const {
    double total = 0;
    for_each(count, [&](Index at) { total += term(at); });
    return sum(total);
  }
};

// The log2 of a team that leaves each lane about four items of a row.
constexpr int team_shift_for(Index width) { return ceil_log2(least(ceil_div(width, 4), kWarp)); }

// Calls body(team, task) for every task, on teams of 2^shift lanes.
template <class Body>
void for_each_team(const Stream& stream, Index tasks, int shift, Body body) {
  for_each(stream, tasks << shift,
           [=] __device__(Index thread) { body(Team(1 << shift), thread >> shift); });
}

}  // namespace dcpfast::cuda
