"""Adam with torch's fused kernel. `torch.optim.Adam` would spend seconds importing the compiler."""

from collections.abc import Mapping, Sequence

import torch
from torch import nn
from torch.optim.adam import adam

# The mean gradient of a dead unit decays into denormal numbers and stays there, which makes a step
# five times slower on x86. So now and then, means too small to move any weight are set to zero.
_NEGLIGIBLE, _STEPS_BETWEEN_SWEEPS = 1e-25, 64


class Adam:
    def __init__(
        self, parameters: Sequence[nn.Parameter], learning_rate: float, weight_decay: float = 0
    ) -> None:
        self._weight_decay = weight_decay
        self._parameters, self._learning_rate, self._steps_taken = parameters, learning_rate, 0
        self._means = [torch.zeros_like(p) for p in parameters]
        self._squares = [torch.zeros_like(p) for p in parameters]
        self._counts = [p.new_zeros((), dtype=torch.float32) for p in parameters]

    def state(self) -> dict[str, list[torch.Tensor]]:
        return {"means": self._means, "squares": self._squares, "counts": self._counts}

    def restore(self, state: dict[str, list[torch.Tensor]]) -> None:
        for name, tensors in self.state().items():
            for tensor, saved in zip(tensors, state[name], strict=True):
                tensor.copy_(saved)
        self._steps_taken = int(max(state["counts"]))

    @torch.no_grad()
    def step(self, grads: Mapping[int, torch.Tensor]) -> None:
        """The keys are places among the parameters. The others stay as they are."""
        adam(
            [self._parameters[at] for at in grads],
            [grad.contiguous() for grad in grads.values()],  # the kernel ignores strides
            [self._means[at] for at in grads],
            [self._squares[at] for at in grads],
            [],
            [self._counts[at] for at in grads],
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=0.999,
            lr=self._learning_rate,
            weight_decay=self._weight_decay,
            eps=1e-8,
            maximize=False,
        )
        self._steps_taken += 1
        # Never on a GPU, where a sweep that fell into a capture would recur at every step.
        if self._steps_taken % _STEPS_BETWEEN_SWEEPS == 0 and self._means[0].is_cpu:
            for mean in self._means:
                mean.masked_fill_(mean.abs() < _NEGLIGIBLE, 0)
