"""How a pass is run, checked and weighed, and on what."""

import ctypes
import gc
import platform
import re
from contextlib import suppress
from importlib import metadata
from pathlib import Path

import torch

from dcpfast.ops import _native
from tests.peak_memory import megabytes
from tests.support import randn


def forward_and_backward(op, arguments):
    """Return a function that gives the output of `op`, and its gradient by every tensor."""
    inputs = [x.requires_grad_() for x in arguments if torch.is_tensor(x)]
    incoming = None

    def run():
        nonlocal incoming
        output = op(*arguments)
        if not output.requires_grad:
            return (output,)
        if incoming is None:
            incoming = randn(*output.shape).to(output.device)
        return output.detach(), *torch.autograd.grad(output, inputs, incoming)

    return run


def relative_error(got, want):
    return ((got.double() - want.double()).norm() / want.double().norm()).item()


def check_agreement(rival, ours):
    """A ratio of times means nothing unless both sides compute the same."""
    for place, (got, want) in enumerate(zip(rival, ours, strict=True)):
        error = relative_error(got, want)
        assert error <= 1e-4, f"{'a gradient' if place else 'the output'} differs by {error:.1e}"


def peak_megabytes(device):
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 1e6
    return megabytes("VmHWM")


class Peak:
    """The most memory in use since this was made, less what was in use then."""

    def __init__(self, device):
        gc.collect()
        if device.type == "cuda":
            torch.cuda.reset_peak_memory_stats(device)
        else:
            ctypes.CDLL(None).malloc_trim(0)  # else freed pages are reused unseen
            Path("/proc/self/clear_refs").write_text("5")  # lowers the peak to the present size
        self._device, self._before = device, peak_megabytes(device)

    def megabytes(self):
        return max(peak_megabytes(self._device) - self._before, 0)


def _cpu_info(field):
    found = re.search(rf"^(?:{field})\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return found[1] if found else platform.machine()


def has_bf16(device):
    if device.type == "cuda":
        return torch.cuda.get_device_capability(device) >= (8, 0)
    return "bf16" in _cpu_info("flags|Features")


def hardware(device):
    if device.type == "cuda":
        return torch.cuda.get_device_name(device)
    threads = torch.get_num_threads()
    return f"{_cpu_info('model name')} ({_native.instruction_set}, {threads} threads)"


def versions():
    found = {"Python": platform.python_version(), "torch": torch.__version__}
    with suppress(metadata.PackageNotFoundError):
        found["KeOps"] = metadata.version("pykeops")
    return found
