"""Adam's steps down a method's loss."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from dcpfast.capture import Captured
from dcpfast.methods.base import Terms


class Descent:
    """`step(*inputs)` takes one step down the weighted sum of `terms(*inputs)`.

    It returns the losses before the step, in the order of `names`: the unweighted terms, then
    "total". They stay on the device, so a GPU is never waited for.
    """

    def __init__(
        self,
        terms: Callable[..., Terms],
        parameters: Sequence[nn.Parameter],
        learning_rate: float,
        capture: bool = False,
    ) -> None:
        self.names: list[str] = []
        self._terms = terms
        self._adam = torch.optim.Adam(parameters, lr=learning_rate, fused=True, capturable=capture)
        self._captured = Captured(parameters[0].device) if capture else None

    def step(self, *inputs: Tensor) -> Tensor:
        return self._captured.call(self._step, *inputs) if self._captured else self._step(*inputs)

    def close(self) -> None:
        if self._captured:
            self._captured.close()

    def _step(self, *inputs: Tensor) -> Tensor:
        terms = self._terms(*inputs)
        total = torch.stack([term.weight * term.value for term in terms.values()]).sum()
        total.backward()
        self._adam.step()
        self._adam.zero_grad()
        self.names = [*terms, "total"]
        with torch.no_grad():
            return torch.stack([*(term.value for term in terms.values()), total])
