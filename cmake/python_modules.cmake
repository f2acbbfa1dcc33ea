# What every build of a kernel module starts from: pybind11, the sources and their hash.
set(CMAKE_CXX_STANDARD 17)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
cmake_path(GET CMAKE_CURRENT_LIST_DIR PARENT_PATH root)

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)

function(ask_python result code)
  execute_process(COMMAND ${Python_EXECUTABLE} -c "${code}" WORKING_DIRECTORY ${root}
    OUTPUT_VARIABLE answer OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${answer}" PARENT_SCOPE)
endfunction()

ask_python(pybind11_DIR "import pybind11; print(pybind11.get_cmake_dir())")
find_package(pybind11 CONFIG REQUIRED)
ask_python(source_hash "import pathlib, runpy
print(runpy.run_path('dcpfast/ops/_source_hash.py')['source_hash'](pathlib.Path('csrc')))")

include_directories(${root}/csrc)
file(GLOB cuda_sources ${root}/csrc/cuda/*.cu)

# No link-time optimization (NO_EXTRAS): it could move code between instruction sets.
function(add_kernel_module name backend)
  pybind11_add_module(${name} NO_EXTRAS ${root}/csrc/${backend}/module.cpp)
  target_compile_definitions(${name} PRIVATE DCPFAST_SOURCE_HASH="${source_hash}")
endfunction()
