"""The members that stand for a cluster, and those that hardly belong."""

import numpy as np

from dcpfast.core.groups import indicator
from dcpfast.core.mapped import row_blocks
from dcpfast.explanation.findings import Findings

LISTED = 5  # members of each kind
_CANDIDATES = 50  # among which that many with different texts are sought


def from_centers(embedding: np.ndarray, clusters: np.ndarray, sizes: np.ndarray) -> np.ndarray:
    """Each node's squared distance from its cluster's mean.

    It ranks typical members. Confidence cannot, as it saturates at 1.
    """
    centers, distances = np.zeros((len(sizes), embedding.shape[1])), np.empty(len(clusters))
    for rows in row_blocks(embedding):
        centers += indicator(clusters[rows], len(sizes)) @ embedding[rows]
    centers /= sizes.clip(min=1)[:, None]
    for rows in row_blocks(embedding):
        gaps = centers.take(clusters[rows], axis=0)
        gaps -= embedding[rows]
        distances[rows] = np.einsum("ij,ij->i", gaps, gaps)
    return distances


def lowest(findings: Findings, members: np.ndarray, scores: np.ndarray) -> list[int]:
    """The members with the lowest scores. Of those that read alike, only the first is listed."""
    own = scores[members]
    if len(own) > _CANDIDATES:
        is_low = own <= np.partition(own, _CANDIDATES)[_CANDIDATES]
        members, own = members[is_low], own[is_low]
    found: dict[object, int] = {}
    for node in members[np.argsort(own, kind="stable")[:_CANDIDATES]].tolist():
        reading = findings.title(node), findings.snippet(node)
        found.setdefault(reading if any(reading) else node, node)
        if len(found) == LISTED:
            break
    return [*found.values()]
