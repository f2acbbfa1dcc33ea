"""Chooses how `neighbor_contrast` gets its denominators and its numerators.

The choice follows from sizes and links, never from a timing, so that results repeat. It is made
once for a matrix, and what it builds is kept for as long as that matrix lives.
"""

import math
import warnings
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from dcpfast import _native, powers, series
from dcpfast.sparse import Csr

MAX_MONOMIALS = 2**20
# A stored G may have this many entries for each node, and in all. With its transpose, an entry
# takes 16 bytes in float32.
_ENTRIES_PER_NODE, _ENTRIES = 512, 2**27


def entry_budget(n_rows: int) -> int:
    return min(_ENTRIES_PER_NODE * n_rows, _ENTRIES)


class _Costs(NamedTuple):
    """The time of one unit of work, forward and backward. Only their ratios matter."""

    pair: float  # a pair in a tile, for each coordinate and 16 more
    monomial: float  # one of a node, in the denominators
    entry: float  # one of a stored G, for each coordinate and 16 more
    walk: float  # a link that a batch of walks follows
    walked_pair: float  # a node that the batch ends on, for each coordinate and 16 more
    batch: int  # the walks in it
    hop: float  # one monomial along one link
    band: float  # one monomial of a node, in the numerators


# In nanoseconds. The first were measured on two AVX-512 cores; the second are operation counts over
# an H100's rates.
_CPU = _Costs(0.027, 0.22, 0.25, 4.5, 0.6, 16, 0.11, 3)
_GPU = _Costs(6e-5, 0.02, 2e-3, 1, 0.1, 512, 3e-3, 0.02)


class Route(NamedTuple):
    """The kernel's arguments between z and its outputs."""

    a: Csr
    a_t: Csr
    tau: float
    hops: int
    cumulative: bool
    pair_series: Tensor | None
    link_series: Tensor | None = None
    g_diagonal: Tensor | None = None


class _Influence:
    """The forms of one G. Each is built on first use."""

    def __init__(self, a: Csr, hops: int, cumulative: bool) -> None:
        n = len(a.offsets) - 1
        offsets, columns, values = (part.detach().cpu().numpy() for part in a)
        offsets = offsets.astype(np.int32 if len(values) < 2**31 else np.int64)  # a copy
        self._a = sp.csr_array((values, columns, offsets), shape=(n, n))
        self._hops, self._cumulative, self._device = hops, cumulative, a.values.device
        self.budget = entry_budget(n)
        self.reaches = powers.reaches(self._a, hops)

    @cached_property
    def stored(self) -> tuple[Csr, Csr] | None:
        g = powers.influence(self._a, self._hops, self._cumulative, self.budget)
        return None if g is None else (self._on_device(g), self._on_device(g.T.tocsr()))

    @cached_property
    def diagonal(self) -> Tensor:
        diagonal = powers.diagonal(self._a, self._hops, self._cumulative)
        return torch.from_numpy(diagonal.astype(self._a.dtype)).to(self._device)

    def _on_device(self, g: sp.csr_array) -> Csr:
        parts = g.indptr.astype(np.int64), g.indices.astype(np.int32, copy=False), g.data
        return Csr(*(torch.from_numpy(part).to(self._device) for part in parts))


# By a matrix's offsets, which it shares with no other: all that a traced op sees of it is tensors.
_kept: WeakIdKeyDictionary = WeakIdKeyDictionary()


def choose(
    z: Tensor,
    a: Csr,
    a_t: Csr,
    tau: float,
    hops: int,
    cumulative: bool,
    algorithm: str,
    degree: int | None,
) -> Route:
    (n, d), kept = z.shape, _kept.setdefault(a.offsets, {})
    costs = _GPU if _native.is_gpu(z.device) else _CPU

    def keep(build: Any, *key: Any) -> Any:
        if (key := (z.dtype, *key)) not in kept:
            kept[key] = build()
        return kept[key]

    def polynomial(degree: int) -> Tensor:
        return keep(lambda: z.new_tensor(series.coefficients(tau, degree)), "series", tau, degree)

    exact = None if algorithm == "tiled" else series.exact_degree(tau, z.dtype)
    monomials = math.comb(d + exact, d) if exact else math.inf
    if monomials > MAX_MONOMIALS:
        exact, monomials = None, math.inf
    if degree is not None:
        _check_monomials(d, degree)
    elif algorithm == "moments" and not exact:
        warnings.warn(
            f"Moments are not accurate at tau={tau} and d={d} in {z.dtype}, so the contrast is "
            "computed in tiles, in time quadratic in N.",
            stacklevel=1,
        )
    elif algorithm == "moments" or monomials * costs.monomial < n * (d + 16) * costs.pair:
        degree = exact
    route = Route(a, a_t, tau, hops, cumulative, polynomial(degree) if degree else None)
    if hops == 1:
        return route

    g: _Influence = keep(lambda: _Influence(a, hops, cumulative), "G", hops, cumulative)
    links, reach = len(a.values) / n, g.reaches.max() if cumulative else g.reaches[-1]
    by_moments = monomials * (hops * links * costs.hop + costs.band)
    # A GPU's batch of walks sweeps all nodes, reached or not.
    visited = np.minimum(n, (n if costs is _GPU else costs.batch) * g.reaches)
    followed = links * (costs.batch + visited[:-1].sum())
    by_walks = (followed * costs.walk + visited[-1] * (d + 16) * costs.walked_pair) / costs.batch
    if exact and algorithm == "moments":
        by_moments = 0
    is_cheapest = reach * (d + 16) * costs.entry < min(by_moments, by_walks)
    if is_cheapest and reach * n <= g.budget and g.stored:
        return route._replace(a=g.stored[0], a_t=g.stored[1], hops=1)
    if exact and by_moments < by_walks:
        return route._replace(link_series=polynomial(exact), g_diagonal=g.diagonal)
    return route


def _check_monomials(d: int, degree: int) -> None:
    if (count := math.comb(d + degree, d)) > MAX_MONOMIALS:
        raise ValueError(
            f"degree={degree} takes {count:,} monomials at d={d}, and the limit is "
            f"{MAX_MONOMIALS:,}. Lower the degree, or leave it out"
        )
