"""Compiles the kernels with CMake and ninja. Everything else is in pyproject.toml."""

import os
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext

ROOT = Path(__file__).resolve().parent


class CMakeBuild(build_ext):
    def run(self) -> None:
        self.remove_modules()  # those in the checkout, if the install is editable
        super().run()

    def build_extensions(self) -> None:
        self.remove_modules()  # setuptools packs whatever an earlier build left in its folder
        settings = {
            "CMAKE_LIBRARY_OUTPUT_DIRECTORY": Path(self.build_lib, "dcpfast").resolve(),
            "Python_EXECUTABLE": sys.executable,
        }
        # --fresh, because a cached path may point into the build environment of an earlier install.
        configure = ["cmake", "--fresh", "-G", "Ninja", "-S", str(ROOT), "-B", self.build_temp]
        subprocess.run([*configure, *(f"-D{k}={v}" for k, v in settings.items())], check=True)
        # An editable install must not hide an error in a kernel from whoever is working on it.
        must_compile = self.editable_mode or os.environ.get("DCPFAST_CUDA") == "1"
        build = ["cmake", "--build", self.build_temp]
        if subprocess.run(build, check=must_compile).returncode:
            subprocess.run([*build, "--target", "_cpu"], check=True)
            self.warn("dcpfast is being built WITHOUT its CUDA kernels: see the errors above.")

    def remove_modules(self) -> None:
        for extension in self.extensions:
            Path(self.get_ext_fullpath(extension.name)).unlink(missing_ok=True)


setup(
    ext_modules=[Extension("dcpfast._cpu", []), Extension("dcpfast._cuda", [], optional=True)],
    cmdclass={"build_ext": CMakeBuild},
)
