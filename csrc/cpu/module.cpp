// dcpfast._cpu: a submodule of kernels for each instruction set that this CPU can run.
#include "api/bindings.h"
#include "cpu/table.h"

#if defined(__aarch64__) && defined(__linux__)
#include <sys/auxv.h>
#endif

namespace dcpfast {

#define DCPFAST_DECLARE_ISA(isa)            \
  namespace isa {                           \
  extern const CpuKernels<float> kFloat32;  \
  extern const CpuKernels<double> kFloat64; \
  }

DCPFAST_DECLARE_ISA(base)
DCPFAST_DECLARE_ISA(avx2)
DCPFAST_DECLARE_ISA(avx512)

template <class T>
void bind_cpu_kernels(pybind11::module_ module, const CpuKernels<T>& kernels) {
  bind_kernels(module, kernels.shared);
  bind_kernel(module, "matmul", kernels.matmul);
  bind_kernel(module, "link_lengths", kernels.link_lengths);
  bind_kernel(module, "nearest", kernels.nearest);
  bind_kernel(module, "lloyd", kernels.lloyd);
  bind_kernel(module, "group_weights", kernels.group_weights);
  bind_kernel(module, "best_groups", kernels.best_groups);
  bind_kernel(module, "linkage", kernels.linkage);
}

PYBIND11_MODULE(_cpu, module) {
  pybind11::list names;  // slowest first
  const auto add = [&](const char* name, const auto& float32, const auto& float64) {
    pybind11::module_ isa = module.def_submodule(name);
    bind_cpu_kernels(isa.def_submodule("float32"), float32);
    bind_cpu_kernels(isa.def_submodule("float64"), float64);
    names.append(name);
  };
  add("base", base::kFloat32, base::kFloat64);
  module.attr("is_amd") = false;
#if defined(DCPFAST_X86)
  module.attr("is_amd") = bool(__builtin_cpu_is("amd"));
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma"))
    add("avx2", avx2::kFloat32, avx2::kFloat64);
  if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw"))
    add("avx512", avx512::kFloat32, avx512::kFloat64);
  module.attr("has_bf16") = bool(__builtin_cpu_supports("avx512bf16"));
#elif defined(HWCAP2_BF16)
  module.attr("has_bf16") = bool(getauxval(AT_HWCAP2) & HWCAP2_BF16);
#else
  module.attr("has_bf16") = false;
#endif
  module.attr("instruction_sets") = pybind11::tuple(names);
  module.attr("source_hash") = DCPFAST_SOURCE_HASH;
}

}  // namespace dcpfast
