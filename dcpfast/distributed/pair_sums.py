"""Sums over pairs of nodes, of which the first is one of this rank's. None records a gradient."""

import math
import warnings
from collections.abc import Iterator
from functools import cache
from itertools import product

import numpy as np
import torch
from torch import Tensor

from dcpfast._native import launch
from dcpfast.mapped import slices
from dcpfast.sparse import Csr
from dcpfast.team import Team

# Values at a time: on the CPU, few enough to stay in the cache. On a GPU, enough to fill it.
_CPU_BLOCK, _GPU_BLOCK = 2**19, 2**25


def _block(like: Tensor) -> int:
    return _CPU_BLOCK if like.is_cpu else _GPU_BLOCK


def tiles(own: Tensor, every: Tensor) -> Iterator[tuple[slice, slice, Tensor]]:
    """Yield the rows, the columns and the values of each tile of `own @ every.T`."""
    side = math.isqrt(_block(own))
    for rows, columns in product(slices(len(own), side), slices(len(every), side)):
        yield rows, columns, own[rows] @ every[columns].T


def linked_products(links: Csr, own: Tensor, every: Tensor) -> Tensor:
    """`own @ every.T` at the places of the links."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse CSR tensor support is in beta")
        places = torch.sparse_csr_tensor(
            links.offsets.int(),
            links.columns,
            torch.zeros_like(links.values),
            (len(own), len(every)),
            check_invariants=False,
        )
    return torch.sparse.sampled_addmm(places, own, every.T, beta=0).values()


def combined(links: Csr, values: Tensor, every: Tensor) -> Tensor:
    """Multiply `every` by the matrix that has these values at the places of the links."""
    out = every.new_empty(len(links.offsets) - 1, every.shape[1])
    launch("spmm", links._replace(values=values), every, out)
    return out


class Moments:
    """Sums of w_j p(u_i . u_j) u_j over all nodes j, for polynomials p up to a degree.

    p(u . v) is a weighted sum of m(u) m(v) over the monomials m. So the ranks exchange only the
    sums of w_j m(u_j) u_j, a row for each monomial.
    """

    def __init__(self, u: Tensor, degree: int, team: Team) -> None:
        self._u, self._degree, self._team = u, degree, team
        self._degrees, self._orders = _monomials(u.shape[1], degree)

    def of(self, weighted: Tensor) -> Tensor:
        """Return the moments, from this rank's rows w_j u_j."""
        sums = weighted.new_zeros(len(self._orders), weighted.shape[1], dtype=torch.float64)
        for rows, table in self._tables():
            sums += table @ weighted[rows]
        return self._team.sum(sums)

    def sums(self, moments: Tensor, *polynomials: np.ndarray) -> tuple[Tensor, ...]:
        """Return this rank's rows of the sums for each polynomial, given by its coefficients."""
        weights = [moments.new_tensor(p[self._degrees] * self._orders) for p in polynomials]
        factors = torch.cat([w[:, None] * moments for w in weights], dim=1).to(self._u.dtype)
        out = self._u.new_empty(len(self._u), factors.shape[1])
        for rows, table in self._tables():
            torch.mm(table.T, factors, out=out[rows])
        return out.chunk(len(polynomials), dim=1)

    def _tables(self) -> Iterator[tuple[slice, Tensor]]:
        """Yield runs of nodes, with a row for each monomial and a column for each node."""
        count = len(self._orders)
        for rows in slices(len(self._u), min(max(512, _block(self._u) // count), 2**14)):
            factors = self._u[rows].T.contiguous()
            table = factors.new_empty(count, factors.shape[1])
            table[0] = 1
            for lower, coordinate, higher in _steps(len(factors), self._degree):
                torch.mul(table[lower], factors[coordinate], out=table[higher])
            yield rows, table


def _steps(d: int, degree: int) -> Iterator[tuple[slice, int, slice]]:
    """Each makes the monomials of one degree and one last factor, from those a degree lower."""
    lower, end = 0, 1
    for length in range(degree):
        first = end
        for coordinate in range(d):
            count = math.comb(coordinate + length, length)
            yield slice(lower, lower + count), coordinate, slice(end, end + count)
            end += count
        lower = first


@cache
def _monomials(d: int, degree: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the degree of each, and the number of orders that its factors can take."""
    exponents = np.zeros((math.comb(d + degree, d), d), np.int8)
    orders = np.ones(len(exponents))
    for lower, coordinate, higher in _steps(d, degree):
        exponents[higher] = exponents[lower]
        exponents[higher, coordinate] += 1
        orders[higher] = orders[lower] * exponents[higher].sum(1) / exponents[higher, coordinate]
    return exponents.sum(axis=1), orders
