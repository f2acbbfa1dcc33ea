"""The default's network: SCGC's contrast, from a linear start that is already good."""

from collections.abc import Sequence
from copy import deepcopy

import torch
from torch import Generator, Tensor, nn
from torch.nn.functional import normalize

from dcpfast.methods.trainable import Term, Terms, Trainable, Weights
from dcpfast.nn import Batch, Encoder
from dcpfast.nn.stack import Layer, run_stack


class _Residual(nn.Module):
    """Z = H W + MLP(H), which starts as H times `axes`."""

    def __init__(self, axes: Tensor, hidden: Sequence[int], generator: Generator) -> None:
        super().__init__()
        self.weight = nn.Parameter(axes.clone())
        self.mlp = Encoder([len(axes), *hidden, axes.shape[1]], generator)
        for parameter in self.mlp[-1].parameters():
            nn.init.zeros_(parameter)

    def forward(self, batch: Batch) -> Tensor:
        return self.linear(batch) + self.mlp(batch)

    def linear(self, batch: Batch) -> Tensor:
        return run_stack(batch.x, [Layer(self.weight)])


class AutoNetwork(Trainable):
    """Training helps some graphs and harms others, so the code joins its start, middle and end."""

    def __init__(
        self, axes: Tensor, hidden: Sequence[int], tau: float, epochs: int, generator: Generator
    ) -> None:
        super().__init__()
        self.encoder, self.tau = _Residual(axes, hidden, generator), tau
        self._kept_epochs = [0, epochs // 2]
        self.earlier = nn.ModuleList(deepcopy(self.encoder) for _ in self._kept_epochs)
        self.earlier.requires_grad_(False)

    @staticmethod
    def with_weights(weights: Weights) -> "AutoNetwork":
        """A trained network, whose weights give its widths."""
        axes, *layers = weights["end"]
        hidden = [len(bias) for bias in layers[1:-1:2]]
        method = AutoNetwork(torch.from_numpy(axes), hidden, tau=0, epochs=0, generator=Generator())
        method.set_weights(weights)
        return method

    def terms(self, batch: Batch) -> Terms:
        z = self.encoder(batch)
        contrast = batch.ops.neighbor_contrast(z, batch.row_normalized, self.tau, degree=2)
        return {"contrast": Term(1, contrast)}

    def after_epoch(self, number: int) -> None:
        for kept, encoder in zip(self._kept_epochs, self.earlier, strict=True):
            if kept == number:
                encoder.load_state_dict(self.encoder.state_dict())

    def stored(self) -> dict[str, list[nn.Parameter]]:
        encoders = {"start": self.earlier[0], "middle": self.earlier[1], "end": self.encoder}
        return {name: [*encoder.parameters()] for name, encoder in encoders.items()}

    def joined_codes(self, batch: Batch) -> Tensor:
        start, middle = self.earlier  # the MLP adds nothing at the start
        codes = start.linear(batch), middle(batch), self.encoder(batch)  # type: ignore[operator]
        return torch.cat([*map(normalize, codes)], 1)
