"""Graph convolutions without biases, with ReLU between them."""

from collections.abc import Sequence
from itertools import pairwise

from torch import Generator, Tensor, nn

from dcpfast.graph import Graph
from dcpfast.nn.inputs import first_input
from dcpfast.nn.layers import uniform
from dcpfast.nn.stack import Layer, Spmm, run_stack
from dcpfast.sparse import SparseMatrix


class GraphEncoder(nn.ParameterList):
    """`widths` runs from the attributes to the code. Weights are (in, out)."""

    def __init__(self, widths: Sequence[int], generator: Generator) -> None:
        super().__init__(uniform(sides, sides[1], generator) for sides in pairwise(widths))

    def encode(self, graph: Graph, adj: SparseMatrix, spmm: Spmm) -> Tensor:
        (x, first_adj), (first, *rest) = first_input(graph, adj), self
        layers = [Layer(first, adj=first_adj), *(Layer(weight, adj=adj) for weight in rest)]
        return run_stack(x, layers, spmm=spmm)
