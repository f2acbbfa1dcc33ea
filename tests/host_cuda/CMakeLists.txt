# Builds csrc/cuda/ for the host, under the sanitizers. __main__.py drives this file.
cmake_minimum_required(VERSION 3.24)
project(dcpfast_host_cuda LANGUAGES CXX)
include(../../cmake/python_modules.cmake)
include_directories(BEFORE .)

add_library(fibers OBJECT fibers.cpp)
target_compile_options(fibers PRIVATE -O2 -Wall -Wextra)

# The other two find what AddressSanitizer cannot: an index past one array of a struct in shared
# memory, and an integer that overflows.
set(sanitizers -fsanitize=address,bounds-strict,signed-integer-overflow
  -fno-sanitize-address-use-after-scope -fno-sanitize-recover=all)
add_library(kernels OBJECT ${cuda_sources})
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
# Multiplications and additions are fused, as nvcc fuses them.
target_compile_options(kernels PRIVATE ${sanitizers} -O2 -g1 -march=native -ffp-contract=fast
  -fno-strict-aliasing -Wall -Wextra -Wno-unknown-pragmas)

add_kernel_module(_cuda cuda)
target_compile_definitions(_cuda PRIVATE DCPFAST_CUDA_BUILD="the host compiler")
target_link_libraries(_cuda PRIVATE fibers kernels)
target_link_options(_cuda PRIVATE ${sanitizers})
