"""One step of Adam on a method's loss."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from dcpfast.core import devices
from dcpfast.core.workspace import Workspace
from dcpfast.methods.base import Terms
from dcpfast.nn import Batch
from dcpfast.training.adam import Adam
from dcpfast.training.batches import Loader
from dcpfast.training.capture import Captured
from dcpfast.training.schedule import Schedule


class TrainStep:
    """`step(*inputs)` lowers the weighted sum of the terms on `loader.batch(*inputs)`.

    It returns the losses before the step, in the order of `names`: the unweighted terms, then
    "total". They stay on the device, so a GPU is never waited for. Losses and gradients are
    averaged over the ranks. The reference backend runs as the papers' code does: in plain torch,
    with no workspace and no CUDA graph.
    """

    def __init__(
        self,
        terms: Callable[[Batch], Terms],
        parameters: Sequence[nn.Parameter],
        loader: Loader,
        learning_rate: float,
        schedule: Schedule,
    ) -> None:
        self.names: list[str] = []
        self.loader, self._terms, self._parameters = loader, terms, parameters
        self.adam = Adam(parameters, learning_rate * loader.rate_factor, schedule.weight_decay)
        device, is_native = loader.whole.device, loader.whole.backend == "native"
        is_captured = is_native and loader.is_static and schedule.cuda_graph
        self._captured = Captured(device) if is_captured else None
        workspace = Workspace(schedule.precision, reuses_memory=not devices.is_gpu(device))
        self._workspace = workspace if is_native else None

    def step(self, *inputs: Any) -> Tensor:
        return self._captured.call(self._step, *inputs) if self._captured else self._step(*inputs)

    def close(self) -> None:
        if self._captured:
            self._captured.close()
        if self._workspace:
            self._workspace.close()

    def _step(self, *inputs: Any) -> Tensor:
        batch = self.loader.batch(*inputs)
        with self._workspace.activated() if self._workspace else nullcontext():
            terms = self._terms(batch)
            total = torch.stack([term.weight * term.value for term in terms.values()]).sum()
            losses = torch.stack([*(term.value for term in terms.values()), total]).detach()
            if self.loader.whole.comm.size > 1:
                total, losses = total * batch.share, losses * batch.share
            losses, *grads = self._summed([losses, *torch.autograd.grad(total, self._parameters)])
            self.adam.step(grads)
        self.names = [*terms, "total"]
        return losses

    def _summed(self, tensors: list[Tensor]) -> list[Tensor]:
        """Over the ranks, in one message."""
        if (comm := self.loader.whole.comm).size == 1:
            return tensors
        flat = comm.all_reduce(torch.cat([tensor.flatten() for tensor in tensors]))
        losses, *parts = flat.split([tensor.numel() for tensor in tensors])
        grads = (part.view_as(like) for part, like in zip(parts, tensors[1:], strict=True))
        return [losses.clone(), *grads]
