"""The two halves of an autoencoder: linear layers with ReLU between them."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from torch import Generator, Tensor, nn

from dcpfast.graph import Graph
from dcpfast.nn.inputs import first_input
from dcpfast.nn.layers import InputLinear, Linear
from dcpfast.nn.reconstruction import reconstruction_error
from dcpfast.nn.stack import Layer, run_stack


class Encoder(nn.ModuleList):
    """`widths` runs from the attributes to the code."""

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        first, *rest = pairwise(widths)
        super().__init__([InputLinear(*first, generator), *(Linear(*s, generator) for s in rest)])

    def forward(self, graph: Graph) -> Tensor:
        return run_stack(first_input(graph)[0], _layers(self))


class Decoder(nn.ModuleList):
    """The mirror image of the Encoder with the same `widths`."""

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        super().__init__(Linear(*sides, generator) for sides in pairwise(widths[::-1]))

    def forward(self, z: Tensor, graph: Graph) -> Tensor:
        """Return the mean squared error of the attributes decoded from z."""
        return reconstruction_error(z, _layers(self), graph)


def _layers(modules: Iterable[Any]) -> list[Layer]:
    return [module.layer() for module in modules]
