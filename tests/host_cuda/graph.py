"""A stand-in for a CUDA graph, with the traits that code can get wrong.

Capturing changes no tensor. A replay runs the captured ops on the same memory, and none of the
Python between them. Reading a value back, or copying one in from the host, is an error.
"""

from contextlib import contextmanager

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map_only

_HOST_TRAFFIC = {"__array__", "as_tensor", "cpu", "numpy", "tensor", "tolist"}


def tensors(tree):
    return [leaf for leaf in tree_leaves(tree) if torch.is_tensor(leaf)]


def crosses_to_the_host(op, args):
    if op is torch.ops.aten.index.Tensor:
        return any(index.dtype == torch.bool for index in tensors(args[1]))
    waits = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(op.tags)
    return waits or op is torch.ops.aten.lift_fresh.default


class _RefuseHostTraffic(TorchFunctionMode):
    def __torch_function__(self, function, types, args=(), kwargs=None):
        if function.__name__ in _HOST_TRAFFIC:
            raise RuntimeError(f"{function.__name__} is not permitted in a capture")
        return function(*args, **kwargs or {})


class _Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.overwritten = [], []

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if crosses_to_the_host(op, args):
            raise RuntimeError(f"{op} is not permitted in a capture")
        if op.namespace == "profiler" or op.is_view or torch.Tag.inplace_view in op.tags:
            return op(*args, **kwargs)
        for at, formal in enumerate(op._schema.arguments):
            if formal.alias_info and formal.alias_info.is_write:
                given = args[at] if at < len(args) else kwargs.get(formal.name)
                self.overwritten += [(x.detach(), x.clone()) for x in tensors(given)]
        result = op(*args, **kwargs)
        self.calls.append((op, *tree_map_only(torch.Tensor, torch.detach, (args, kwargs, result))))
        return result


class Graph:
    @contextmanager
    def recording(self):
        recorder = _Recorder()
        try:
            with _RefuseHostTraffic(), recorder:
                yield
            self._calls = recorder.calls
        finally:
            for tensor, before in reversed(recorder.overwritten):
                tensor.data.copy_(before)

    def reset(self):
        self._calls = None

    @torch.no_grad()
    def replay(self):
        if self._calls is None:
            raise RuntimeError("a replay without a preceding successful capture")
        for op, args, kwargs, result in self._calls:
            for recorded, fresh in zip(tensors(result), tensors(op(*args, **kwargs)), strict=True):
                recorded.data.copy_(fresh)
