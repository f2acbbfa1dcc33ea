"""Each cluster's card: its markers, its typical members and the clusters that it links to."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.report.findings import Findings, largest
from dcpfast.report.markers import Marker, find_markers

MAX_CARDS = 200
_TYPICAL_MEMBERS, _LINKED_CLUSTERS = 5, 3  # on a card
_BLOCK = 2**18  # embedding values at a time


class ClusterCard(NamedTuple):
    cluster: int
    size: int
    confidence: float
    markers: list[Marker]
    typical: list[int]  # nodes
    inside: float | None  # the share of its link weight that stays inside; None without links
    linked: list[tuple[int, float]]  # other clusters, and their shares


def cluster_cards(findings: Findings, weights: sp.csr_array) -> list[ClusterCard]:
    """Describe the largest clusters, the largest first, given the link weights between clusters."""
    clusters = largest(findings.sizes, MAX_CARDS)
    markers = find_markers(findings, clusters)
    return [
        ClusterCard(
            c,
            int(findings.sizes[c]),
            float(findings.confidence[findings.members[c]].mean(dtype=np.float64)),
            markers.get(c, []),
            _typical(findings.embedding, findings.members[c]),
            *_link_shares(weights[[c]].toarray()[0], c),
        )
        for c in clusters
    ]


def _typical(embedding: np.ndarray, members: np.ndarray) -> list[int]:
    """Find the members nearest to their mean. Confidence cannot rank them, as it saturates at 1."""
    blocks = np.array_split(members, 1 + len(members) * embedding.shape[1] // _BLOCK)
    center = sum(embedding[b].sum(axis=0, dtype=np.float64) for b in blocks) / len(members)
    gaps = (embedding[b] - center for b in blocks)
    distances = np.concatenate([np.einsum("ij,ij->i", gap, gap) for gap in gaps])
    return members[np.argsort(distances, kind="stable")[:_TYPICAL_MEMBERS]].tolist()


def _link_shares(weights: np.ndarray, cluster: int) -> tuple[float | None, list[tuple[int, float]]]:
    """Return a card's `inside` and `linked`, from its cluster's row of weights."""
    if not weights.any():
        return None, []
    shares = weights / weights.sum()
    inside, shares[cluster] = float(shares[cluster]), 0
    return inside, [(other, float(shares[other])) for other in largest(shares, _LINKED_CLUSTERS)]
