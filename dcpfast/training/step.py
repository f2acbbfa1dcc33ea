"""One step of Adam on a method's loss."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import torch
from torch import Tensor, nn

from dcpfast.core import devices
from dcpfast.core.workspace import Workspace
from dcpfast.methods.trainable import Term, Terms, shape_of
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
            self._check(terms)
            total = torch.stack([term.weight * term.value for term in terms.values()]).sum()
            losses = torch.stack([*(term.value for term in terms.values()), total]).detach()
            if self.loader.whole.comm.size > 1:
                total, losses = total * batch.share, losses * batch.share
            grads = self._gradients(total)
            losses, *summed = self._summed([losses, *grads.values()])
            self.adam.step(dict(zip(grads, summed, strict=True)))
        self.names = [*terms, "total"]
        return losses

    def _check(self, terms: Terms) -> None:
        if not (isinstance(terms, dict) and terms):
            got = "an empty one" if isinstance(terms, dict) else shape_of(terms)
            raise ValueError(f"terms must return a dict with a Term under each name, got {got}")
        for name, term in terms.items():
            if not isinstance(name, str) or name == "total":
                raise ValueError(f"a term's name must be a string other than 'total', got {name!r}")
            match term:
                case Term(weight, Tensor(ndim=0)) if not getattr(weight, "ndim", 0):
                    continue
            raise ValueError(
                f"the term {name!r} must be Term(weight, value), with a number and a tensor of "
                f"shape (), such as a mean; got {shape_of(term)}"
            )
        if self.names and self.names[:-1] != [*terms]:
            raise ValueError(
                f"the terms were {self.names[:-1]} and are now {[*terms]}. Return the same ones in "
                "every step, with a weight of 0 where one should not count"
            )

    def _gradients(self, total: Tensor) -> dict[int, Tensor]:
        """By the parameters' places, for those that the loss depends on."""
        grads: Sequence[Tensor | None] = ()
        if total.requires_grad and self._parameters:
            grads = torch.autograd.grad(total, self._parameters, allow_unused=True)
        if not (found := {at: grad for at, grad in enumerate(grads) if grad is not None}):
            raise ValueError(
                "the loss depends on none of the parameters to train. Make them in build, and use "
                "no detach or no_grad on the way to the terms and to the embedding of read_out"
            )
        return found

    def _summed(self, tensors: list[Tensor]) -> list[Tensor]:
        """Over the ranks, in one message."""
        if (comm := self.loader.whole.comm).size == 1:
            return tensors
        flat = comm.all_reduce(torch.cat([tensor.flatten() for tensor in tensors]))
        losses, *parts = flat.split([tensor.numel() for tensor in tensors])
        grads = (part.view_as(like) for part, like in zip(parts, tensors[1:], strict=True))
        return [losses.clone(), *grads]
