"""Compiles the kernels with CMake and ninja. Everything else is in pyproject.toml."""

import runpy
import subprocess
import sys
from pathlib import Path

import pybind11
from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class CMakeBuild(build_ext):
    def build_extension(self, ext: Extension) -> None:
        module = Path(self.get_ext_fullpath(ext.name)).resolve()
        module.unlink(missing_ok=True)  # setuptools packs whatever an earlier build left there
        source_hash = runpy.run_path(str(ROOT / "dcpfast" / "_source_hash.py"))["source_hash"]
        settings = {
            "CMAKE_BUILD_TYPE": "Release",
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": module.parent,
            "Python_EXECUTABLE": sys.executable,
            "pybind11_DIR": pybind11.get_cmake_dir(),
            "DCPFAST_SOURCE_HASH": source_hash(ROOT / "csrc"),
        }
        # --fresh, because a cached path may point into the build environment of an earlier install.
        configure = ["cmake", "--fresh", "-G", "Ninja", "-S", str(ROOT), "-B", self.build_temp]
        subprocess.run([*configure, *(f"-D{k}={v}" for k, v in settings.items())], check=True)
        subprocess.run(["cmake", "--build", self.build_temp], check=True)


setup(ext_modules=[Extension("dcpfast._cpu", sources=[])], cmdclass={"build_ext": CMakeBuild})
