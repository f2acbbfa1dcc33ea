"""Moves arrays between the host and the device that a fit computes on."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from dcpfast.mapped import slices

HOST = torch.device("cpu")
_CPU_BLOCK, _GPU_BLOCK = 2**18, 2**24  # values


def to_device(array: np.ndarray, device: torch.device) -> Tensor:
    """On the host, the tensor shares the array's memory if torch can."""
    return torch.from_numpy(np.require(array, None, ["C", "W", "A"])).to(device)


def to_host(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()


def block_size(device: torch.device, on_cpu: int = _CPU_BLOCK) -> int:
    """The values in a block of a pass: few enough for a CPU's cache, or enough to fill a GPU."""
    return on_cpu if device.type == "cpu" else _GPU_BLOCK


def blocks(rows: Tensor, width: int = 0) -> Iterator[slice]:
    """Cut a matrix into runs of rows, for a pass that makes up to `width` values of each."""
    return slices(len(rows), 1 + block_size(rows.device) // max(width, rows.shape[1], 1))


def argmax(values: Tensor, dim: int) -> np.ndarray:
    """numpy's is vectorized, and torch's on the CPU is not."""
    return values.numpy().argmax(axis=dim) if values.is_cpu else to_host(values.argmax(dim=dim))
