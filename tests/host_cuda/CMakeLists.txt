# Builds csrc/cuda/ for the host, under the sanitizers. __main__.py drives this file.
cmake_minimum_required(VERSION 3.24)
project(dcpfast_host_cuda LANGUAGES CXX)
include(../../cmake/python_modules.cmake)
include_directories(BEFORE .)

add_library(fibers OBJECT fibers.cpp)
target_compile_options(fibers PRIVATE -O2 -Wall -Wextra)

# These three find what AddressSanitizer cannot: a pack that a GPU would refuse to load, an index
# past one array of a struct in shared memory, and an offset that overflows.
set(sanitizers -fsanitize=address,alignment,bounds-strict,signed-integer-overflow
  -fno-sanitize-recover=all)
add_library(kernels OBJECT ${cuda_sources})
set_source_files_properties(${cuda_sources} PROPERTIES LANGUAGE CXX)
target_compile_options(kernels PRIVATE
  ${sanitizers} -O2 -g1 -fno-strict-aliasing -Wall -Wextra -Wno-unknown-pragmas)

add_kernel_module(_cuda cuda)
target_compile_definitions(_cuda PRIVATE DCPFAST_CUDA_BUILD="the host compiler")
target_link_libraries(_cuda PRIVATE fibers kernels)
target_link_options(_cuda PRIVATE ${sanitizers})
