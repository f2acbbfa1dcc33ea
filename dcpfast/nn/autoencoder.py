"""The two halves of an autoencoder: linear layers with ReLU between them."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Generator, Tensor, nn

from dcpfast.graph import Graph
from dcpfast.nn.layers import InputLinear, Linear
from dcpfast.nn.reconstruction import reconstruction_error


class Encoder(nn.ModuleList):
    """`widths` runs from the attributes to the code."""

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        first, *rest = pairwise(widths)
        super().__init__([InputLinear(*first, generator), *(Linear(*s, generator) for s in rest)])

    def forward(self, graph: Graph) -> Tensor:
        first, *rest = self
        h = first(graph.x)
        for layer in rest:
            h = layer(h.relu_())
        return h


class Decoder(nn.ModuleList):
    """The mirror image of the Encoder with the same `widths`."""

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        super().__init__(Linear(*sides, generator) for sides in pairwise(widths[::-1]))

    def forward(self, z: Tensor, graph: Graph) -> Tensor:
        """Return the mean squared error of the attributes decoded from z."""
        *hidden, last = self
        for layer in hidden:
            z = layer(z).relu_()
        return reconstruction_error(
            z, last.get_parameter("weight"), last.get_parameter("bias"), graph
        )
