// Makes a RowRange of the tuple (first, count, nodes, exchange), where the last is None or an
// _Exchange of dcpfast/ops/_native.py.
#pragma once

#include <pybind11/pybind11.h>

#include <tuple>
#include <unordered_map>

#include "api/row_range.h"

namespace dcpfast {

// Kernels run without the GIL, so each call takes it back.
class PythonExchange final : public Exchange {
 public:
  pybind11::handle object;

  void* allocate(Index bytes) override {
    const pybind11::gil_scoped_acquire gil;
    pybind11::object tensor = object.attr("empty")(bytes);
    void* memory = reinterpret_cast<void*>(tensor.attr("data_ptr")().cast<std::uintptr_t>());
    tensors_[memory] = std::move(tensor);
    return memory;
  }

  void release(void* memory) override {
    const pybind11::gil_scoped_acquire gil;
    tensors_.erase(memory);
  }

  void gather(void* rows, Index row_bytes) override { call("gather", rows, row_bytes); }
  void sum(double* values, Index count) override { call("sum", values, count); }
  bool read(const bool* flag) override { return call("read", flag); }

 private:
  template <class... Sizes>
  bool call(const char* name, const void* memory, Sizes... sizes) const {
    const pybind11::gil_scoped_acquire gil;
    return object.attr(name)(reinterpret_cast<std::uintptr_t>(memory), sizes...).ptr() == Py_True;
  }

  std::unordered_map<void*, pybind11::object> tensors_;
};

}  // namespace dcpfast

namespace pybind11::detail {

template <>
struct type_caster<dcpfast::RowRange> {
  PYBIND11_TYPE_CASTER(dcpfast::RowRange, const_name("tuple"));
  dcpfast::PythonExchange exchange;  // a caster lives as long as the call

  bool load(handle source, bool) {
    using dcpfast::Index;
    std::tie(value.first, value.count, value.nodes, exchange.object) =
        source.cast<std::tuple<Index, Index, Index, handle>>();
    value.ranks = exchange.object.is_none() ? nullptr : &exchange;
    return true;
  }
};

}  // namespace pybind11::detail
