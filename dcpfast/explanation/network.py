"""How the links run between clusters, and which nodes carry them."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.core.groups import largest
from dcpfast.core.mapped import slices

_BLOCK = 2**18  # links at a time


class Flows(NamedTuple):
    """Weights are in units of the heaviest link, so that their sums cannot overflow."""

    strengths: np.ndarray  # (N,) each node's link weight
    leaving: np.ndarray  # (N,) the part of it that leads to other clusters
    between: sp.csr_array  # (K, K). A link inside a cluster counts from both ends

    @staticmethod
    def of(links: sp.csr_array, clusters: np.ndarray, k: int) -> Flows:
        unit, n = float(links.data.max(initial=0) or 1), len(clusters)
        narrow = clusters.astype(np.min_scalar_type(k))  # to stay in the cache
        strengths, leaving, between = np.zeros(n), np.zeros(n), sp.csr_array((k, k))
        step = 1 + max(_BLOCK, min(k * k, 16 * _BLOCK)) * n // max(links.nnz, 1)
        for rows in slices(n, step):
            offsets = links.indptr[rows.start : rows.stop + 1]
            run, degrees = slice(offsets[0], offsets[-1]), np.diff(offsets)
            weights = np.divide(links.data[run], unit, dtype=np.float64)
            near, far = narrow[rows].repeat(degrees), narrow.take(links.indices[run])
            linked = np.flatnonzero(degrees)
            starts = offsets[linked] - offsets[0]
            strengths[rows][linked] = np.add.reduceat(weights, starts)
            leaving[rows][linked] = np.add.reduceat(weights * (near != far), starts)
            table = sp.coo_array((weights, (near, far)), (k, k))
            between += sp.csr_array(table.toarray() if k * k <= _BLOCK else table)
        return Flows(strengths, leaving, between)

    def shares(self, cluster: int, limit: int) -> tuple[float | None, list[tuple[int, float]]]:
        """The share of a cluster's weight that stays inside, and the clusters that get the most."""
        weights = self.between[[cluster]].toarray()[0]
        if not weights.any():
            return None, []
        shares = weights / weights.sum()
        inside, shares[cluster] = float(shares[cluster]), 0
        return inside, [(other, float(shares[other])) for other in largest(shares, limit)]


def bridged(links: sp.csr_array, clusters: np.ndarray, nodes: list[int]) -> Iterator[int]:
    """For each node, the cluster other than its own that it is most linked to."""
    for node in nodes:
        run = slice(*links.indptr[node : node + 2])
        far, weights = clusters[links.indices[run]], links.data[run] / links.data[run].max()
        yield int(np.bincount(far, weights * (far != clusters[node])).argmax())
