"""The processes that torchrun starts, and what passes between them."""

import math
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import timedelta
from operator import methodcaller
from typing import Any

import numpy as np
import scipy.sparse as sp
import torch
import torch.distributed as dist
from torch import Tensor
from torch.utils._pytree import tree_leaves, tree_map_only

from dcpfast.core import devices
from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.mapped import taken

_TIMEOUT = 600  # seconds that a rank waits for the others
# What gloo, NCCL and the store say of a peer that is gone or silent. No type of error marks it.
_LOST_PEER = re.compile(
    r"connection (was likely )?(closed|reset|refused)|socket (unexpectedly )?closed|broken pipe|"
    r"pair closure|timed out|(operation|wait|socket) timeout|ncclRemoteError|remote process exited",
    re.IGNORECASE,
)


class ProcessGroup(Communicator):
    """The default process group. Arrays pass through gloo, and tensors on GPUs through NCCL."""

    def __init__(self, bounds: list[int] | None = None) -> None:
        self._known_bounds = bounds
        self.rank, self.size = dist.get_rank(), dist.get_world_size()
        self.local_size = int(os.environ.get("LOCAL_WORLD_SIZE", 1))

    def all_reduce(self, value: Any) -> Any:
        return self._reduced(value, dist.ReduceOp.SUM)

    def all_max(self, value: Any) -> Any:
        return self._reduced(value, dist.ReduceOp.MAX)

    def broadcast(self, value: Any, rank: int = 0) -> Any:
        for leaf in tree_leaves(value):
            if isinstance(leaf, Tensor) and not leaf.is_cpu:  # a pickle would name the sender's GPU
                on_host = self.broadcast(tree_map_only(Tensor, Tensor.cpu, value), rank)
                return tree_map_only(Tensor, methodcaller("to", leaf.device), on_host)
        parcel = [value]
        with _contact(self.rank):
            dist.broadcast_object_list(parcel, rank, device=torch.device("cpu"))
        return value if rank == self.rank else parcel[0]

    def for_rows(self, count: int) -> Communicator:
        return ProcessGroup(ProcessGroup()._bounds(count))

    def total_rows(self, count: int) -> int:
        return self._bounds(count)[-1]

    def local_slice(self, count: int) -> slice:
        return slice(*self._bounds(count)[self.rank : self.rank + 2])

    def all_gather(self, rows: Any, everywhere: bool = True) -> Any:
        if sp.issparse(rows):
            parts = rows.data, rows.indices.astype(np.int32, copy=False)
            holders = self.for_rows(rows.nnz)
            data, columns = (holders.all_gather(part, everywhere) for part in parts)
            lengths = self.all_gather(_lengths(rows), everywhere)
            return _from_lengths(data, columns, lengths, rows.shape[1])
        if isinstance(rows, np.ndarray):
            return self.all_gather(
                torch.from_numpy(np.require(rows, None, ["C", "W", "A"])), everywhere
            ).numpy()
        bounds = self._bounds(len(rows))
        if self.rank and not everywhere:
            self._swap({0: rows.contiguous()}, {}, rows)
            return rows
        whole = rows.new_empty(bounds[-1], *rows.shape[1:])
        whole[bounds[self.rank] : bounds[self.rank + 1]] = rows.detach()
        self._fill(whole, bounds, everywhere)
        return whole

    def all_gather_into(self, whole: Tensor, count: int) -> None:
        self._fill(whole, self._bounds(count), everywhere=True)

    def gather_rows(self, x: Any, rows: np.ndarray) -> Any:
        bounds = self._bounds(x.shape[0])
        cuts = rows.searchsorted(bounds).tolist()
        own = taken(x, rows[cuts[self.rank] : cuts[self.rank + 1]] - bounds[self.rank])
        return ProcessGroup(cuts).all_gather(own)

    def _fill(self, whole: Tensor, bounds: list[int], everywhere: bool) -> None:
        parts = dict(enumerate(whole.tensor_split(bounds[1:-1])))
        own = parts.pop(self.rank)
        self._swap(dict.fromkeys(parts, own) if everywhere else {}, parts, whole)

    def _swap(self, sent: dict[int, Tensor], received: dict[int, Tensor], like: Tensor) -> None:
        """One all-to-all of tensors by rank, which may have any sizes, with no copy of any.

        gloo's all_gather and all_to_all take equal sizes only, and its all_to_all_single needs the
        same rows once for each rank. So there the sends and receives are posted as one batch.
        """
        with _contact(self.rank):
            if devices.is_gpu(like.device):
                nothing, ranks = like.new_empty(0), range(self.size)
                outputs = [received.get(rank, nothing) for rank in ranks]
                dist.all_to_all(outputs, [sent.get(rank, nothing) for rank in ranks])
                return
            batch = [
                dist.P2POp(call, part, rank)
                for call, side in [(dist.irecv, received), (dist.isend, sent)]
                for rank, part in side.items()
                if part.numel()
            ]
            for work in dist.batch_isend_irecv(batch) if batch else ():
                work.wait()

    def _fetched(self, matrix: Any, wanted: np.ndarray) -> Any:
        bounds = self._bounds(matrix.shape[0])
        asked, cuts = self._exchanged(wanted, wanted.searchsorted(bounds))
        rows = matrix[asked - bounds[self.rank]]
        if not sp.issparse(rows):
            return self._exchanged(rows, cuts)[0]
        parts = rows.data, rows.indices.astype(np.int32)
        data, columns = (self._exchanged(part, rows.indptr[cuts])[0] for part in parts)
        return _from_lengths(data, columns, self._exchanged(_lengths(rows), cuts)[0], rows.shape[1])

    def _exchanged(self, values: np.ndarray, cuts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Send rank r the values from cuts[r] to cuts[r + 1]. Return what comes, cut likewise."""
        sent, counts = torch.from_numpy(values), torch.from_numpy(np.diff(cuts).astype(np.int64))
        coming = torch.empty_like(counts)
        with _contact(self.rank):
            dist.all_to_all_single(coming, counts)
            received = sent.new_empty(int(coming.sum()), *sent.shape[1:])
            dist.all_to_all_single(received, sent, coming.tolist(), counts.tolist())
        return received.numpy(), np.r_[0, coming.numpy().cumsum()]

    def _bounds(self, count: int) -> list[int]:
        if bounds := self._known_bounds:
            assert bounds[self.rank + 1] - bounds[self.rank] == count
            return bounds
        return self.all_reduce(count * (np.arange(self.size + 1) > self.rank)).tolist()

    def _reduced(self, value: Any, op: Any) -> Any:
        if not isinstance(value, Tensor):
            result = self._reduced(torch.from_numpy(np.array(value)), op).numpy()
            return result if result.ndim else result.item()
        value = value.contiguous()
        with _contact(self.rank):
            dist.all_reduce(value, op)
        return value


def _lengths(rows: sp.csr_array) -> np.ndarray:
    return np.diff(rows.indptr).astype(np.int64, copy=False)


def _from_lengths(data: Any, columns: Any, lengths: np.ndarray, width: int) -> sp.csr_array:
    """The columns are int32, and scipy would widen them to match wider offsets."""
    offsets = np.r_[0, lengths.cumsum()].astype(np.int32 if len(data) < 2**31 else np.int64)
    return sp.csr_array((data, columns, offsets), (len(lengths), width))


@contextmanager
def _contact(rank: int | str) -> Iterator[None]:
    """Turn the loss of a peer into a ConnectionError. Any other error passes as it is."""
    try:
        yield
    except RuntimeError as error:
        if not _LOST_PEER.search(str(error)):
            raise
        raise ConnectionError(
            f"rank {rank} stops, because another rank has ended or does not answer "
            f"({str(error).strip()})."
        ) from error


def has_ranks() -> bool:
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


@contextmanager
def joined_ranks(device: torch.device) -> Iterator[Communicator]:
    """Join the other ranks, if torchrun's variables say that there are any."""
    if not has_ranks():
        yield SINGLE_PROCESS
        return
    timeout = _timeout()
    if device.type == "cuda":
        torch.cuda.set_device(_own_gpu(device))
    rank, backend = os.environ["RANK"], "cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo"
    try:
        with _contact(rank), _patient_threads():
            dist.init_process_group(backend, timeout=timeout)
    except RuntimeError as error:  # such as a port in use, or an unknown interface
        raise OSError(f"rank {rank} cannot join the others: {error}") from error
    comm = ProcessGroup()
    comm.all_reduce(
        0
    )  # A rank that left now would hide its reason from those that are still joining.
    yield comm
    # gloo's threads may need the GIL to end. torch 2.6 releases it only if the backend dies last.
    last = dist.distributed_c10d._get_default_group()._get_backend(torch.device("cpu"))
    dist.destroy_process_group()  # not after an error, when it could wait for a rank that is gone
    del last


@contextmanager
def _patient_threads() -> Iterator[None]:
    """Threads that start in this block do not push others off their cores when they wake.

    gloo's would, and then spin on a lock that the other one holds. With every core in use, that
    makes a small exchange take up to three times as long.
    """
    with ExitStack() as stack:
        with suppress(AttributeError, OSError):  # only Linux has the policy
            if os.sched_getscheduler(0) == os.SCHED_OTHER:
                os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
                stack.callback(os.sched_setscheduler, 0, os.SCHED_OTHER, os.sched_param(0))
        yield


def _timeout() -> timedelta:
    text = os.environ.get("DCPFAST_TIMEOUT") or str(_TIMEOUT)
    try:
        seconds = float(text)
    except ValueError:
        seconds = math.nan
    if not 0 < seconds <= 10**6:
        raise ValueError(f"DCPFAST_TIMEOUT must be seconds, above 0 and up to 1e6, got {text!r}")
    return timedelta(seconds=seconds)


def _own_gpu(device: torch.device) -> int:
    if device.index is not None:
        if int(os.environ.get("LOCAL_WORLD_SIZE", 1)) > 1:
            raise ValueError(f"each rank needs its own GPU, so pass --device cuda, not {device}")
        return device.index
    number, count = int(os.environ.get("LOCAL_RANK", 0)), torch.cuda.device_count()
    if number >= count:
        raise ValueError(
            f"each rank needs its own GPU, and this machine has {count}: lower --nproc-per-node, "
            "or pass --device cpu"
        )
    return number
