// What the sums over pairs (*_pairs.cuh, *_moments.cuh) read and write.
#pragma once

#include "api/row_range.h"
#include "cuda/pack.cuh"

namespace dcpfast::cuda {

// The N points of all ranks. Their d coordinates are padded with zeros to whole packs.
template <class T>
struct Points : In<T> {
  Index d;
  RowRange own;  // the points that get sums

  // Only those, counted from 0.
  Points own_points() const {
    return {{(*this)[own.first], own.count, this->cols}, d, RowRange::all(own.count)};
  }
};

// Totals for each own point, which every sum adds to. Either may be left out.
struct PairTotals {
  double* values;     // (count): sums of f(x_i . x_j)
  Out<double> pulls;  // padded like the points: sums of f'(x_i . x_j) x_j, for the gradient

  PairTotals from(Index row) const {
    return {values ? values + row : nullptr,
            pulls ? Out<double>{pulls[row], pulls.rows - row, pulls.cols} : pulls};
  }
};

// Two sets of points for the same nodes, which a sweep takes as one row of `cols` coordinates.
template <class T>
struct SideBySide {
  In<T> sets[2];
  Index rows, cols;

  SideBySide(In<T> first, In<T> second)
      : sets{first, second}, rows(first.rows), cols(first.cols + second.cols) {}
};

// Their totals. Each set has its own pulls.
struct DualTotals {
  double* values;
  Out<double> pulls[2];
};

// Memory for the points of a loss, and zeroed totals: one set of values over the links, one over
// all pairs, and the pulls of both.
template <class T>
class PairMemory {
 public:
  PairMemory(const Stream& stream, RowRange own, Index d, bool with_pulls)
      : own_(own),
        d_(d),
        points_(stream, own.nodes, round_up(d, kPack<T>)),
        values_(stream, 2, own.count),
        pulls_(stream, with_pulls ? own.count : 0, round_up(d, kPack<T>)) {}

  Points<T> points() const { return {points_.view(), d_, own_}; }
  double* link_values() const { return values_.view()[0]; }
  double* pair_values() const { return values_.view()[1]; }
  Out<double> pulls() const { return pulls_.view(); }

  // Sets coordinate c of own point i to coordinate(i, c), zeroes the totals, and gathers.
  template <class Coordinate>
  void start(const Stream& stream, Coordinate coordinate) const {
    const Out<T> all = points_.view(), x{all[own_.first], own_.count, all.cols};
    const Out<double> values = values_.view(), pulls = pulls_.view();
    const Index d = d_;
    for_each(stream, x.rows * x.cols, [=] __device__(Index at) {
      const Index i = at / x.cols, c = at % x.cols;
      x.data[at] = c < d ? coordinate(i, c) : 0;
      if (pulls) pulls.data[at] = 0;
      if (c < values.rows) values[c][i] = 0;  // a pack has at least two coordinates
    });
    if (own_.ranks) own_.ranks->gather(all.data, all.cols * sizeof(T));
  }

 private:
  RowRange own_;
  Index d_;
  Scratch<T> points_;
  Scratch<double> values_, pulls_;
};

}  // namespace dcpfast::cuda
