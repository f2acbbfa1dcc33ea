// Exposes a table of kernels to Python. Views cross as tuples of addresses and sizes, so the module
// does not link libtorch and outlives torch upgrades.
#pragma once

#include <pybind11/pybind11.h>

#include <tuple>

#include "api/exchange_binding.h"
#include "api/kernels.h"

namespace pybind11::detail {

// Fills an aggregate from a tuple of integers, one for each of its fields.
template <class View, class... Fields>
struct view_caster {
  PYBIND11_TYPE_CASTER(View, const_name("tuple"));

  template <class>
  using Integer = dcpfast::Index;

  bool load(handle source, bool) {
    value = std::apply([](auto... numbers) { return View{(Fields)numbers...}; },
                       source.cast<std::tuple<Integer<Fields>...>>());
    return true;
  }
};

template <class T>
struct type_caster<dcpfast::Matrix<T>>
    : view_caster<dcpfast::Matrix<T>, T*, dcpfast::Index, dcpfast::Index> {};

template <class T>
struct type_caster<dcpfast::Csr<T>>
    : view_caster<dcpfast::Csr<T>, const dcpfast::Index*, const dcpfast::Column*, const T*,
                  dcpfast::Index, dcpfast::Index> {};

template <class T>
struct type_caster<dcpfast::Operand<T>>
    : view_caster<dcpfast::Operand<T>, const T*, dcpfast::Index, dcpfast::Index, bool> {};

template <>
struct type_caster<dcpfast::Threads> : view_caster<dcpfast::Threads, int> {};

}  // namespace pybind11::detail

namespace dcpfast {

template <class Kernel>
void bind_kernel(pybind11::module_ module, const char* name, Kernel kernel) {
  module.def(name, kernel, pybind11::call_guard<pybind11::gil_scoped_release>());
}

template <class T, class Launch>
void bind_kernels(pybind11::module_ module, const Kernels<T, Launch>& kernels) {
  const auto bind = [&](const char* name, auto kernel) { bind_kernel(module, name, kernel); };
  bind("spmm", kernels.spmm);
  bind("sddmm", kernels.sddmm);
  bind("student_t", kernels.student_t);
  bind("target_distribution", kernels.target_distribution);
  bind("kl_divergence", kernels.kl_divergence);
  bind("kl_divergence_backward", kernels.kl_divergence_backward);
  bind("cluster_kl", kernels.cluster_kl);
  bind("cluster_kl_backward", kernels.cluster_kl_backward);
  bind("adjacency_mse", kernels.adjacency_mse);
  bind("adjacency_bce", kernels.adjacency_bce);
  bind("dual_adjacency_mse", kernels.dual_adjacency_mse);
  bind("neighbor_contrast", kernels.neighbor_contrast);
}

}  // namespace dcpfast
