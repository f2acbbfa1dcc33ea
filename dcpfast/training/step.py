"""Adam's steps down a method's loss."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from dcpfast.core.communicator import SINGLE_PROCESS, Communicator
from dcpfast.core.workspace import Workspace
from dcpfast.methods.base import Terms
from dcpfast.training.adam import Adam
from dcpfast.training.capture import Captured


class TrainStep:
    """`step(*inputs)` takes one step down the weighted sum of `terms(*inputs)`.

    It returns the losses before the step, in the order of `names`: the unweighted terms, then
    "total". They stay on the device, so a GPU is never waited for. Without a workspace, the
    layers run as plain torch. The ranks of a team add up their losses and their gradients.
    """

    def __init__(
        self,
        terms: Callable[..., Terms],
        parameters: Sequence[nn.Parameter],
        learning_rate: float,
        capture: bool = False,
        workspace: Workspace | None = None,
        weight_decay: float = 0,
        comm: Communicator = SINGLE_PROCESS,
    ) -> None:
        self.names: list[str] = []
        self._comm = comm
        self._terms, self._parameters, self._workspace = terms, parameters, workspace
        self.adam = Adam(parameters, learning_rate, weight_decay)
        self._captured = Captured(parameters[0].device) if capture else None

    def step(self, *inputs: Any) -> Tensor:
        return self._captured.call(self._step, *inputs) if self._captured else self._step(*inputs)

    def close(self) -> None:
        if self._captured:
            self._captured.close()
        if self._workspace:
            self._workspace.close()

    def _step(self, *inputs: Any) -> Tensor:
        with self._workspace.activated() if self._workspace else nullcontext():
            terms = self._terms(*inputs)
            total = torch.stack([term.weight * term.value for term in terms.values()]).sum()
            losses = torch.stack([*(term.value for term in terms.values()), total]).detach()
            losses, *grads = self._summed(losses, *torch.autograd.grad(total, self._parameters))
            self.adam.step(grads)
        self.names = [*terms, "total"]
        return losses

    def _summed(self, *tensors: Tensor) -> Sequence[Tensor]:
        """In one message."""
        if self._comm.size == 1:
            return tensors
        flat = self._comm.all_reduce(torch.cat([tensor.flatten() for tensor in tensors]))
        losses, *parts = flat.split([tensor.numel() for tensor in tensors])
        grads = (part.view_as(like) for part, like in zip(parts, tensors[1:], strict=True))
        return losses.clone(), *grads
