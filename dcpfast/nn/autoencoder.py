"""The two halves of an autoencoder: linear layers with ReLU between them."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Generator, Tensor, nn

from dcpfast.core.graph import Graph
from dcpfast.nn.inputs import first_input
from dcpfast.nn.layers import InputLinear, Linear, layers_of
from dcpfast.nn.reconstruction import reconstruction_error
from dcpfast.nn.stack import run_stack


class Encoder(nn.ModuleList):
    """`widths` runs from the attributes to the code."""

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        first, *rest = pairwise(widths)
        super().__init__([InputLinear(*first, generator), *(Linear(*s, generator) for s in rest)])

    def forward(self, graph: Graph) -> Tensor:
        if graph.is_streaming and not graph.is_one_block(self.width):
            return graph.comm.all_gather(graph.by_blocks(self, self.width))
        return run_stack(first_input(graph)[0], layers_of(self))

    @property
    def width(self) -> int:
        """That of the widest layer."""
        return max(layer.weight.shape[1] for layer in layers_of(self))

    def outputs(self, graph: Graph) -> list[Tensor]:
        """Those of every layer. The last is the code."""
        h, outputs = first_input(graph)[0], []
        for number, layer in enumerate(layers_of(self), start=1):
            outputs.append(h := run_stack(h, [layer], rectified=number < len(self)))
        return outputs


class Decoder(nn.ModuleList):
    """The mirror image of the Encoder with the same `widths`."""

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        super().__init__(Linear(*sides, generator) for sides in pairwise(widths[::-1]))

    def forward(self, z: Tensor, graph: Graph) -> Tensor:
        """Return the mean squared error of the attributes decoded from z."""
        return reconstruction_error(z, layers_of(self), graph)
