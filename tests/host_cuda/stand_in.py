"""Makes the CPU pass for a GPU, so that the Python side of the CUDA path runs as it is."""

import importlib.machinery
import importlib.util
import itertools
import sys
from contextlib import contextmanager, nullcontext
from functools import cache

import torch

from dcpfast.core import devices
from tests.host_cuda.graph import Graph


@cache
def load_module(folder):
    spec = importlib.machinery.PathFinder.find_spec("_cuda", [folder])
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


class Stream:
    handles = itertools.count(1)
    current = None

    def __init__(self, device=None):
        self.device_index, self.cuda_stream = 0, next(self.handles)

    def wait_stream(self, other):
        assert isinstance(other, Stream)

    @contextmanager
    def made_current(self):
        before, Stream.current = Stream.current, self
        try:
            yield
        finally:
            Stream.current = before


@contextmanager
def capture(graph, pool=None, stream=None, capture_error_mode="global"):
    with stream.made_current(), graph.recording():
        yield


def install(monkeypatch, folder):
    monkeypatch.setitem(sys.modules, "dcpfast._cuda", load_module(folder))
    monkeypatch.setattr(devices, "is_gpu", lambda device: device.type == "cpu")
    monkeypatch.setattr(Stream, "current", Stream())
    stand_ins = {
        "CUDAGraph": Graph,
        "Stream": Stream,
        "current_stream": lambda: Stream.current,
        "device": nullcontext,
        "get_device_name": lambda device: "the host",
        "graph": capture,
        "graph_pool_handle": lambda: (0, 1),
        "stream": Stream.made_current,
    }
    for name, value in stand_ins.items():
        monkeypatch.setattr(torch.cuda, name, value)
