"""How a CUDA kernel gets its stream and its memory."""

import gc
import weakref

import pytest
import torch

from dcpfast import ops
from dcpfast.ops import _native
from tests.support import awkward_adj, randn

pytestmark = pytest.mark.cuda


@pytest.fixture
def loss(gpu):
    z, adj = randn(49, 5).to(gpu), awkward_adj(49).to(gpu)
    return lambda: ops.neighbor_contrast(z, adj, 0.5, hops=2)


def test_kernels_take_the_current_stream(gpu, loss, monkeypatch):
    module, handles = _native.cuda_module(), []
    want, side, open_stream = loss().item(), torch.cuda.Stream(gpu), module.Stream
    monkeypatch.setattr(module, "Stream", lambda *xs: handles.append(xs[1]) or open_stream(*xs))
    with torch.cuda.stream(side):
        assert loss().item() == want
    assert handles == [side.cuda_stream]


@pytest.mark.parametrize("allowed", [0, 3, 1000])
def test_scratch_is_freed_at_once_even_if_memory_runs_out(loss, monkeypatch, request, allowed):
    want, given, empty = loss().item(), [], torch.empty

    def scarce(*size, **options):
        if len(given) == allowed:
            raise torch.OutOfMemoryError("no room")
        given.append(weakref.ref(tensor := empty(*size, **options)))
        return tensor

    gc.disable()
    request.addfinalizer(gc.enable)
    with monkeypatch.context() as patch:
        patch.setattr(torch, "empty", scarce)
        if allowed < 1000:
            with pytest.raises(torch.OutOfMemoryError, match="no room"):
                loss()
        else:
            assert loss().item() == want
    assert len(given) >= min(allowed, 4)
    assert not any(tensor() is not None for tensor in given)
    assert loss().item() == want
