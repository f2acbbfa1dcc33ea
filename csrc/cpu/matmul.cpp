// The product of a dense layer, with its bias and its ReLU or that ReLU's gradient.
//
// A task owns a block of c and a run of the depth. It copies a slab of b into its cache, and passes
// strips of a over it. Only a product that is deeper than it is large has more than one run.
#include "cpu/buffer.h"
#include "cpu/dense.h"
#include "cpu/kernels.h"

namespace dcpfast::DCPFAST_ISA {
namespace {

constexpr Index kBlockRows = 480, kSlabDepth = 256, kChunkRows = 48;
template <class T>
constexpr Index kBlockCols = 1024 / sizeof(T);
template <class T>
constexpr Index kPanelCols = kTileVectors * kLanes<T>;

struct Span {
  Index first, count;
};

// Cuts [0, size) into equal spans of whole units.
struct Cut {
  Index size, step;

  Cut(Index size, Index spans, Index unit)
      : size(size), step(round_up(ceil_div(size, spans), unit)) {}
  Index spans() const { return ceil_div(size, step); }
  Span operator[](Index at) const { return {at * step, min(step, size - at * step)}; }
};

template <class T>
Tile<const T> corner(Operand<T> x, Index row, Index col) {
  if (x.is_transposed) return {x.data + col * x.rows + row, x.rows};
  return {x.data + row * x.cols + col, x.cols};
}

template <class T>
void copy_window(Operand<T> x, Span rows, Span cols, Tile<T> to) {
  const Tile<const T> from = corner(x, rows.first, cols.first);
  if (x.is_transposed) return transpose<T>(cols.count, rows.count, from, to);
  for (Index i = 0; i < rows.count; ++i) {
    for_each_vector<T>(0, cols.count,
                       [&](auto v, Index j) { store(to[i] + j, load<decltype(v)>(from[i] + j)); });
  }
}

// Fetches share `step` out of `steps` of a window.
template <class T>
DCPFAST_INLINE void fetch_window(Operand<T> x, Span rows, Span cols, Index step, Index steps) {
  if (rows.count <= 0 || cols.count <= 0) return;
  const Tile<const T> from = corner(x, rows.first, cols.first);
  const Index lines = x.is_transposed ? cols.count : rows.count;
  const Index length = x.is_transposed ? rows.count : cols.count;
  for (Index i = lines * step / steps; i < lines * (step + 1) / steps; ++i) {
    for (Index j = 0; j < length; j += kCacheLine / sizeof(T))
      __builtin_prefetch(from[i] + j, 0, 2);
    __builtin_prefetch(from[i] + length - 1, 0, 2);
  }
}

template <class T>
struct Finish {
  In<T> bias;
  bool rectify, gate;
  Out<T> c;

  void operator()(Span rows, Span cols, Tile<const T> sums) const {
    const Finish own = *this;  // which the stores cannot alias
    for (Index i = 0; i < rows.count; ++i) {
      T* to = own.c[rows.first + i] + cols.first;
      for_each_vector<T>(0, cols.count, [&](auto zero, Index j) {
        using V = decltype(zero);
        V value = load<V>(sums[i] + j);
        if (own.bias) value += load<V>(own.bias.data + cols.first + j);
        if (own.rectify) value = value < zero ? zero : value;  // a NaN stays
        if (own.gate) value = load<V>(to + j) <= zero ? zero : value;
        store(to + j, value);
      });
    }
  }
};

template <class T>
struct Scratch {
  T *slab, *chunk;
  Tile<T> sums;
};

template <class T>
void multiply_block(Operand<T> a, Operand<T> b, Span rows, Span cols, Span depth,
                    Scratch<T> scratch, const Finish<T>& finish) {
  constexpr Index kPanel = kPanelCols<T>;
  const Cut slabs(depth.count, ceil_div(depth.count, kSlabDepth), 1);
  const Index panels = ceil_div(cols.count, kPanel), end = rows.first + rows.count;
  const Index width = min(kPanel, round_up(cols.count, kLanes<T>));
  const Operand<T> c{finish.c.data, finish.c.rows, finish.c.cols, false};
  for (Index s = 0; s < slabs.spans(); ++s) {
    const Span k{depth.first + slabs[s].first, slabs[s].count};
    const bool is_last = s + 1 == slabs.spans();
    const auto panel = [&](Index p) { return Tile<T>{scratch.slab + p * k.count * width, width}; };
    const auto columns = [&](Index p) { return min(kPanel, cols.count - p * kPanel); };
    for (Index p = 0; p < panels; ++p)
      copy_window(b, k, {cols.first + p * kPanel, columns(p)}, panel(p));

    for (Index first = rows.first; first < end; first += kChunkRows) {
      const Span chunk{first, min(kChunkRows, end - first)};
      const Span next{first + chunk.count, min(kChunkRows, end - first - chunk.count)};
      Tile<const T> left = corner(a, first, k.first);
      if (a.is_transposed) {
        const Tile<T> copy{scratch.chunk, kSlabDepth + kLanes<T>};
        copy_window(a, chunk, k, copy);
        left = copy;
      }
      const Index steps = ceil_div(chunk.count, kTileRows) * panels;
      for (Index i = 0, step = 0; i < chunk.count; i += kTileRows) {
        const Span strip{first + i, min(kTileRows, chunk.count - i)};
        const Tile<T> sums = scratch.sums.from(slabs.spans() > 1 ? strip.first - rows.first : 0, 0);
        for (Index p = 0; p < panels; ++p) {
          fetch_window(a, next, k, step++, steps);
          if (is_last) fetch_window(c, strip, {cols.first + p * kPanel, columns(p)}, 0, 1);
          multiply<T>(strip.count, columns(p), k.count, left.from(i, 0), panel(p),
                      sums.from(0, p * kPanel), s == 0 ? Write::kAssign : Write::kAdd);
        }
        if (is_last) finish(strip, cols, sums);
      }
    }
  }
}

}  // namespace

template <class T>
void matmul(Launch launch, Operand<T> a, Operand<T> b, In<T> bias, bool rectify, bool gate,
            Out<T> c) {
  const Index m = c.rows, n = c.cols, k = a.cols;
  const int threads = threads_for(launch, double(m) * n * k / kLanes<T>);
  const Cut cols(n, ceil_div(n, kBlockCols<T>), kPanelCols<T>);
  const Index wanted = ceil_div(threads == 1 ? 1 : 4 * threads, cols.spans());
  const Index tall = ceil_div(m, kBlockRows);
  const Cut depth(k, k > max(m, n) ? ceil_div(wanted, tall) : 1, kSlabDepth);
  const Cut rows(m, max(tall, ceil_div(wanted, depth.spans())), kTileRows);
  const Index runs = depth.spans(), blocks = rows.spans() * cols.spans();

  const Index stride = cols.step + kLanes<T>;
  const Buffer<T> slabs(min(k, kSlabDepth) * cols.step, threads);
  const Buffer<T> chunks(kChunkRows * (kSlabDepth + kLanes<T>), threads, Start::kUnset);
  const Buffer<T> sums(rows.step * stride, threads, Start::kUnset);
  const Buffer<T> partial(runs > 1 ? m * n : 0, runs, Start::kUnset);
  const Finish<T> finish{bias, rectify, gate, c};
  parallel_for(threads, runs * blocks, [&](Index task, int thread) {
    const Index run = task / blocks, block = task % blocks;
    multiply_block<T>(a, b, rows[block / cols.spans()], cols[block % cols.spans()], depth[run],
                      {slabs.part(thread), chunks.part(thread), {sums.part(thread), stride}},
                      runs > 1 ? Finish<T>{{}, false, false, {partial.part(run), m, n}} : finish);
  });
  if (runs == 1) return;
  parallel_blocks(threads, m, 1, [&](Index i, Index, Index) {
    T* total = partial.part() + i * n;
    for (Index run = 1; run < runs; ++run) {
      const T* terms = partial.part(run) + i * n;
      for (Index j = 0; j < n; ++j) total[j] += terms[j];
    }
    finish({i, 1}, {0, n}, {total, n});
  });
}

DCPFAST_INSTANTIATE(matmul);

}  // namespace dcpfast::DCPFAST_ISA
