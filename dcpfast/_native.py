"""Loads the compiled kernels, and checks every buffer before its address reaches one."""

import importlib
import os
from pathlib import Path
from types import ModuleType
from typing import Any

import torch  # before the kernels, so that they join its OpenMP pool
from torch import Tensor

from dcpfast._source_hash import source_hash
from dcpfast.sparse import Csr

_REBUILD = "Rebuild them in a checkout of dcpfast with `make setup` or `pip install .`"

# The arguments of csrc/api/kernels.h. A letter is a size that must agree within a call; a sparse
# matrix names its rows, "" is a scalar tensor, and None is a plain number.
_SHAPES: dict[str, tuple[str | None, ...]] = {
    "spmm": ("m", "nd", "md"),
    "student_t": ("nd", "kd", None, "nk"),
    "target_distribution": ("nk", "nk"),
    "kl_divergence": ("nk", "nk", ""),
    "kl_divergence_backward": ("nk", "nk", "", "nk", "nk"),
    "cluster_kl": ("nd", "kd", "nk", None, "", "nk", "k"),
    "cluster_kl_backward": ("nd", "kd", "nk", "k", "", "nk", None, "nd", "kd"),
    "adjacency_mse": ("nd", "n", "n", None, "", "nd"),
    "neighbor_contrast": ("nd", "n", "n", None, None, None, "", "nd"),
}


def _load() -> ModuleType:
    try:
        module = importlib.import_module("dcpfast._cpu")
    except ImportError as error:
        raise ImportError(f"The compiled kernels do not load ({error}). {_REBUILD}") from error
    root = Path(__file__).resolve().parent.parent
    is_checkout = (root / "csrc" / "api" / "kernels.h").exists()
    if is_checkout and source_hash(root / "csrc") != module.source_hash:
        raise ImportError(f"The compiled kernels were built from other sources. {_REBUILD}")
    return module


_cpu = _load()
instruction_sets: tuple[str, ...] = _cpu.instruction_sets  # those this CPU runs, slowest first
instruction_set = os.environ.get("DCPFAST_ISA", "").lower() or instruction_sets[-1]
if instruction_set not in instruction_sets:
    raise ImportError(
        f"DCPFAST_ISA is {instruction_set!r}, but this CPU runs only {', '.join(instruction_sets)}"
    )


def check_device(device: torch.device) -> None:
    if device.type != "cpu":
        raise ValueError(
            f"this build of dcpfast has no kernels for the device '{device}': use the CPU, or the "
            "reference backend"
        )


def launch(kernel: str, *arguments: Tensor | Csr | float | None) -> None:
    """Run a kernel. Its outputs are among the arguments; None leaves out an optional one."""
    dtype = next(argument.dtype for argument in arguments if isinstance(argument, Tensor))
    if dtype not in (torch.float32, torch.float64):
        raise TypeError(f"{kernel} takes float32 or float64, got {dtype}")
    sizes: dict[str, int] = {}
    views: list[Any] = []
    for argument, letters in zip(arguments, _SHAPES[kernel], strict=True):
        if letters is None:
            views.append(argument)
        elif isinstance(argument, Tensor):
            _check_shape(kernel, argument.shape, letters, sizes)
            views.append((_address(argument, dtype), *(1, 1, *argument.shape)[-2:]))
        elif isinstance(argument, Csr):
            rows = argument.offsets.numel() - 1
            _check_shape(kernel, (rows,), letters, sizes)
            views.append((*map(_address, argument, (torch.int64, torch.int32, dtype)), rows))
        else:
            views.append((0, 0, 0))
    kernels = getattr(_cpu, instruction_set)
    kernels = kernels.float32 if dtype == torch.float32 else kernels.float64
    getattr(kernels, kernel)((torch.get_num_threads(),), *views)


def _check_shape(kernel: str, shape: tuple[int, ...], letters: str, sizes: dict[str, int]) -> None:
    if (
        len(shape) != len(letters)
        or 0 in shape
        or shape != (*map(sizes.setdefault, letters, shape),)
    ):
        raise ValueError(f"{kernel} needs shape ({', '.join(letters)}) for {sizes}, got {shape}")


def _address(tensor: Tensor, dtype: torch.dtype) -> int:
    if not tensor.is_cpu:
        check_device(tensor.device)
    if tensor.dtype != dtype or not tensor.is_contiguous():
        raise ValueError(
            f"a kernel needs contiguous {dtype}, got {tensor.dtype} with strides {tensor.stride()}"
        )
    return tensor.data_ptr()
