"""Chooses how `neighbor_contrast` gets its denominators and its numerators.

The choice follows from sizes and links, never from a timing, so that results repeat. It is made
once for a matrix, and what it builds is kept for as long as that matrix lives. Ranks go by the
sizes of the whole graph, so all choose alike.
"""

import math
import warnings
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from dcpfast.core import devices, series
from dcpfast.core.communicator import Communicator
from dcpfast.core.sparse import Csr
from dcpfast.ops._influence import Influence

MAX_MONOMIALS = 2**20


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
_GPU = _Costs(6e-5, 0.005, 2e-3, 1, 0.1, 512, 3e-3, 0.06)


class Route(NamedTuple):
    """The kernel's arguments between z and the weights of the nodes."""

    a: Csr
    a_t: Csr
    tau: float
    hops: int
    cumulative: bool
    pair_series: Tensor | None
    link_series: Tensor | None = None
    g_diagonal: Tensor | None = None
    tau_series: Tensor | None = None


# By a matrix's offsets, which it shares with no other: all that a traced op sees of it is tensors.
_kept: WeakIdKeyDictionary = WeakIdKeyDictionary()


def choose(
    comm: Communicator,
    z: Tensor,
    a: Csr,
    a_t: Csr,
    tau: float,
    hops: int,
    cumulative: bool,
    algorithm: str,
    degree: int | None,
    is_learned: bool = False,
) -> Route:
    """A learned tau is another on every call, so its series are not kept."""
    kept = _kept.setdefault(a.offsets, {})
    n, d = comm.total_rows(len(z)), z.shape[1]
    costs = _GPU if devices.is_gpu(z.device) else _CPU

    def keep(build: Any, *key: Any) -> Any:
        if (key := (z.dtype, *key)) not in kept:
            kept[key] = build()
        return kept[key]

    def polynomial(degree: int) -> Tensor:
        if is_learned:
            return z.new_tensor(series.coefficients(tau, degree))
        return keep(lambda: z.new_tensor(series.coefficients(tau, degree)), "series", tau, degree)

    exact = None if algorithm == "tiled" else series.exact_degree(tau, z.dtype)
    monomials = math.comb(d + exact, d) if exact else math.inf
    if monomials > MAX_MONOMIALS:
        exact, monomials = None, math.inf
    tau_series = None
    if degree is not None:
        _check_monomials(d, degree)
        tau_series = z.new_tensor(series.drift(tau, degree)) if is_learned else None
    elif algorithm == "moments" and not exact:
        at = "the learned tau" if is_learned else f"tau={tau}"  # one text, so it is shown once
        warnings.warn(
            f"Moments are not accurate at {at} and d={d} in {z.dtype}, so the contrast is "
            "computed in tiles, in time quadratic in N.",
            stacklevel=1,
        )
    elif algorithm == "moments" or monomials * costs.monomial < n * (d + 16) * costs.pair:
        degree = exact
    pair_series = polynomial(degree) if degree else None
    route = Route(a, a_t, tau, hops, cumulative, pair_series, tau_series=tau_series)
    if hops == 1:
        return route

    g: Influence = keep(lambda: Influence(a, a_t, hops, cumulative, comm), "G", hops, cumulative)
    by_moments = monomials * (hops * g.links * costs.hop + costs.band)
    # A GPU's batch of walks sweeps all nodes, reached or not.
    visited = np.minimum(n, (n if costs is _GPU else costs.batch) * g.reaches)
    followed = g.links * (costs.batch + visited[:-1].sum())
    by_walks = (followed * costs.walk + visited[-1] * (d + 16) * costs.walked_pair) / costs.batch
    if exact and algorithm == "moments":
        by_moments = 0
    is_cheapest = g.reach * (d + 16) * costs.entry < min(by_moments, by_walks)
    # The other routes need all links on every rank, so ranks store G wherever it fits.
    if (is_cheapest or comm.size > 1) and g.stored:
        return route._replace(a=g.stored[0], a_t=g.stored[1], hops=1)
    if comm.size > 1:
        route = route._replace(a=g.all_links[0], a_t=g.all_links[1])
    if exact and by_moments < by_walks:
        return route._replace(link_series=polynomial(exact), g_diagonal=g.diagonal)
    return route


def widened(a: Csr, a_t: Csr) -> tuple[Csr, Csr]:
    """A float32 matrix in float64. Its values were rounded, so it has routes of its own."""
    kept = _kept.setdefault(a.offsets, {})
    if "widened" not in kept:
        kept["widened"] = [Csr(m.offsets.clone(), m.columns, m.values.double()) for m in (a, a_t)]
    return tuple(kept["widened"])


def _check_monomials(d: int, degree: int) -> None:
    if (count := math.comb(d + degree, d)) > MAX_MONOMIALS:
        raise ValueError(
            f"degree={degree} takes {count:,} monomials at d={d}, and the limit is "
            f"{MAX_MONOMIALS:,}. Lower the degree, or leave it out"
        )
