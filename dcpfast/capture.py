"""Replays a step of training as a CUDA graph: on small graphs, launches are its whole cost."""

import threading
from collections import Counter
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

# Plain calls first, which build all that is made on first use: the forms of the data, and the
# handles of torch's libraries.
WARM_UP_CALLS = 3
_ONE_CAPTURE = threading.Lock()  # torch allows no more in a process


@cache
def _side_stream(device: torch.device, thread: int) -> torch.cuda.Stream:
    """The default stream cannot be captured, and torch keeps cuBLAS memory for each other one."""
    return torch.cuda.Stream(device)


class _Recording(NamedTuple):
    graph: torch.cuda.CUDAGraph
    inputs: list[Tensor]
    output: Tensor


class Captured:
    """Calls one function of tensors on a GPU, through a graph for each set of input shapes.

    The function must queue the same work on every call, and read nothing back to the host.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = _side_stream(device, threading.get_ident())
        self._calls: Counter[tuple[torch.Size, ...]] = Counter()
        self._recordings: dict[tuple[torch.Size, ...], _Recording] = {}

    def call(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        shapes = tuple(x.shape for x in inputs)
        self._calls[shapes] += 1
        with torch.cuda.device(self._device):
            if self._calls[shapes] <= WARM_UP_CALLS:
                return self._warm_up(function, inputs)
            if shapes not in self._recordings:
                self._recordings[shapes] = self._record(function, inputs)
            recording = self._recordings[shapes]
            for recorded, x in zip(recording.inputs, inputs, strict=True):
                recorded.copy_(x)
            recording.graph.replay()
            return recording.output.clone()

    def close(self) -> None:
        """Destroy the graphs now, since the garbage collector could pick a worse time.

        It is an error during a later capture, and after one it frees that graph's cuBLAS memory.
        """
        while self._recordings:
            self._recordings.popitem()[1].graph.reset()

    def _warm_up(self, function: Callable[..., Tensor], inputs: tuple[Tensor, ...]) -> Tensor:
        callers = torch.cuda.current_stream()
        self._stream.wait_stream(callers)
        with torch.cuda.stream(self._stream):
            output = function(*inputs)
        callers.wait_stream(self._stream)
        return output

    def _record(self, function: Callable[..., Tensor], inputs: tuple[Tensor, ...]) -> _Recording:
        graph, copies = torch.cuda.CUDAGraph(), [x.clone() for x in inputs]
        # "thread_local" lets the program's other threads go on using the GPU meanwhile.
        with (
            _ONE_CAPTURE,
            torch.cuda.graph(graph, stream=self._stream, capture_error_mode="thread_local"),
        ):
            output = function(*copies)
        return _Recording(graph, copies, output)
