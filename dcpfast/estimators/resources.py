"""Whether this machine has the device and the memory for a job."""

import os
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from dcpfast._native import has_bf16, kernels_for

# The most N x N and N x F float32 arrays that a reference epoch holds at once.
_PAIR_ARRAYS, _ATTRIBUTE_ARRAYS = 8, 4


def _count_gpus() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(name: str | torch.device, backend: str) -> torch.device:
    if name == "auto":
        name = "cuda" if _count_gpus() else "cpu"
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {name!r}")
    if device.type == "cuda" and (device.index or 0) >= _count_gpus():
        raise ValueError(
            f"the device '{device}' is not available: torch finds {_count_gpus()} GPUs"
        )
    if backend == "native":
        kernels_for(device)
    return device


def check_precision(precision: str, backend: str, device: torch.device) -> None:
    if precision == "fp32":
        return
    if backend == "reference":
        raise ValueError(f"the reference backend runs in fp32 only, got precision={precision!r}")
    if not has_bf16(device):
        warnings.warn(
            f"The device '{device}' has no bf16 instructions, so bf16 is slower than fp32 on it.",
            stacklevel=3,
        )


@contextmanager
def memory_errors() -> Iterator[None]:
    """torch reports a failed allocation on the CPU as a plain RuntimeError."""
    try:
        yield
    except RuntimeError as error:
        if not isinstance(error, torch.OutOfMemoryError) and "allocate memory" not in str(error):
            raise
        raise MemoryError(f"out of memory; try narrower layers. {error}") from error


def check_reference_fits(n_nodes: int, n_attributes: int, device: torch.device) -> None:
    needed = 4 * n_nodes * (_PAIR_ARRAYS * n_nodes + _ATTRIBUTE_ARRAYS * n_attributes)
    if device.type == "cuda":
        total = torch.cuda.get_device_properties(device).total_memory
    else:
        total = os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    if needed > total:
        raise MemoryError(
            f"the reference backend holds N x N arrays: {n_nodes:,} nodes need about "
            f"{needed / 1e9:,.0f} GB, and the device '{device}' has {total / 1e9:,.0f} GB. Use the "
            "native backend."
        )
