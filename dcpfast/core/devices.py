"""What lets the same code compute on the host or on a GPU."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dcpfast.core.mapped import slices

HOST = torch.device("cpu")
_CPU_BLOCK, GPU_BLOCK = 2**18, 2**24  # values


def is_gpu(device: torch.device) -> bool:
    return device.type == "cuda"


def with_index(device: torch.device | str) -> torch.device:
    """As a tensor names it: "cuda" does not compare equal to "cuda:0"."""
    return torch.empty(0, device=device).device


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """On the host, the tensor shares the array's memory if torch can."""
    return torch.from_numpy(np.require(array, None, ["C", "W", "A"])).to(device)


def to_host(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def block_size(device: torch.device, on_cpu: int = _CPU_BLOCK) -> int:
    """The values in a block of a pass: few enough for a CPU's cache, or enough to fill a GPU."""
    return on_cpu if device.type == "cpu" else GPU_BLOCK


def blocks(rows: Tensor, width: int = 0) -> Iterator[slice]:
    """Cut a matrix into runs of rows, for a pass that makes up to `width` values of each."""
    return slices(len(rows), 1 + block_size(rows.device) // max(width, rows.shape[1], 1))


def argmax(values: Tensor, dim: int) -> np.ndarray:
    """numpy's is vectorized, and torch's on the CPU is not."""
    return values.numpy().argmax(axis=dim) if values.is_cpu else to_host(values.argmax(dim=dim))


def host_by_default() -> AbstractContextManager[Any]:
    """Undo `torch.set_default_device`. That slows every call, so it is done only if needed."""
    return nullcontext() if torch.empty(0).is_cpu else HOST  # 2.6 reports no `with device:`


@contextmanager
def matmul_precision(tf32: bool) -> Iterator[None]:
    """Let float32 products round their inputs to TF32, or forbid it. This holds for all threads."""
    backends = torch.backends.cuda, torch.backends.mkldnn
    switches: list[Any] = [backend.matmul for backend in backends if hasattr(backend, "matmul")]
    newer = [(s, s.fp32_precision) for s in switches if hasattr(s, "fp32_precision")]
    wanted = "high" if tf32 else "highest"
    with ExitStack() as stack:
        for switch, before in newer:  # the older switch writes to these, even to restore itself
            stack.callback(setattr, switch, "fp32_precision", before)
        try:
            before = torch.get_float32_matmul_precision()
        except RuntimeError:  # the program uses the newer switches, and the two cannot be mixed
            for switch, _ in newer:
                switch.fp32_precision = "tf32" if tf32 else "ieee"
        else:
            if before != wanted:
                torch.set_float32_matmul_precision(wanted)
                stack.callback(torch.set_float32_matmul_precision, before)
        yield
