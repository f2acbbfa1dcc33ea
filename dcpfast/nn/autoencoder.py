"""The two halves of an autoencoder: linear layers with ReLU between them."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Generator, Tensor, nn

from dcpfast.nn.batch import Batch
from dcpfast.nn.layers import InputLinear, Linear, layers_of
from dcpfast.nn.reconstruction import reconstruction_error
from dcpfast.nn.stack import run_stack


class Encoder(nn.ModuleList):
    """Linear layers with ReLU between them. `encoder(batch)` is the code of a batch's attributes.

    Args:
        widths: From the attributes to the code.
        generator: Draws the first weights.
    """

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        first, *rest = pairwise(widths)
        super().__init__([InputLinear(*first, generator), *(Linear(*s, generator) for s in rest)])

    def forward(self, batch: Batch) -> Tensor:
        if batch.goes_by_blocks(self.width):
            return batch.by_blocks(self, self.width)
        return run_stack(batch.first_input()[0], layers_of(self))

    @property
    def width(self) -> int:
        """That of the widest layer."""
        return max(layer.weight.shape[1] for layer in layers_of(self))

    def outputs(self, batch: Batch) -> list[Tensor]:
        """Those of every layer. The last is the code."""
        h, outputs = batch.first_input()[0], []
        for number, layer in enumerate(layers_of(self), start=1):
            outputs.append(h := run_stack(h, [layer], rectified=number < len(self)))
        return outputs


class Decoder(nn.ModuleList):
    """The mirror image of an Encoder. `decoder(z, batch)` is its mean squared error.

    Args:
        widths: Those of the Encoder, from the attributes to the code.
        generator: Draws the first weights.
    """

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        super().__init__(Linear(*sides, generator) for sides in pairwise(widths[::-1]))

    def forward(self, z: Tensor, batch: Batch) -> Tensor:
        """Return the mean squared error of the attributes decoded from z."""
        return reconstruction_error(z, layers_of(self), batch)
