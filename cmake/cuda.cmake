# Builds dcpfast._cuda, or says why not. docs/gpu.md lists the environment variables.
string(TOLOWER "$ENV{DCPFAST_CUDA}" wanted)
if(NOT wanted MATCHES "^(|auto|0|1)$")
  message(FATAL_ERROR "DCPFAST_CUDA must be auto, 0 or 1, got '${wanted}'")
endif()

macro(go_without_cuda reason)
  if(wanted STREQUAL "1")
    message(FATAL_ERROR "DCPFAST_CUDA is 1, but ${reason}.")
  endif()
  message(WARNING "dcpfast is being built WITHOUT its CUDA kernels: ${reason}.")
  return()
endmacro()

if(wanted STREQUAL "0")
  go_without_cuda("DCPFAST_CUDA is 0")
endif()
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  go_without_cuda("no working nvcc was found. Put it on PATH, or name it in CUDACXX")
endif()
enable_language(CUDA)
if(CMAKE_CUDA_COMPILER_VERSION VERSION_LESS 12)
  go_without_cuda("nvcc is version ${CMAKE_CUDA_COMPILER_VERSION}, and they need 12 or later")
endif()

# The last one comes with PTX, which the driver compiles for newer cards.
if("$ENV{CUDAARCHS}" STREQUAL "")
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90)
endif()

add_library(cuda_kernels OBJECT ${cuda_sources})
set_target_properties(cuda_kernels PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
target_compile_options(cuda_kernels PRIVATE --extended-lambda --threads=0 -Xfatbin=-compress-all)
if("$ENV{DCPFAST_STRICT}" STREQUAL "1")
  target_compile_options(cuda_kernels PRIVATE
    --Werror=all-warnings -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
endif()

add_kernel_module(_cuda cuda)
list(TRANSFORM CMAKE_CUDA_ARCHITECTURES REPLACE "^([0-9]+[a-z]?)(-real)?$" "sm_\\1" OUTPUT_VARIABLE targets)
list(JOIN targets ", " targets)
target_compile_definitions(_cuda PRIVATE
  DCPFAST_CUDA_BUILD="CUDA ${CMAKE_CUDA_COMPILER_VERSION} for ${targets}")
target_include_directories(_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(_cuda PRIVATE cuda_kernels)
# A private copy of the runtime, so that the module does not care which one torch brings.
set_target_properties(_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Static)
target_link_options(_cuda PRIVATE LINKER:--exclude-libs,ALL)
