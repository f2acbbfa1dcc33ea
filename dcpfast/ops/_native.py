"""Loads the compiled kernels, and checks every buffer before its address reaches one."""

import importlib
import os
from functools import cache, partial
from pathlib import Path
from types import ModuleType
from typing import Any
from weakref import WeakValueDictionary

import torch  # before the kernels, so that they join its OpenMP pool
from torch import Tensor

from dcpfast.core import devices
from dcpfast.core.communicator import Communicator
from dcpfast.core.sparse import Csr
from dcpfast.ops._source_hash import source_hash

_REBUILD = "Rebuild them in a checkout of dcpfast with `make setup` or `pip install .`"
_BUILD_CUDA = (
    "Run `DCPFAST_CUDA=1 pip install .` in a checkout of dcpfast: it fetches nvcc if need be, and "
    "builds them or says why it cannot. `--device cpu` does without them."
)

# The arguments of csrc/api/kernels.h and csrc/cpu/table.h. A letter is a size that must agree
# within a call; a sparse matrix names its rows, "" is a scalar tensor, and None is a plain number.
# A matrix in capitals may be the transpose of a contiguous one. An array has the precision of
# the first, unless a dtype follows its letters.
_SHAPES: dict[str, tuple[str | None, ...]] = {
    "spmm": ("m", "nd", "md"),
    "sddmm": ("m", "md", "nd", "e"),
    "student_t": ("nd", "kd", None, "nk"),
    "target_distribution": ("nk", "nk"),
    "kl_divergence": ("nk", "nk", ""),
    "kl_divergence_backward": ("nk", "nk", "", "nk", "nk"),
    "cluster_kl": ("nd", "kd", "nk", None, "", "nk", "k"),
    "cluster_kl_backward": ("nd", "kd", "nk", "k", "", "nk", None, "nd", "kd"),
    "adjacency_mse": ("nd", "n", "n", None, "", "nd"),
    "adjacency_bce": ("nd", "n", "n", None, "", "nd"),
    "dual_adjacency_mse": ("nd", "ne", "n", "n", "", "nd", "ne"),
    "neighbor_contrast": (
        *("nd", "m", "m", None, None, None, "p", "l", "n", "p"),  # z and its route
        *("n", "n", "", "nd", ""),
    ),
    "matmul": ("MK", "KN", "n", None, None, "mn"),
    "link_lengths": ("m", "md", "nd", "e"),
    "nearest": ("nd", "kd", "k", "n int32", "n"),
    "lloyd": ("nw", "n", None, None, None, "kd", "kw float64"),
    "group_weights": ("m", "m int32", "n int32", "gh"),
    "best_groups": ("n", "n int32", "n", None, "n int32"),
    "linkage": ("gg", "gd", None, None, "sp int32"),
}
_TAKE_A_RANGE = {"cluster_kl", "adjacency_mse", "neighbor_contrast"}  # before those arguments
_ON_THE_HOST = {"group_weights", "best_groups", "linkage"}  # whatever device a fit has
_PRECISIONS = {torch.float32: "float32", torch.float64: "float64"}


def _load(name: str, title: str, remedy: str) -> ModuleType:
    try:
        module = importlib.import_module(f"dcpfast.{name}")
    except ImportError as error:
        raise ImportError(f"The {title} kernels do not load ({error}). {remedy}") from error
    root = Path(__file__).resolve().parents[2]
    is_checkout = (root / "csrc" / "api" / "kernels.h").exists()
    if is_checkout and source_hash(root / "csrc") != module.source_hash:
        raise ImportError(f"The {title} kernels were built from other sources. {_REBUILD}")
    return module


_cpu = _load("_cpu", "compiled", _REBUILD)
instruction_sets: tuple[str, ...] = _cpu.instruction_sets  # those this CPU runs, slowest first
instruction_set = os.environ.get("DCPFAST_ISA", "").lower() or instruction_sets[-1]
if instruction_set not in instruction_sets:
    raise ImportError(
        f"DCPFAST_ISA is {instruction_set!r}, but this CPU runs only {', '.join(instruction_sets)}"
    )


@cache
def cuda_module() -> ModuleType:
    return _load("_cuda", "CUDA", _BUILD_CUDA)


def has_bf16(device: torch.device) -> bool:
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return _cpu.has_bf16


def beats_blas(device: torch.device, is_shallow: bool) -> bool:
    """torch multiplies with MKL, which is tuned for Intel's CPUs and well below peak on AMD's."""
    return (is_shallow or _cpu.is_amd) and kernels_for(device) in ("avx2", "avx512")


def kernels_for(device: torch.device) -> str:
    """Name the kernels that run on a device, or raise an error that says why none do."""
    if devices.is_gpu(device):
        cuda_module()
        return "cuda"
    if device.type != "cpu":
        raise ValueError(
            f"dcpfast has no kernels for the device '{device}': use the CPU, an NVIDIA GPU, or "
            "dcpfast.reference"
        )
    return instruction_set


def launch(
    kernel: str, *arguments: Tensor | Csr | float | None, comm: Communicator | None = None
) -> None:
    """Run a kernel. Its outputs are among the arguments; None leaves out an optional one.

    A kernel that takes a range of rows needs `comm`, and its arguments are this rank's rows.
    """
    first = next(a for a in arguments if isinstance(a, Tensor) and a.dtype != torch.int32)
    dtype, device = first.dtype, first.device
    if dtype not in _PRECISIONS:
        raise TypeError(f"{kernel} takes float32 or float64, got {dtype}")
    address = partial(_address, device)
    sizes: dict[str, int] = {}
    views: list[Any] = []
    empty: Any = partial(torch.empty, dtype=torch.uint8, device=device)
    if kernel in _TAKE_A_RANGE:
        assert comm is not None
        count, exchange = len(first), None
        if comm.size > 1:
            exchange = _Exchange(comm, count, device)
            empty = exchange.empty
        nodes = comm.total_rows(count)
        views.append((comm.local_slice(count).start, count, nodes, exchange))
        if kernel == "neighbor_contrast":  # walks of several hops take all links
            sizes["m"] = count if arguments[4] == 1 else nodes
    for argument, letters in zip(arguments, _SHAPES[kernel], strict=True):
        if letters is None:
            views.append(argument)
        elif isinstance(argument, Tensor) and letters.isupper():
            _check_shape(kernel, argument.shape, letters.lower(), sizes)
            stored = argument if argument.is_contiguous() else argument.T
            views.append((address(stored, dtype), *argument.shape, stored is not argument))
        elif isinstance(argument, Tensor):
            letters, _, own = letters.partition(" ")
            _check_shape(kernel, argument.shape, letters, sizes)
            data = address(argument, getattr(torch, own) if own else dtype)
            views.append((data, *(1, 1, *argument.shape)[-2:]))
        elif isinstance(argument, Csr):
            rows, entries = argument.offsets.numel() - 1, argument.values.numel()
            _check_shape(kernel, (rows,), letters, sizes)
            addresses = map(address, argument, (torch.int64, torch.int32, dtype))
            views.append((*addresses, rows, entries))
        else:
            views.append((0, 0, 0))

    def run(module: ModuleType, where: Any) -> None:
        getattr(getattr(module, _PRECISIONS[dtype]), kernel)(where, *views)

    if kernel in _ON_THE_HOST and device.type == "cpu":
        return run(getattr(_cpu, instruction_set), (torch.get_num_threads(),))
    if not devices.is_gpu(device):
        return run(getattr(_cpu, kernels_for(device)), (torch.get_num_threads(),))
    module = cuda_module()
    with torch.cuda.device(device):
        stream = torch.cuda.current_stream()
        return run(module, module.Stream(stream.device_index, stream.cuda_stream, empty))


class _Exchange:
    """Serves csrc/api/row_range.h. A kernel names memory by its address, within one of `empty`."""

    def __init__(self, comm: Communicator, count: int, device: torch.device) -> None:
        self._comm, self._count, self._device = comm, count, device
        self._lent: WeakValueDictionary[int, Tensor] = WeakValueDictionary()

    def empty(self, size: int) -> Tensor:
        tensor = torch.empty(size, dtype=torch.uint8, device=self._device)
        self._lent[tensor.data_ptr()] = tensor
        return tensor

    def gather(self, address: int, row_bytes: int) -> None:
        whole = self._bytes(address, self._comm.total_rows(self._count) * row_bytes)
        self._comm.all_gather_into(whole.view(-1, row_bytes), self._count)

    def sum(self, address: int, count: int) -> None:
        self._comm.all_reduce(self._bytes(address, 8 * count).view(torch.float64))  # in place

    def read(self, address: int) -> bool:
        return bool(self._bytes(address, 1))

    def _bytes(self, address: int, size: int) -> Tensor:
        start = max(start for start in self._lent if start <= address)
        return self._lent[start].narrow(0, address - start, size)


def _check_shape(kernel: str, shape: tuple[int, ...], letters: str, sizes: dict[str, int]) -> None:
    if (
        len(shape) != len(letters)
        or 0 in shape
        or shape != (*map(sizes.setdefault, letters, shape),)
    ):
        raise ValueError(f"{kernel} needs shape ({', '.join(letters)}) for {sizes}, got {shape}")


def _address(device: torch.device, tensor: Tensor, dtype: torch.dtype) -> int:
    if tensor.device != device:
        raise ValueError(f"a kernel needs one device, got {device} and {tensor.device}")
    if tensor.dtype != dtype or not tensor.is_contiguous():
        raise ValueError(
            f"a kernel needs contiguous {dtype}, got {tensor.dtype} with strides {tensor.stride()}"
        )
    return tensor.data_ptr()
