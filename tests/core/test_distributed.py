"""Real processes with uneven shares of the nodes, against a single one."""

from functools import cache

import numpy as np
import pytest
import torch
import torch.distributed as dist

from dcpfast.core.communicator import SINGLE_PROCESS
from dcpfast.core.distributed import _contact, _own_gpu
from tests.rank_cases import FITS, STEPS, figures, gathers, growth_of_a_gather
from tests.ranks import in_ranks, on_ranks
from tests.thread_ranks import on_threads

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

# With three ranks, one holds a single node, and joins each batch with it. So its batches differ.
EVERY_FIT = [(2, name) for name in FITS]
EVERY_FIT += [(3, name) for name in FITS if "batches" not in name and "uniform" not in name]
USUAL_FITS = {
    2: ["auto in batches", "dcp-dec in batches", "scgc, uniform", "checksums"],
    3: ["auto on noise", "auto counts", "dcp-dec without links", "scgc-star"],
}


@cache
def alone(kind, name):
    return figures(SINGLE_PROCESS, kind, name)


def gaps(size, kind, name):
    """The largest difference in each figure, as a share of its largest value."""
    found = on_ranks(size, in_ranks, figures, kind, name)[0]
    assert found.keys() == alone(kind, name).keys()
    for key, wanted in alone(kind, name).items():
        # A KL divergence near 0 is what is left of terms near 1, so float32 has few digits of it.
        least = 0.01 if key.startswith(("loss cluster", "loss consistency")) else 1e-30
        gap = np.abs(np.subtract(found[key], wanted, dtype=float)).max()
        yield key, gap / max(np.abs(wanted).max(), least)


@pytest.mark.parametrize("size", [2, 3])
@pytest.mark.parametrize("name", STEPS)
def test_ranks_give_the_losses_and_gradients_of_one_process(name, size):
    assert {key: gap for key, gap in gaps(size, "step", name) if not gap <= 1e-5} == {}


@pytest.mark.parametrize(
    ("size", "name"),
    [
        pytest.param(size, name, marks=() if name in USUAL_FITS[size] else pytest.mark.large)
        for size, name in EVERY_FIT
    ],
)
def test_ranks_give_the_fit_of_one_process(size, name):
    # Rounding can move a node between the 16 pieces that k-means makes of three clusters.
    limits = {"link_strength": 0.05}
    found = gaps(size, "fit", name)
    assert {key: gap for key, gap in found if not gap <= limits.get(key, 1e-3)} == {}


def test_a_gather_takes_uneven_shares_and_holds_no_second_copy():
    assert max(on_ranks(3, in_ranks, growth_of_a_gather)) < 1.2


@pytest.mark.cuda
def test_tensors_on_a_gpu_are_gathered_there(gpu):
    on_threads(3, lambda comm: gathers(comm, gpu))


@pytest.mark.parametrize(
    ("error", "is_lost"),
    [
        (RuntimeError("[pair.cc:547] Connection closed by peer [127.0.0.1]:1"), True),
        (dist.DistStoreError("Timed out after 6 seconds waiting for clients."), True),
        (dist.DistBackendError("NCCL error in: a.cpp\nncclRemoteError: A call failed"), True),
        (dist.DistBackendError("NCCL error in: a.cpp\nLast error:\nDuplicate GPU detected"), False),
        (RuntimeError("CUDA error: an illegal memory access was encountered"), False),
        (torch.OutOfMemoryError("CUDA out of memory"), False),
    ],
)
def test_only_a_lost_peer_is_called_that_and_every_error_keeps_its_cause(error, is_lost):
    with pytest.raises(ConnectionError if is_lost else type(error)) as caught, _contact(1):
        raise error
    assert str(error) in str(caught.value)
    assert (caught.value.__cause__ if is_lost else caught.value) is error


def test_a_rank_that_cannot_join_says_why():
    with pytest.raises(OSError, match=r"rank 0 cannot join the others: .*nowhere"):
        on_ranks(2, in_ranks, gathers, ranks=[0], GLOO_SOCKET_IFNAME="nowhere")


def test_each_rank_takes_its_own_gpu(monkeypatch):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setenv("LOCAL_WORLD_SIZE", "3")
    monkeypatch.setenv("LOCAL_RANK", "1")
    assert _own_gpu(torch.device("cuda")) == 1
    with pytest.raises(ValueError, match="pass --device cuda, not cuda:0"):
        _own_gpu(torch.device("cuda:0"))
    monkeypatch.setenv("LOCAL_RANK", "2")
    with pytest.raises(ValueError, match="this machine has 2"):
        _own_gpu(torch.device("cuda"))
