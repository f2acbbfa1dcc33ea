// dcpfast._cuda. Importing it touches no GPU and needs no driver.
#include "api/bindings.h"
#include "cuda/kernels.h"

namespace dcpfast::cuda {
namespace {

namespace py = pybind11;

// `empty(bytes)` makes a tensor on the device. The caller restores the current device afterwards.
Stream open_stream(int device, std::uintptr_t handle, py::handle empty) {
  check(cudaSetDevice(device));  // a thread of autograd may not have a context yet
  const auto allocate = [empty](Index bytes) {
    const py::gil_scoped_acquire gil;
    py::object tensor = empty(bytes);
    void* data = reinterpret_cast<void*>(tensor.attr("data_ptr")().cast<std::uintptr_t>());
    return std::shared_ptr<void>(data, [owner = tensor.release()](void*) {
      const py::gil_scoped_acquire gil;
      owner.dec_ref();
    });
  };
  return {reinterpret_cast<cudaStream_t>(handle), allocate};
}

}  // namespace

PYBIND11_MODULE(_cuda, module) {
  py::class_<Stream>(module, "Stream", py::module_local())
      .def(py::init(&open_stream), py::keep_alive<1, 4>());
  bind_kernels(module.def_submodule("float32"), kTable<float>);
  bind_kernels(module.def_submodule("float64"), kTable<double>);
  module.attr("build") = DCPFAST_CUDA_BUILD;
  module.attr("source_hash") = DCPFAST_SOURCE_HASH;
}

}  // namespace dcpfast::cuda
