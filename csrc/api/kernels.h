// The kernels that a backend provides, for T = float and double. `Launch` says where they run.
//
// The table in dcpfast/ops/_native.py lists the same arguments with shapes, and checks every
// call against it. Kernels themselves check nothing.
//
// One that takes a RowRange gives a loss and a gradient whose means over the ranks, weighted by
// their rows, are those of all nodes.
#pragma once

#include "api/row_range.h"
#include "api/types.h"

namespace dcpfast {

template <class T, class Launch>
struct Kernels {
  void (*spmm)(Launch, Csr<T> a, In<T> x, Out<T> y);

  // left right' at the entries of a, in their order. The values of a are not read.
  void (*sddmm)(Launch, Csr<T> a, In<T> left, In<T> right, Out<T> products);

  void (*student_t)(Launch, In<T> z, In<T> centers, double dof, Out<T> q);

  void (*target_distribution)(Launch, In<T> q, Out<T> p);

  void (*kl_divergence)(Launch, In<T> p, In<T> q, Out<T> loss);

  void (*kl_divergence_backward)(Launch, In<T> p, In<T> q, In<T> grad_loss, Out<T> grad_p,
                                 Out<T> grad_q);

  // Without a target, P follows from q and its column sums, the frequencies.
  void (*cluster_kl)(Launch, RowRange own, In<T> z, In<T> centers, In<T> target, double dof,
                     Out<T> loss, Out<T> q, Out<T> frequencies);

  // Either incoming gradient may be left out; with grad_q alone this is student_t's backward.
  void (*cluster_kl_backward)(Launch, In<T> z, In<T> centers, In<T> target, In<T> frequencies,
                              In<T> grad_loss, In<T> grad_q, double dof, Out<T> grad_z,
                              Out<T> grad_centers);

  // The pairwise losses take a matrix with its transpose, and give the loss together with its
  // gradient, unless that is left out.
  void (*adjacency_mse)(Launch, RowRange own, In<T> z, Csr<T> a, Csr<T> a_t, bool sigmoid,
                        Out<T> loss, Out<T> grad);

  void (*adjacency_bce)(Launch, In<T> z, Csr<T> a, Csr<T> a_t, double pos_weight, Out<T> loss,
                        Out<T> grad);

  // The two gradients are given or left out together.
  void (*dual_adjacency_mse)(Launch, In<T> z, In<T> w, Csr<T> a, Csr<T> a_t, Out<T> loss,
                             Out<T> grad_z, Out<T> grad_w);

  // A series is a polynomial for e^(tau s). Where one is given, the sums over all pairs, or those
  // over the links, go by moments. The latter need the diagonal of G. Walks of several hops pass
  // through any node, so then the matrices have all rows.
  //
  // `losses` gets each node's, and `loss` their mean. The gradients are those of the mean of
  // `weights` times the losses. `grad_tau` needs `grad`, and takes a series p for a function of
  // tau s. Where that of the pairs is not, `tau_series` is the rest: dp/dtau - s p'(s) / tau.
  void (*neighbor_contrast)(Launch, RowRange own, In<T> z, Csr<T> a, Csr<T> a_t, double tau,
                            Index hops, bool cumulative, In<T> pair_series, In<T> link_series,
                            In<T> g_diagonal, In<T> tau_series, In<T> weights, Out<T> losses,
                            Out<T> loss, Out<T> grad, Out<T> grad_tau);
};

}  // namespace dcpfast
