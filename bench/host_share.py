"""`python -m bench.host_share` prints how much of the default's fit would stay on a GPU's host.

It needs no GPU. The host's time is what a fit on the tests' second device spends outside the torch
calls that take or make a tensor on that device.
"""

import ctypes
import warnings
from collections.abc import Callable
from time import perf_counter
from typing import Any

import torch
from torch.overrides import TorchFunctionMode
from torch.utils._pytree import tree_leaves

from dcpfast import GraphClustering
from tests.second_device.device import SECOND, Remote, as_the_gpu
from tests.support import block_model

_CALLS = 20_000
_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # settings of glibc's malloc


class HostClock(TorchFunctionMode):
    """It stands still during calls on the second device."""

    _paused = _overhead = 0.0

    def calibrate(self) -> None:
        """Leave out what it takes to enter this mode, which no real device costs."""
        x, began = torch.ones(1, device=SECOND), self()
        for _ in range(_CALLS):
            x.neg_()
        self._overhead = (self() - began) / _CALLS

    def __call__(self) -> float:
        return perf_counter() - self._paused

    def __torch_function__(self, call: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        began, paused = perf_counter(), self._paused
        result = call(*args, **kwargs or {})
        if any(isinstance(leaf, Remote) for leaf in tree_leaves((result, args))):
            self._paused = paused + perf_counter() - began + self._overhead
        return result


def seconds(x: Any, links: Any, clock: Callable[[], float]) -> float:
    """The least of two fits."""
    model, times = GraphClustering(20, cuda_graph=False, device="cpu", random_state=0), []
    for _ in range(2):
        began = clock()
        model.fit(x, adjacency=links)
        times.append(clock() - began)
    return min(times)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    x, links, _ = block_model(50_000, 20, 20, 0.3, 0.28, 64)
    inputs = {"Attributes and links": (x, links), "Attributes": (x, None), "Links": (None, links)}
    on_cpu = {title: seconds(*data, perf_counter) for title, data in inputs.items()}
    # Keep freed memory, as torch does on a GPU. Else the host would pay for unmapping the device's.
    for setting, value in [(_M_TRIM_THRESHOLD, 2**31 - 1), (_M_MMAP_MAX, 0)]:
        ctypes.CDLL(None).mallopt(setting, value)
    print("| 50,000 planted nodes | CPU fit, s | On the host, s | Share |\n|---|--:|--:|--:|")
    for title, whole in on_cpu.items():
        with as_the_gpu(), HostClock() as clock:
            clock.calibrate()
            host = seconds(*inputs[title], clock)
        print(f"| {title} | {whole:.1f} | {host:.2f} | {host / whole:.1%} |", flush=True)
