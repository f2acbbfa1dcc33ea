import pytest
from hypothesis import settings

from dcpfast import _native
from dcpfast.methods.base import BACKENDS

pytest.register_assert_rewrite("tests.op_checks")
settings.register_profile("seeded", derandomize=True, max_examples=40, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(params=_native.instruction_sets)
def isa(request, monkeypatch):
    """Run the kernels on each instruction set that this CPU has."""
    monkeypatch.setattr(_native, "instruction_set", request.param)


@pytest.fixture(params=[*_native.instruction_sets, "reference"])
def backend(request, monkeypatch):
    """Name a backend: the native one on each instruction set, then the reference."""
    if request.param == "reference":
        return "reference"
    monkeypatch.setattr(_native, "instruction_set", request.param)
    return "native"


@pytest.fixture
def lib(backend):
    """The module of ops for each backend."""
    return BACKENDS[backend]
