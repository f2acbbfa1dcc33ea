"""Graph convolutions without biases, with ReLU between them."""

from collections.abc import Callable, Sequence
from itertools import pairwise

from torch import Generator, Tensor, nn

from dcpfast.core.mapped import BAND, slices
from dcpfast.core.sparse import SparseMatrix
from dcpfast.nn.batch import Batch
from dcpfast.nn.layers import uniform
from dcpfast.nn.stack import Layer, Spmm, run_stack


def _by_fan_out(sides: tuple[int, int], generator: Generator) -> nn.Parameter:
    return uniform(sides, sides[1], generator)


class GraphEncoder(nn.ParameterList):
    """Graph convolutions without biases, with ReLU between them. `encode` runs them.

    Args:
        widths: From the attributes to the code.
        generator: Draws the first weights.
        draw: Makes a layer's weights, from their (in, out) shape and the generator.
    """

    def __init__(
        self,
        widths: Sequence[int],
        generator: Generator,
        draw: Callable[[tuple[int, int], Generator], nn.Parameter] = _by_fan_out,
    ) -> None:
        super().__init__(draw(sides, generator) for sides in pairwise(widths))

    def encode(self, batch: Batch, adj: SparseMatrix) -> Tensor:
        """Return the code of the batch's attributes, over links such as `batch.row_normalized`."""
        if batch.goes_by_blocks(max(w.shape[1] for w in self)):
            return self._in_bands(batch, adj, batch.ops.spmm)
        (x, first_adj), (first, *rest) = batch.first_input(adj), self
        layers = [Layer(first, adj=first_adj), *(Layer(weight, adj=adj) for weight in rest)]
        return run_stack(x, layers, spmm=batch.ops.spmm)

    def _in_bands(self, batch: Batch, adj: SparseMatrix, spmm: Spmm) -> Tensor:
        """A layer needs all nodes at once, so it is its units that come a few at a time."""
        h: Tensor | None = None  # a layer's product with its weights; the first is never whole

        def averaged(units: slice) -> Tensor:
            if h is not None:
                return spmm(adj, h[:, units])
            layer = Layer(self[0][:, units].contiguous())
            return spmm(adj, batch.by_blocks(lambda block: run_stack(block.x, [layer]), BAND))

        for weight in [*self][1:]:
            total = weight.new_zeros(batch.n_nodes, weight.shape[1])
            for units in slices(len(weight), BAND):
                total.addmm_(averaged(units).relu_(), weight[units])
            h = total
        return averaged(slice(None))


def convolve(h: Tensor, weight: Tensor, adj: SparseMatrix, spmm: Spmm, rectified: bool) -> Tensor:
    """One layer, adj h weight, with the sparse product on the narrower side."""
    if weight.shape[0] <= weight.shape[1]:
        return run_stack(spmm(adj, h), [Layer(weight)], rectified)
    return run_stack(h, [Layer(weight, adj=adj)], rectified, spmm)
