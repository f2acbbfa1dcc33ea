"""SCGC's contrast on shares of the nodes. csrc/cpu/neighbor_contrast.cpp derives the gradient."""

import math
from collections.abc import Iterator
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np
import torch
from numpy.polynomial.polynomial import polyder
from torch import Tensor

from dcpfast import powers, series
from dcpfast.adjacency import Adjacency
from dcpfast.distributed.pair_sums import Moments, combined, linked_products, tiles
from dcpfast.ops._routes import MAX_MONOMIALS, entry_budget
from dcpfast.sparse import Csr, SparseMatrix, balanced, link_blocks
from dcpfast.team import Team

_GUARD = 1e-8
_NODES_PER_MONOMIAL = 2  # from here on, moments take less time than tiles

# The blocks of a matrix's powers; None where they are too large to keep.
_kept: WeakKeyDictionary[SparseMatrix, dict[tuple[int, bool], list[SparseMatrix] | None]]
_kept = WeakKeyDictionary()


class _Links(NamedTuple):
    """Some of this rank's rows of G."""

    rows: slice
    g: Csr
    transposed: Tensor  # G[j, i] for each entry G[i, j]
    similarities: Tensor


def contrast(
    z: Tensor,
    adj: SparseMatrix,
    tau: float,
    hops: int,
    cumulative: bool,
    degree: int | None,
    team: Team,
) -> tuple[Tensor, Tensor]:
    """Return the loss over all nodes, and its gradient by this rank's rows."""
    lengths = torch.linalg.vector_norm(z, dim=1, keepdim=True, dtype=torch.float64)
    inverse_lengths = torch.where(lengths > 0, 1 / lengths, 0).to(z.dtype)
    u = z * inverse_lengths
    every, first = team.gathered(u), team.span(len(u)).start

    def sweep() -> Iterator[_Links]:
        done = 0
        for part in _influence(adj, hops, cumulative, team):
            rest = z.new_empty(part.nnz)  # the cosines would keep a copy of their places alive
            for g, transposed in link_blocks(part, z.dtype):
                similarities, rest = rest[: len(g.values)], rest[len(g.values) :]
                rows = slice(done, done := done + len(g.offsets) - 1)
                nodes = torch.arange(first + rows.start, first + rows.stop, device=z.device)
                is_loop = g.columns == _by_entry(g, nodes.int())
                cosines = linked_products(g, u[rows], every).masked_fill_(is_loop, 0)
                yield _Links(rows, g, transposed, torch.exp(cosines.mul_(tau), out=similarities))

    numerators, swept = z.new_empty(len(z), dtype=torch.float64), []
    for links in sweep():
        terms = links.g.values * links.similarities
        numerators[links.rows] = torch.segment_reduce(
            terms.double(), "sum", offsets=links.g.offsets, unsafe=True
        )
        if hops == 1 or _kept[adj][hops, cumulative] is not None:
            swept.append(links)

    degree = degree or _exact_degree(tau, u, len(every))
    pairs = _ByMoments(u, tau, degree, team) if degree else _InTiles(u, every, first, tau, team)
    denominators = pairs.denominators()
    shares = numerators / denominators
    loss = team.sum(-(shares + _GUARD).log().sum()) / len(every)
    by_numerator = -1 / ((shares + _GUARD) * denominators)
    pulls = pairs.pulls((-shares * by_numerator).to(z.dtype))

    by_numerator = by_numerator.to(z.dtype)
    of_every = team.gathered(by_numerator)
    for rows, g, transposed, similarities in swept or sweep():
        rates = _by_entry(g, by_numerator[rows]).mul_(g.values)
        rates.addcmul_(of_every.index_select(0, g.columns), transposed)
        pulls[rows].add_(combined(g, rates.mul_(similarities), every), alpha=tau)
    # Scaling a row changes no cosine, so only the part of the pull across u_i reaches z_i. That
    # also takes out the pairs (i, i).
    pulls.addcmul_(u, (pulls * u).sum(dim=1, keepdim=True), value=-1)
    return loss.to(z.dtype), pulls.mul_(inverse_lengths / len(every))


def _by_entry(g: Csr, of_rows: Tensor) -> Tensor:
    return of_rows.repeat_interleave(g.offsets.diff(), output_size=len(g.values))


def _influence(
    adj: SparseMatrix, hops: int, cumulative: bool, team: Team
) -> Iterator[SparseMatrix]:
    """Yield this rank's rows of G in order. If they are too many to keep, they are made anew."""
    forms = _kept.setdefault(adj, {})
    if known := [adj] if hops == 1 else forms.get((hops, cumulative)):
        yield from known
        return
    parts: list[SparseMatrix] = []
    n, room = adj.shape[0], entry_budget(adj.shape[0])
    forms[hops, cumulative] = None
    first, walks = team.span(n).start, powers.Walks(adj.to_scipy(), hops, cumulative, team)
    for rows, g in walks.rows(np.arange(n)):
        if len(rows):
            part = balanced(
                block := Adjacency.of(g), first + rows, adj._balance, block.weights.dtype
            ).to(adj.device)
            room -= g.nnz
            parts = [*parts, part] if room >= 0 else []
            yield part
    if team.max(-room) <= 0:
        forms[hops, cumulative] = parts


def _exact_degree(tau: float, u: Tensor, n_nodes: int) -> int | None:
    degree = series.exact_degree(tau, u.dtype)
    count = math.comb(u.shape[1] + degree - 1, u.shape[1]) if degree else math.inf
    return degree if count <= min(n_nodes / _NODES_PER_MONOMIAL, MAX_MONOMIALS) else None


class _ByMoments:
    """p(s) = p(0) + s q(s), so the sums for q give the denominators, and those for p' the pulls."""

    def __init__(self, u: Tensor, tau: float, degree: int, team: Team) -> None:
        self._u, self._p, self._team = u, np.array(series.coefficients(tau, degree)), team
        self._moments = Moments(u, degree - 1, team)
        self._of_q, self._of_slope = self._moments.sums(
            self._moments.of(u), self._p[1:], polyder(self._p)
        )

    def denominators(self) -> Tensor:
        u, p = self._u, self._p
        own_terms = torch.where(u.any(dim=1), p.sum(), p[0])  # the loss takes them as 1
        varying = (u * self._of_q).sum(dim=1).double()
        return varying + (p[0] * self._team.total(len(u)) + 1) - own_terms

    def pulls(self, rates: Tensor) -> Tensor:
        moments = self._moments.of(rates[:, None] * self._u)
        (by_others,) = self._moments.sums(moments, polyder(self._p))
        return by_others.addcmul_(rates[:, None], self._of_slope)


class _InTiles:
    def __init__(self, u: Tensor, every: Tensor, first: int, tau: float, team: Team) -> None:
        self._u, self._every, self._first, self._tau, self._team = u, every, first, tau, team

    def denominators(self) -> Tensor:
        sums = self._u.new_zeros(len(self._u), dtype=torch.float64)
        for rows, _, similarities in self._similarities():
            sums[rows] += similarities.sum(dim=1)
        return sums

    def pulls(self, rates: Tensor) -> Tensor:
        of_every, sums = self._team.gathered(rates), torch.zeros_like(self._u)
        for rows, columns, similarities in self._similarities():
            similarities *= rates[rows, None] + of_every[columns]
            sums[rows].addmm_(similarities, self._every[columns], alpha=self._tau)
        return sums

    def _similarities(self) -> Iterator[tuple[slice, slice, Tensor]]:
        for rows, columns, cosines in tiles(self._u, self._every):
            cosines.diagonal(self._first + rows.start - columns.start).zero_()
            yield rows, columns, cosines.mul_(self._tau).exp_()
