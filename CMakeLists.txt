# Builds dcpfast._cpu and, where an nvcc suits, dcpfast._cuda. setup.py drives this file.
cmake_minimum_required(VERSION 3.24)
set(CMAKE_BUILD_TYPE Release CACHE STRING "")
project(dcpfast LANGUAGES NONE)

include(CheckLanguage)
check_language(CXX)
if(NOT CMAKE_CXX_COMPILER)
  message(FATAL_ERROR "dcpfast needs a C++17 compiler, GCC or Clang. Install one "
                      "(Debian, Ubuntu: apt install g++; Fedora: dnf install gcc-c++) or set CXX.")
endif()
enable_language(CXX)
if(NOT CMAKE_CXX_COMPILER_ID MATCHES "GNU|Clang")
  message(FATAL_ERROR "dcpfast uses the vector extensions of GCC and Clang. On Windows, use WSL.")
endif()

include(cmake/python_modules.cmake)
include(cmake/cuda.cmake)

find_package(OpenMP COMPONENTS CXX)
if(NOT OpenMP_CXX_FOUND)
  message(FATAL_ERROR "dcpfast needs OpenMP. GCC includes it; for Clang, install libomp.")
endif()

add_kernel_module(_cpu cpu)
file(GLOB kernel_sources csrc/cpu/*.cpp)
list(FILTER kernel_sources EXCLUDE REGEX "/module\\.cpp$")

# Compiles every kernel once more, into the namespace `isa`. Further arguments are compiler flags.
function(add_instruction_set isa vector_bytes)
  add_library(${isa} OBJECT ${kernel_sources})
  target_compile_definitions(${isa} PRIVATE DCPFAST_ISA=${isa} DCPFAST_VECTOR_BYTES=${vector_bytes})
  target_compile_options(${isa} PRIVATE
    -Wall -Wextra -Wno-psabi -ffp-contract=fast -fno-math-errno -fno-trapping-math ${ARGN})
  target_link_libraries(${isa} PUBLIC OpenMP::OpenMP_CXX)
  target_link_libraries(_cpu PRIVATE ${isa})
endfunction()

add_instruction_set(base 16)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  target_compile_definitions(_cpu PRIVATE DCPFAST_X86)
  add_instruction_set(avx2 32 -mavx2 -mfma)
  add_instruction_set(avx512 64 -mavx512f -mavx512dq -mavx512vl -mavx512bw -mfma)
endif()
