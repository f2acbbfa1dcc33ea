"""Graph convolutions without biases, with ReLU between them."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Generator, Tensor, nn

from dcpfast.nn.layers import product, uniform
from dcpfast.sparse import SparseMatrix


class GraphEncoder(nn.ParameterList):
    """`widths` runs from the attributes to the code. Weights are (in, out)."""

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        super().__init__(uniform(sides, sides[1], generator) for sides in pairwise(widths))

    def encode(self, x: Tensor | SparseMatrix, smooth: Callable[[Tensor], Tensor]) -> Tensor:
        """`smooth(h)` multiplies h by the normalized adjacency."""
        first, *rest = self
        h = smooth(product(x, first))
        for weight in rest:
            h = smooth(h.relu_() @ weight)
        return h
