# Builds dcpfast._cuda, or says why not. docs/gpu.md lists the environment variables.
string(TOLOWER "$ENV{DCPFAST_CUDA}" wanted)
if(NOT wanted MATCHES "^(|auto|0|1)$")
  message(FATAL_ERROR "DCPFAST_CUDA must be auto, 0 or 1, got '${wanted}'")
endif()

# `reason` is no argument, since a macro would parse the backslashes in a compiler's message.
macro(go_without_cuda)
  if(wanted STREQUAL "1")
    message(FATAL_ERROR "DCPFAST_CUDA is 1, but ${reason}.")
  endif()
  message(WARNING "dcpfast is being built WITHOUT its CUDA kernels: ${reason}.")
  return()
endmacro()

if(wanted STREQUAL "0")
  set(reason "DCPFAST_CUDA is 0")
  go_without_cuda()
endif()
ask_python(choice "import runpy; runpy.run_path('cmake/toolkit.py', run_name='__main__')")
foreach(key reason nvcc architectures libraries)
  string(JSON ${key} ERROR_VARIABLE absent GET "${choice}" ${key})
endforeach()
if(reason)
  go_without_cuda()
endif()
set(ENV{CUDACXX} "${nvcc}")
set(ENV{CUDAARCHS} "${architectures}")
if(libraries)
  set(ENV{CUDAFLAGS} "$ENV{CUDAFLAGS} -L\"${libraries}\"")
  link_directories("${libraries}")  # CMake reads it back from nvcc's output, but only up to a space
endif()
check_language(CUDA)
if(NOT CMAKE_CUDA_COMPILER)
  set(reason "CMake cannot use ${nvcc} for the architectures ${architectures}")
  go_without_cuda()
endif()
enable_language(CUDA)

add_library(cuda_kernels OBJECT ${cuda_sources})
set_target_properties(cuda_kernels PROPERTIES CUDA_STANDARD 17 CUDA_VISIBILITY_PRESET hidden)
target_compile_options(cuda_kernels PRIVATE --extended-lambda -Xfatbin=-compress-all)
if(NOT "$ENV{TMPDIR}" MATCHES " ")  # nvcc's threads would not find their files there
  target_compile_options(cuda_kernels PRIVATE --threads=0)
endif()
if("$ENV{DCPFAST_STRICT}" STREQUAL "1")
  target_compile_options(cuda_kernels PRIVATE
    --Werror=all-warnings -Xptxas=--warn-on-spills,--warn-on-local-memory-usage,--warning-as-error)
endif()

add_kernel_module(_cuda cuda)
# In nvcc's names: 75-real;90 is machine code for sm_75 and sm_90, and PTX for compute_90.
set(targets ${CMAKE_CUDA_ARCHITECTURES})
list(TRANSFORM targets REPLACE "^([0-9]+[a-z]?)$" "sm_\\1, compute_\\1")
list(TRANSFORM targets REPLACE "^(.+)-real$" "sm_\\1")
list(TRANSFORM targets REPLACE "^(.+)-virtual$" "compute_\\1")
list(JOIN targets ", " targets)
target_compile_definitions(_cuda PRIVATE
  DCPFAST_CUDA_BUILD="CUDA ${CMAKE_CUDA_COMPILER_VERSION} for ${targets}")
target_include_directories(_cuda SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
target_link_libraries(_cuda PRIVATE cuda_kernels)
# A private copy of the runtime, so that the module does not care which one torch brings.
set_target_properties(_cuda PROPERTIES CUDA_RUNTIME_LIBRARY Static)
target_link_options(_cuda PRIVATE LINKER:--exclude-libs,ALL)
