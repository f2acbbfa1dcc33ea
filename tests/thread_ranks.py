"""Runs a function on several ranks in one process, and so on one GPU.

The ranks are threads, and only torch.distributed is replaced. One thread runs at a
time, because the host run's fibers are global, and so that a GPU gets their work in order.
"""

import pickle
import threading
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property, reduce
from queue import SimpleQueue
from unittest.mock import patch

import torch
import torch.distributed as dist

from dcpfast.core import distributed


class _Threads:
    ReduceOp, isend, irecv = dist.ReduceOp, "send", "receive"

    def __init__(self, size):
        self._size, self._own, self._turn = size, threading.local(), threading.Lock()
        self._mail = defaultdict(SimpleQueue)

    def run(self, rank, function):
        self._own.rank = rank
        # A GPU's backward passes would otherwise queue up on one thread, and wait for each other.
        with self._turn, torch.autograd.set_multithreading_enabled(False):
            try:
                return function(distributed.ProcessGroup())
            finally:
                for other in range(self._size):
                    self._mail[rank, other].put(None)

    def get_rank(self):
        return self._own.rank

    def get_world_size(self):
        return self._size

    def _swapped(self, sent, sources):
        for rank, tensor in sent:
            self._mail[self._own.rank, rank].put(tensor.clone())
        boxes = [self._mail[rank, self._own.rank] for rank in sources]
        self._turn.release()
        try:
            received = [box.get(timeout=100) for box in boxes]
        finally:
            self._turn.acquire()
        if any(tensor is None for tensor in received):
            raise RuntimeError("Connection closed by peer")
        return received

    def _into(self, outputs, sent):
        for (_, out), got in zip(outputs, self._swapped(sent, dict(outputs)), strict=True):
            assert out.is_contiguous()
            assert (out.numel(), out.dtype, out.device) == (got.numel(), got.dtype, got.device)
            out.copy_(got.view_as(out))

    def all_reduce(self, tensor, op):
        everyone = range(self._size)
        parts = self._swapped([(rank, tensor) for rank in everyone], everyone)
        tensor.copy_(reduce(torch.add if op == dist.ReduceOp.SUM else torch.maximum, parts))

    def broadcast_object_list(self, parcel, source, device):
        own = torch.frombuffer(bytearray(pickle.dumps(parcel)), dtype=torch.uint8)
        sent = [(rank, own) for rank in range(self._size) if self._own.rank == source]
        parcel[:] = pickle.loads(self._swapped(sent, [source])[0].numpy())

    def all_to_all(self, outputs, inputs):
        self._into([*enumerate(outputs)], enumerate(inputs))

    def all_to_all_single(self, output, source, coming=1, going=1):
        self.all_to_all(output.split(coming), source.split(going))

    def P2POp(self, call, tensor, rank):
        return call, (rank, tensor)

    def batch_isend_irecv(self, batch):
        self._into(*([part for c, part in batch if c == call] for call in (self.irecv, self.isend)))
        return []


def _without_lock(self, instance, _=None):
    """Before Python 3.12, a cached property holds one lock for all instances while it computes."""
    if instance is None:
        return self
    return vars(instance).setdefault(self.attrname, self.func(instance))


def current_rank():
    return distributed.dist.get_rank()


def on_threads(size, function):
    """Return `function(comm)` of each rank."""
    threads = _Threads(size)
    with (
        patch.object(distributed, "dist", threads),
        patch.object(cached_property, "__get__", _without_lock),
        ThreadPoolExecutor(size) as pool,
    ):
        jobs = [pool.submit(threads.run, rank, function) for rank in range(size)]
    for job in sorted(jobs, key=lambda job: isinstance(job.exception(), ConnectionError)):
        job.result()  # raises the cause before what followed from it
    return [job.result() for job in jobs]
