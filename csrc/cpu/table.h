// An instruction set's kernels: those of every backend, and those that a GPU leaves to torch.
#pragma once

#include "api/kernels.h"

namespace dcpfast {

template <class T>
struct CpuKernels {
  Kernels<T, Threads> shared;

  // c = a b + bias. `rectify` zeroes its negative values, and `gate` those where c was not
  // positive.
  void (*matmul)(Threads, Operand<T> a, Operand<T> b, In<T> bias, bool rectify, bool gate,
                 Out<T> c);

  // |left[i] - right[j]|^2 at the entries (i, j) of a, whose values are not read.
  void (*link_lengths)(Threads, Csr<T> a, In<T> left, In<T> right, Out<T> squares);

  // Each row's nearest center, and its squared distance. With `scales`, that of a center is first
  // multiplied by its scale.
  void (*nearest)(Threads, In<T> rows, In<T> centers, In<T> scales, Out<Column> found,
                  Out<T> squares);

  // Moves the centers of several runs, which follow each other, for up to so many steps. A run ends
  // once its squared moves are within the tolerance. A row is a point, a 1 and any more columns.
  // `sums` gets those of the weighted rows of each cluster, in its run's last step.
  void (*lloyd)(Threads, In<T> rows, In<T> weights, Index runs, Index steps, double tolerance,
                Out<T> centers, Out<double> sums);

  // table[g][h] = the sum of the entries of a whose row is in group g, and whose column in h.
  void (*group_weights)(Threads, Csr<T> a, In<Column> row_groups, In<Column> column_groups,
                        Out<T> table);

  // For each node of a symmetric a: its own group or a linked one, whichever has the most weight
  // of its links, less `resolution` times the two volumes. Groups have numbers under a.rows.
  void (*best_groups)(Threads, Csr<T> a, In<Column> groups, In<T> volumes, double resolution,
                      Out<Column> best);

  // The merges of Dendrogram.over in dcpfast/auto/dendrogram.py. It overwrites its two matrices.
  void (*linkage)(Threads, Out<T> links, Out<T> sums, double power, double free_links,
                  Out<Column> merges);
};

}  // namespace dcpfast
