"""Linear layers that draw their weights from a given generator, never from the global one."""

import torch
from torch import Generator, Tensor, nn

from dcpfast import ops
from dcpfast.sparse import SparseMatrix


def uniform(shape: tuple[int, ...], fan: int, generator: Generator) -> nn.Parameter:
    bound = fan**-0.5
    values = torch.empty(shape, dtype=torch.float32, device="cpu")
    return nn.Parameter(values.uniform_(-bound, bound, generator=generator))


def product(x: Tensor | SparseMatrix, weight: Tensor) -> Tensor:
    return ops.spmm(x, weight) if isinstance(x, SparseMatrix) else x @ weight


class Linear(nn.Module):
    """torch.nn.Linear: the same distribution of weights, stored as (out, in)."""

    def __init__(self, n_in: int, n_out: int, generator: Generator) -> None:
        super().__init__()
        self.weight = uniform((n_out, n_in), n_in, generator)
        self.bias = uniform((n_out,), n_in, generator)

    def forward(self, x: Tensor) -> Tensor:
        return nn.functional.linear(x, self.weight, self.bias)


class InputLinear(nn.Module):
    """The same, stored as (in, out), so that a sparse input picks whole rows of weights."""

    def __init__(self, n_in: int, n_out: int, generator: Generator) -> None:
        super().__init__()
        self.weight = uniform((n_in, n_out), n_in, generator)
        self.bias = uniform((n_out,), n_in, generator)

    def forward(self, x: Tensor | SparseMatrix) -> Tensor:
        if isinstance(x, SparseMatrix):
            return ops.spmm(x, self.weight).add_(self.bias)
        return torch.addmm(self.bias, x, self.weight)
