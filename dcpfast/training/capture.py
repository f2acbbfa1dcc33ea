"""Replays a step of training as a CUDA graph: on small graphs, launches are its whole cost."""

import threading
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor

# Plain calls first, which build all that is made on first use: the forms of the data, and the
# handles of torch's libraries.
WARM_UP_CALLS = 3
_ONE_CAPTURE = threading.Lock()  # torch allows no more in a process

_Shapes = tuple[torch.Size, ...]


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

    The function must queue the same work on every call, and read nothing back to the host. If
    a capture fails all the same, it is called plainly from then on.
    """

    def __init__(self, device: torch.device) -> None:
        self._device = device
        self._stream = _side_stream(device, threading.get_ident())
        self._calls: Counter[_Shapes] = Counter()
        self._recordings: dict[_Shapes, _Recording] = {}
        self._has_failed = False

    def call(self, function: Callable[..., Tensor], *inputs: Tensor) -> Tensor:
        shapes = tuple(x.shape for x in inputs)
        self._calls[shapes] += 1
        with torch.cuda.device(self._device):
            if self._calls[shapes] == WARM_UP_CALLS + 1 and not self._has_failed:
                self._record(shapes, function, inputs)
            if not (recording := self._recordings.get(shapes)):
                return self._plainly(function, inputs)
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

    def _plainly(self, function: Callable[..., Tensor], inputs: tuple[Tensor, ...]) -> Tensor:
        callers = torch.cuda.current_stream()
        self._stream.wait_stream(callers)
        with torch.cuda.stream(self._stream):
            output = function(*inputs)
        callers.wait_stream(self._stream)
        return output

    def _record(
        self, shapes: _Shapes, function: Callable[..., Tensor], inputs: tuple[Tensor, ...]
    ) -> None:
        graph, copies = torch.cuda.CUDAGraph(), [x.clone() for x in inputs]
        try:
            with self._capturing(graph):
                output = function(*copies)
        except RuntimeError as error:
            self._has_failed = True
            # Only a capture that ends well takes torch's random numbers out of their capture mode.
            with suppress(RuntimeError), self._capturing(torch.cuda.CUDAGraph()):
                torch.zeros(1, device=self._device)
            cause = str(error.__context__ or error).strip().partition("\n")[0]
            warnings.warn(f"Training goes on without CUDA graphs: {cause}", stacklevel=1)
        else:
            self._recordings[shapes] = _Recording(graph, copies, output)

    @contextmanager
    def _capturing(self, graph: torch.cuda.CUDAGraph) -> Iterator[None]:
        """On a failure, torch leaves the stream current and its allocator on the graph's pool."""
        pool = torch.cuda.graph_pool_handle()
        with _ONE_CAPTURE, torch.cuda.stream(self._stream):
            try:
                # "thread_local" lets the program's other threads go on using the GPU meanwhile.
                with torch.cuda.graph(graph, pool, self._stream, "thread_local"):
                    yield
            except RuntimeError:
                with suppress(AttributeError, RuntimeError):  # an older torch, or it has done so
                    torch._C._cuda_endAllocateToPool(self._stream.device_index, pool)
                    torch._C._cuda_releasePool(self._stream.device_index, pool)
                raise
