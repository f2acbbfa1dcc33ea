"""Whether this machine has the device and the memory for a job."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

import torch

from dcpfast.core import memory
from dcpfast.core.communicator import Communicator
from dcpfast.core.devices import HOST
from dcpfast.core.memory_estimate import Footprint, Sizes
from dcpfast.nn.backends import BACKENDS
from dcpfast.ops._native import has_bf16, kernels_for

if TYPE_CHECKING:
    from dcpfast.estimators.base import Estimator

_MANY_LINKS = 2**21
_BATCH_SIZES = [2**power for power in range(16, 7, -1)]  # larger ones are no faster


def _count_gpus() -> int:
    return torch.cuda.device_count() if torch.cuda.is_available() else 0


def choose_device(
    name: str | torch.device, backend: str, is_long: bool = True, tries_out: bool = True
) -> torch.device:
    """For "auto", take the GPU if the job `is_long` and there is one that works."""
    if name == "auto":
        name = "cuda" if is_long and _count_gpus() else "cpu"
        try:
            return choose_device(name, backend, tries_out=tries_out)
        except (ImportError, ValueError) as error:
            warnings.warn(f"Computing on the CPU. {error}", stacklevel=3)
            return HOST
    try:
        device = torch.device(name)
    except (RuntimeError, TypeError):
        device = None
    if device is None or device.type not in ("cpu", "cuda"):
        raise ValueError(f"device must be 'auto', 'cpu', 'cuda' or 'cuda:N', got {name!r}")
    if device.type == "cuda":
        if (device.index or 0) >= _count_gpus():
            raise ValueError(
                f"the device '{device}' is not available: torch finds {_count_gpus()} GPUs"
            )
        if backend == "native":
            kernels_for(device)
        if tries_out:
            _try_out(device, backend)
    return device


def _try_out(gpu: torch.device, backend: str) -> None:
    """Only a launch shows that the driver is new enough, and that there is code for the card."""
    try:
        one = torch.ones(1, 1, dtype=torch.float32, device=gpu)
        BACKENDS[backend].target_distribution(one).item()
    except RuntimeError as error:
        cause = str(error).strip().partition("\n")[0]
        raise ValueError(f"The device '{gpu}' does not work: {cause}") from error


def device_for_links(name: str | torch.device, backend: str, links: Any) -> torch.device:
    """Where links are made undirected, which gives the same result anywhere."""
    if links is None or (name == "auto" and getattr(links, "nnz", 0) < _MANY_LINKS):
        return HOST
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # the fit's own choice will say it
        return choose_device(name, backend)


def check_precision(precision: str, backend: str, device: torch.device) -> None:
    if precision == "fp32":
        return
    if backend == "reference":
        raise ValueError(f"the reference backend runs in fp32 only, got precision={precision!r}")
    if precision == "bf16" and not has_bf16(device):
        warnings.warn(
            f"The device '{device}' has no bf16 instructions, so bf16 is slower than fp32 on it.",
            stacklevel=4,
        )


@contextmanager
def memory_errors() -> Iterator[None]:
    try:
        yield
    except RuntimeError as error:
        if not memory.has_run_out(error):
            raise
        raise MemoryError(f"out of memory; try narrower layers. {error}") from error


def choose_batch_size(
    model: "Estimator", sizes: Sizes, given: int | None, device: torch.device, comm: Communicator
) -> int | None:
    """Return None for the whole graph, or refuse a job that cannot fit."""
    on_gpu, takes_batches = device.type == "cuda", model._takes_batches
    room = -comm.all_max(-memory.available() // comm.local_size)  # the least that any rank has
    gpu_room = -comm.all_max(-memory.free_on(device)) if on_gpu else 0
    choices = [given if given and given < sizes.nodes else None]
    if model._SUPPORTS_SHARDING and not given and model.backend == "native":
        choices += [size for size in _BATCH_SIZES if size < sizes.nodes]
    for size in choices:
        fit = Footprint(sizes, model._hparams(), size, on_gpu)
        host, gpu = fit.needs(model._memory(fit))
        if host.n_bytes <= room and gpu.n_bytes <= gpu_room:
            break
    links = f" and {sizes.link_entries // 2:,} links" if sizes.link_entries else ""
    what = f"A fit on {sizes.nodes:,} nodes with {sizes.attributes:,} attributes{links}"
    what += f" in batches of {size:,}" if size and takes_batches else ""
    what += f", on each of {comm.size} ranks," * (comm.size > 1)
    smaller = " Or lower batch_size." * bool(given and takes_batches)
    smaller += " Or set batch_size." * (takes_batches and not (given or model._SUPPORTS_SHARDING))
    memory.require_of(room, host.n_bytes, what, host.remedy + smaller)
    remedy = f"{gpu.remedy}{smaller} Or use the device 'cpu'."
    memory.require_of(gpu_room, gpu.n_bytes, f"{what.rstrip(',')}, on '{device}',", remedy)
    return size and int(size)
