import math
import os
import signal
import socket
import sys

import pytest
import torch
from hypothesis import settings

from dcpfast import reference
from dcpfast.estimators import resources
from dcpfast.ops import _native, _routes
from tests.host_cuda import stand_in
from tests.support import ROOT, OpsOn

pytest.register_assert_rewrite("tests.op_checks")
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")

CUDA = pytest.param("cuda", marks=pytest.mark.cuda)
KERNELS = [*_native.instruction_sets, CUDA]


def pytest_addoption(parser):
    parser.addoption("--host-cuda", metavar="DIR", help="set by `python -m tests.host_cuda`")


@pytest.fixture(autouse=True)
def _a_gpu_for_cuda_tests_alone(request, monkeypatch):
    _native.cuda_module.cache_clear()
    if not request.node.get_closest_marker("cuda"):
        monkeypatch.setattr(resources, "_count_gpus", lambda: 0)  # so "auto" is the CPU
    elif folder := request.config.getoption("--host-cuda"):
        stand_in.install(monkeypatch, folder)
    elif not torch.cuda.is_available():
        pytest.skip("torch finds no GPU; `make test-host-cuda` runs these on the host")


@pytest.fixture(autouse=True)
def _usual_signals():
    """Tests that run in the background inherit an ignored SIGINT."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture(autouse=True, scope="session")
def _no_downloads(tmp_path_factory):
    """Keep every test, and the processes it starts, from the network and the user's data sets."""
    with socket.socket() as closed, pytest.MonkeyPatch.context() as patch:
        closed.bind(("127.0.0.1", 0))  # it never listens, and nothing else can take the port
        patch.setenv("DCPFAST_MIRROR", f"http://127.0.0.1:{closed.getsockname()[1]}")
        direct = os.environ.get("no_proxy") or os.environ.get("NO_PROXY", "")
        patch.setenv("no_proxy", f"127.0.0.1,{direct}")
        patch.setenv("DCPFAST_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.delenv("DCPFAST_DATA", raising=False)
        yield


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Work in an empty folder. Other processes still find the package."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(ROOT))
    return tmp_path


@pytest.fixture
def gpu(request):
    """For tests that are marked `cuda`. On the host, CPU tensors go to the CUDA kernels."""
    return torch.device("cpu" if request.config.getoption("--host-cuda") else "cuda")


@pytest.fixture
def use(gpu, monkeypatch):
    """`use(name)` puts a set of kernels in use, and returns its device."""

    def device_for(name):
        if name in _native.instruction_sets:
            monkeypatch.setattr(_native, "instruction_set", name)
        return gpu if name == "cuda" else torch.device("cpu")

    return device_for


@pytest.fixture(params=["cpu", CUDA])
def device(request, use):
    return use(request.param)


@pytest.fixture(params=KERNELS)
def kernels(request, use):
    """The ops on each instruction set that this CPU has, and on the GPU."""
    return OpsOn(use(request.param))


@pytest.fixture(params=[*KERNELS, "reference"])
def backend(request, use):
    """The name and the device of each of those, and of the reference."""
    return "reference" if request.param == "reference" else "native", use(request.param)


@pytest.fixture
def lib(backend):
    """The ops of each backend."""
    name, device = backend
    return reference if name == "reference" else OpsOn(device)


@pytest.fixture
def forbid(monkeypatch):
    """Give some units of work an infinite cost, and so pick the routes."""

    def change(*units):
        for name in ("_CPU", "_GPU"):
            costs = getattr(_routes, name)._replace(**dict.fromkeys(units, math.inf))
            monkeypatch.setattr(_routes, name, costs)

    return change


@pytest.fixture
def own_folder(here, monkeypatch):
    """A working directory whose modules are forgotten after the test."""
    monkeypatch.setattr(sys, "path", [*sys.path])
    folder, before = str(here.resolve()), {*sys.modules}
    yield
    for name in sys.modules.keys() - before:
        if str(vars(sys.modules[name]).get("__file__")).startswith(folder):
            del sys.modules[name]
