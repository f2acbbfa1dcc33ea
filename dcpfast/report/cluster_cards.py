"""Each cluster's card: its traits, its typical members and its closest ties."""

from typing import NamedTuple

import numpy as np
import scipy.sparse as sp

from dcpfast.report.findings import Findings, largest
from dcpfast.report.traits import Trait, telling_traits

CARDS = 200
_TYPICAL, _TIES = 5, 3
_BLOCK = 2**18  # embedding values at a time


class Portrait(NamedTuple):
    cluster: int
    size: int
    confidence: float
    traits: list[Trait]
    typical: list[int]  # nodes
    inside: float | None  # the share of its link weight that stays inside; None without links
    ties: list[tuple[int, float]]  # other clusters, and their shares


def portraits(findings: Findings, flows: sp.csr_array) -> list[Portrait]:
    """Describe the largest clusters, the largest first. `flows` has the weights between them."""
    clusters = largest(findings.sizes, CARDS)
    traits = telling_traits(findings, clusters)
    return [
        Portrait(
            c,
            int(findings.sizes[c]),
            float(findings.confidence[findings.members[c]].mean(dtype=np.float64)),
            traits.get(c, []),
            _typical(findings.embedding, findings.members[c]),
            *_ties(flows[[c]].toarray()[0], c),
        )
        for c in clusters.tolist()
    ]


def _typical(embedding: np.ndarray, members: np.ndarray) -> list[int]:
    """Find the members nearest to their mean. Confidence would not do: it saturates."""
    blocks = np.array_split(members, 1 + len(members) * embedding.shape[1] // _BLOCK)
    center = sum(embedding[b].sum(axis=0, dtype=np.float64) for b in blocks) / len(members)
    gaps = (embedding[b] - center for b in blocks)
    distances = np.concatenate([np.einsum("ij,ij->i", gap, gap) for gap in gaps])
    return members[np.argsort(distances, kind="stable")[:_TYPICAL]].tolist()


def _ties(weights: np.ndarray, cluster: int) -> tuple[float | None, list[tuple[int, float]]]:
    if not weights.any():
        return None, []
    shares = weights / weights.sum()
    inside, shares[cluster] = float(shares[cluster]), 0
    return inside, [(other, float(shares[other])) for other in largest(shares, _TIES).tolist()]
